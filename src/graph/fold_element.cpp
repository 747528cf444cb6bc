#include <algorithm>
#include <array>

#include "fusible/diagnostic.h"
#include "graph/fold.h"
#include "graph/primitives.h"
#include "graph/scalar.h"
#include "graph/size_algebra.h"

namespace fusible {
namespace {

constexpr std::size_t most_operands = 3;
/// Limits expression swell: each fold can double a symbolic size's terms. Real models need only a handful.
constexpr std::size_t most_atoms = 64;

std::size_t atom_count(const Size& size) {
  std::size_t count = 0;
  for (const SizeTerm& term : size.terms()) {
    for (const SizeAtom& atom : term.factors) {
      ++count;
      for (const Size& operand : atom.operands) count += atom_count(operand);
    }
  }
  return count;
}

/// Symbolic sizes are taken never to wrap in these types.
bool holds_sizes(DType dtype) { return dtype == DType::i64 || dtype == DType::i32; }

// A comparison of sizes folds to a size that is 0 or 1, even where it cannot be decided: `a < b` is `min(max(b - a, 0),
// 1)`.
Size is_less(const Size& a, const Size& b, const SizeFacts& facts) {
  const Truth truth = facts.less(a, b);
  if (truth == Truth::unknown) return min(max(b - a, 0), 1);
  return truth == Truth::yes ? 1 : 0;
}

Size is_unequal(const Size& a, const Size& b, const SizeFacts& facts) {
  const Truth truth = facts.equal(a, b);
  if (truth == Truth::unknown) return is_less(a, b, facts) + is_less(b, a, facts);
  return truth == Truth::yes ? 0 : 1;
}

/// With each `a % b` as `a - b * (a // b)`.
Size without_remainders(const Size& size) {
  return SizeAlgebra::map_atoms(size, [](const SizeAtom& atom) {
    if (atom.kind != SizeAtom::Kind::mod) return SizeAlgebra::of(atom);
    return atom.operands[0] - atom.operands[1] * floor_div(atom.operands[0], atom.operands[1]);
  });
}

/// Division that truncates, by a divisor that is not negative.
std::optional<Size> divide(const Size& a, const Size& b, const SizeFacts& facts) {
  if (facts.less_equal(0, b) != Truth::yes) return std::nullopt;
  if (std::optional<Size> quotient = exact_div(a, b)) return quotient;
  // Exporters spell a floor division as `(a - a % b) / b`.
  if (std::optional<Size> quotient = exact_div(without_remainders(a), b)) return quotient;
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

std::optional<Size> remainder(const Size& a, const Size& b, const SizeFacts& facts) {
  if (facts.less_equal(0, b) != Truth::yes) return std::nullopt;
  return mod(max(a, 0), b) - mod(max(-a, 0), b);
}

std::optional<Size> apply_to_sizes(Primitive primitive, const Size& a, const Size& b, const SizeFacts& facts) {
  // clang-format off
  switch (primitive) {
    case Primitive::add: return a + b;
    case Primitive::sub: return a - b;
    case Primitive::mul: return a * b;
    case Primitive::div: return divide(a, b, facts);
    case Primitive::rem: return remainder(a, b, facts);
    case Primitive::pow: return b == 2 ? std::optional(a * a) : std::nullopt;
    case Primitive::min: return min(a, b);
    case Primitive::max: return max(a, b);
    case Primitive::equal: return 1 - is_unequal(a, b, facts);
    case Primitive::not_equal: return is_unequal(a, b, facts);
    case Primitive::less: return is_less(a, b, facts);
    case Primitive::less_equal: return 1 - is_less(b, a, facts);
    case Primitive::greater: return is_less(b, a, facts);
    case Primitive::greater_equal: return 1 - is_less(a, b, facts);
    case Primitive::neg: return -a;
    case Primitive::abs: return max(a, -a);
    default: return std::nullopt;
  }
  // clang-format on
}

Size choose(const Size& condition, const Size& a, const Size& b, const SizeFacts& facts) {
  const Size a_is_less = facts.simplify(is_less(a, b, facts));
  const Size b_is_less = facts.simplify(is_less(b, a, facts));
  if (condition == a_is_less || condition == 1 - b_is_less) return min(a, b);
  if (condition == b_is_less || condition == 1 - a_is_less) return max(a, b);
  return b + condition * (a - b);
}

std::optional<Size> apply_to_booleans(Primitive primitive, const Size& a, const Size& b) {
  if (primitive == Primitive::logical_and) return min(a, b);
  if (primitive == Primitive::logical_or) return max(a, b);
  if (primitive == Primitive::logical_xor) return max(a, b) - min(a, b);
  if (primitive == Primitive::logical_not) return 1 - a;
  return std::nullopt;
}

std::optional<Size> fold_symbolic(Primitive primitive, std::span<const Datum> operands, DType from, DType to,
                                  const SizeFacts& facts) {
  const Size a = element_size(operands.front());
  const Size b = element_size(operands.back());
  if (primitive == Primitive::select) return choose(a, element_size(operands[1]), b, facts);
  if (primitive == Primitive::cast) {
    if (to == DType::boolean) return is_unequal(a, 0, facts);
    return holds_sizes(to) || (is_float(to) && bit_width(to) > 8) ? std::optional(a) : std::nullopt;
  }
  if (from == DType::boolean) return apply_to_booleans(primitive, a, b);
  return holds_sizes(from) ? apply_to_sizes(primitive, a, b, facts) : std::nullopt;
}

Datum reinterpreted(const Datum& element, DType from, DType to) {
  const std::uint64_t bits = is_float(from) ? encode_float(element.number(), from)
                                            : static_cast<std::uint64_t>(element_size(element).offset());
  if (!is_float(to)) return as_element(bits, to);
  return decode_float(bits & (~0ULL >> (64 - bit_width(to))), to);
}

Datum fold_constants(const Node& node, std::span<const Datum> operands, DType from, DType to) {
  if (node.primitive == Primitive::cast) {
    const bool is_unsigned = from == DType::u64 && is_float(to);
    const Datum number =
        is_unsigned ? static_cast<double>(static_cast<std::uint64_t>(operands[0].integer())) : operands[0];
    return as_element(number, to, node.attributes["saturate"] == true);
  }
  if (node.primitive == Primitive::bitcast) return reinterpreted(operands[0], from, to);
  if (is_float(from)) {
    std::array<double, most_operands> numbers{};
    std::ranges::transform(operands, numbers.begin(), &Datum::number);
    return as_element(info(node.primitive).on_floats(numbers.data()), to);
  }
  std::array<std::int64_t, most_operands> integers{};
  std::ranges::transform(operands, integers.begin(), [](const Datum& x) { return element_size(x).offset(); });
  return as_element(apply_to_integers(node.primitive, integers.data(), from), to);
}

}  // namespace

Size element_size(const Datum& element) {
  if (const bool* truth = element.get_if<bool>()) return *truth ? 1 : 0;
  return element.size();
}

std::optional<Datum> fold_element(const Graph& graph, const Node& node, std::span<const Datum> operands, DType result) {
  const DType from = graph.type(node.inputs.back()).dtype;
  if (std::ranges::all_of(operands, [](const Datum& x) { return constant_number(x).has_value(); })) {
    const Datum folded = fold_constants(node, operands, from, result);
    // Attributes do not keep NaN payloads, so a bitcast folds only if it round-trips.
    const bool keeps_bits = node.primitive != Primitive::bitcast || reinterpreted(folded, result, from) == operands[0];
    return keeps_bits ? std::optional(folded) : std::nullopt;
  }
  if (is_float(from)) return std::nullopt;
  try {
    const std::optional<Size> size = fold_symbolic(node.primitive, operands, from, result, graph.facts);
    if (!size || atom_count(*size) > most_atoms) return std::nullopt;
    return as_element(graph.facts.simplify(*size), result);
  } catch (const Error&) {
    return std::nullopt;  // overflow or division by zero: leave the node, which defines both at run time
  }
}

}  // namespace fusible
