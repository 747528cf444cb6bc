#include "lang/assume.h"

#include <numeric>

#include <fmt/format.h>

namespace fusible {
namespace {

/// The term of a size that has just one.
const SizeTerm* lone_term(const Size& size) { return size.terms().size() == 1 ? size.terms().data() : nullptr; }

/// `x % n` for a constant n, where the size is just that.
const SizeAtom* lone_remainder(const Size& size) {
  const SizeTerm* term = lone_term(size);
  if (term == nullptr || size.offset() != 0 || term->factors.size() != 1) return nullptr;
  const SizeAtom& atom = term->factors.front();
  return atom.kind == SizeAtom::Kind::mod && atom.operands[1].is_constant() ? &atom : nullptr;
}

/// That `divisor` divides `k * s * ...`, as a fact about the last symbol.
std::optional<SymbolFact> divisibility(const SizeAtom& remainder, std::size_t most_factors) {
  const SizeTerm* term = lone_term(remainder.operands[0]);
  if (term == nullptr || remainder.operands[0].offset() != 0 || term->factors.size() > most_factors ||
      term->factors.back().kind != SizeAtom::Kind::symbol) {
    return std::nullopt;
  }
  const std::int64_t divisor = std::abs(remainder.operands[1].offset());
  return SymbolFact{.symbol = term->factors.back().name, .divisor = divisor / std::gcd(divisor, term->coefficient)};
}

/// The values of s for which `k * s + c >= 0`.
SizeRange not_negative(const Size& size) {
  const std::int64_t k = size.terms().front().coefficient;
  if (k > 0) return {.least = ceil_div(-Size(size.offset()), k).offset()};
  return {.most = floor_div(size.offset(), -Size(k)).offset()};
}

}  // namespace

std::optional<SymbolFact> equivalent_fact(Primitive comparison, const Size& a, const Size& b) {
  const Size gap = a - b;
  if (const SizeAtom* remainder = lone_remainder(gap); remainder != nullptr && comparison == Primitive::equal) {
    return divisibility(*remainder, 1);
  }
  const SizeTerm* term = lone_term(gap);
  if (term == nullptr || term->factors.size() != 1 || term->factors[0].kind != SizeAtom::Kind::symbol) return {};
  const std::string& symbol = term->factors[0].name;
  switch (comparison) {
    case Primitive::greater_equal:
      return SymbolFact{symbol, not_negative(gap)};
    case Primitive::greater:
      return SymbolFact{symbol, not_negative(gap - 1)};
    case Primitive::less_equal:
      return SymbolFact{symbol, not_negative(-gap)};
    case Primitive::less:
      return SymbolFact{symbol, not_negative(-gap - 1)};
    case Primitive::not_equal:
      return gap.offset() == 0 ? std::optional(SymbolFact{symbol, {.least = 1}}) : std::nullopt;
    default: {
      const Size rising = term->coefficient > 0 ? gap : -gap;
      return SymbolFact{symbol, {not_negative(rising).least, not_negative(-rising).most}};
    }
  }
}

std::optional<SymbolFact> sufficient_fact(Primitive comparison, const Size& a, const Size& b) {
  if (auto fact = equivalent_fact(comparison, a, b)) return fact;
  const Size gap = a - b;
  if (const SizeAtom* remainder = lone_remainder(gap); remainder != nullptr && comparison == Primitive::equal) {
    return divisibility(*remainder, SIZE_MAX);
  }
  if (comparison != Primitive::not_equal || lone_term(gap) == nullptr) return std::nullopt;
  return equivalent_fact(lone_term(gap)->coefficient > 0 ? Primitive::greater : Primitive::less, a, b);
}

void add_fact(SizeFacts& facts, const SymbolFact& fact) {
  if (fact.range != SizeRange{}) facts.bound(fact.symbol, fact.range);
  if (fact.divisor != 1) facts.set_divisor(fact.symbol, fact.divisor);
}

std::string to_flag(const SymbolFact& fact) {
  const auto& [least, most] = fact.range;
  if (fact.divisor != 1)
    return fmt::format("--assume '{} % {} == 0'", to_string(Size::symbol(fact.symbol)), fact.divisor);
  if (least && least == most) return fmt::format("--dim {}={}", fact.symbol, *least);
  return fmt::format("--dim {}={}:{}", fact.symbol, least.value_or(0), most ? std::to_string(*most) : "");
}

}  // namespace fusible
