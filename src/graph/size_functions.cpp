// The functions on sizes that are no polynomials. Each simplifies what it can, and leaves the rest as an atom.
#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "fusible/size.h"
#include "graph/size_algebra.h"

namespace fusible {
namespace {

using Kind = SizeAtom::Kind;

Size make_atom(Kind kind, const Size& a, const Size& b) { return SizeAlgebra::of({kind, {}, {a, b}}); }

const SizeAtom* lone_atom_of(Kind kind, const Size& size) {
  const SizeAtom* atom = SizeAlgebra::lone_atom(size);
  return atom != nullptr && atom->kind == kind ? atom : nullptr;
}

bool form_less(const Size& a, const Size& b) { return Size::compare_forms(a, b) < 0; }

// Both for a positive divisor.
std::int64_t floor_quotient(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
std::int64_t floor_remainder(std::int64_t a, std::int64_t b) { return a % b + (a % b < 0 ? b : 0); }

/// A dividend as `divisor * whole + scale * rest + spare`, where `scale` divides the divisor and exceeds `spare`.
struct Division {
  Size whole;
  Size rest;
  std::int64_t scale;
  std::int64_t spare;
};

Division divide(const Size& dividend, std::int64_t divisor) {
  std::vector<SizeTerm> whole;
  std::vector<SizeTerm> rest;
  std::int64_t scale = divisor;
  for (const SizeTerm& term : dividend.terms()) {
    (term.coefficient % divisor == 0 ? whole : rest).push_back(term);
    scale = std::gcd(scale, term.coefficient % divisor);
  }
  for (SizeTerm& term : whole) term.coefficient /= divisor;
  for (SizeTerm& term : rest) term.coefficient /= scale;
  const std::int64_t left = floor_remainder(dividend.offset(), divisor);
  return {SizeAlgebra::sum(std::move(whole), floor_quotient(dividend.offset(), divisor)),
          SizeAlgebra::sum(std::move(rest), left / scale), scale, left % scale};
}

void check_divisor(const Size& a, const Size& b) {
  if (b == 0) throw Error(fmt::format("the size {} is divided by zero", to_string(a)));
}

/// Whether `min(a, b)` or `max(a, b)`, by `kind`, is `a` for all values of the symbols.
bool always_selects(Kind kind, const Size& a, const Size& b) {
  const SizeFacts none;
  return (kind == Kind::min ? none.less_equal(a, b) : none.less_equal(b, a)) == Truth::yes;
}

void collect_leaves(Kind kind, const Size& size, Shape& leaves) {
  if (const SizeAtom* atom = lone_atom_of(kind, size)) {
    for (const Size& operand : atom->operands) collect_leaves(kind, operand, leaves);
  } else {
    leaves.push_back(size);
  }
}

/// Joins two sizes by a commutative, associative and idempotent function, without the leaves that another absorbs.
Size join(Kind kind, const Size& a, const Size& b, bool (*absorbs)(Kind, const Size&, const Size&)) {
  Shape leaves;
  collect_leaves(kind, a, leaves);
  collect_leaves(kind, b, leaves);
  std::ranges::sort(leaves, form_less);
  Shape kept;
  for (const Size& leaf : leaves) {
    if (std::ranges::any_of(kept, [&](const Size& other) { return other == leaf || absorbs(kind, other, leaf); })) {
      continue;
    }
    std::erase_if(kept, [&](const Size& other) { return absorbs(kind, leaf, other); });
    kept.push_back(leaf);
  }
  Size joined = kept.front();
  for (std::size_t i = 1; i < kept.size(); ++i) joined = make_atom(kind, joined, kept[i]);
  return joined;
}

/// Whether `b` is `min(a, c)` with a constant above 1. It can then broadcast with `a` only by being equal to it.
bool is_capped(Kind /*kind*/, const Size& a, const Size& b) {
  const SizeAtom* atom = lone_atom_of(Kind::min, b);
  if (atom == nullptr) return false;
  const Size& cap = atom->operands[1];
  return cap.is_constant() && cap.offset() > 1 && min(a, cap) == b;
}

}  // namespace

Size floor_div(const Size& a, const Size& b) {
  check_divisor(a, b);
  if (!b.is_constant()) {
    const std::optional<Size> quotient = exact_div(a, b);
    return quotient ? *quotient : make_atom(Kind::floor_div, a, b);
  }
  if (b.offset() < 0) return floor_div(-a, -b);
  if (a.is_constant()) return floor_quotient(a.offset(), b.offset());

  const Division parts = divide(a, b.offset());
  if (parts.rest.is_constant()) return parts.whole;
  const std::int64_t divisor = b.offset() / parts.scale;
  const SizeAtom* inner = lone_atom_of(Kind::floor_div, parts.rest - parts.rest.offset());
  if (inner != nullptr && inner->operands[1].is_constant()) {
    const Size& first = inner->operands[1];
    return parts.whole + floor_div(inner->operands[0] + first * parts.rest.offset(), first * divisor);
  }
  return parts.whole + make_atom(Kind::floor_div, parts.rest, divisor);
}

Size ceil_div(const Size& a, const Size& b) {
  if (const std::optional<Size> quotient = exact_div(a, b)) return *quotient;
  if (always_selects(Kind::max, b, 0) && !a.is_constant()) return floor_div(a + b - 1, b);
  return -floor_div(-a, b);
}

Size mod(const Size& a, const Size& b) {
  check_divisor(a, b);
  if (!b.is_constant()) return exact_div(a, b) ? Size(0) : make_atom(Kind::mod, a, b);
  if (b.offset() < 0) return -mod(-a, -b);
  if (a.is_constant()) return floor_remainder(a.offset(), b.offset());

  const Division parts = divide(a, b.offset());
  if (parts.rest.is_constant()) return parts.spare;
  return make_atom(Kind::mod, parts.rest, b.offset() / parts.scale) * parts.scale + parts.spare;
}

Size min(const Size& a, const Size& b) {
  if (always_selects(Kind::min, a, b)) return a;
  return always_selects(Kind::min, b, a) ? b : join(Kind::min, a, b, always_selects);
}

Size max(const Size& a, const Size& b) {
  if (always_selects(Kind::max, a, b)) return a;
  return always_selects(Kind::max, b, a) ? b : join(Kind::max, a, b, always_selects);
}

std::optional<Size> broadcast(const Size& a, const Size& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant() && b.is_constant()) return std::nullopt;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  return join(Kind::broadcast, a, b, is_capped);
}

Size SizeAlgebra::apply(Kind kind, const Size& a, const Size& b) {
  if (kind == Kind::floor_div) return floor_div(a, b);
  if (kind == Kind::mod) return mod(a, b);
  if (kind == Kind::min) return min(a, b);
  if (kind == Kind::max) return max(a, b);
  if (const std::optional<Size> common = broadcast(a, b)) return *common;
  throw Error(fmt::format("the sizes {} and {} do not broadcast", to_string(a), to_string(b)));
}

}  // namespace fusible
