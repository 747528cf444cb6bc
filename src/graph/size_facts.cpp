#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "fusible/size.h"
#include "graph/size_algebra.h"
#include "graph/size_bounds.h"
#include "support/text.h"

namespace fusible {
namespace {

using Kind = SizeAtom::Kind;

/// Shrinks the range to multiples of the divisor: 3..20 by 8 becomes 8..16. Throws if no value is left.
SymbolFacts tightened(const std::string& symbol, SymbolFacts facts) {
  const std::int64_t given = facts.range.least.value_or(0);
  const std::int64_t least = (ceil_div(given, facts.divisor) * facts.divisor).offset();
  if (facts.range.most && least > *facts.range.most) {
    throw Error(fmt::format("the size '{}' cannot be at least {}{} and at most {}", printable(symbol), given,
                            facts.divisor > 1 ? fmt::format(", a multiple of {}", facts.divisor) : "",
                            *facts.range.most));
  }
  facts.range.least = least;
  if (facts.range.most) *facts.range.most -= *facts.range.most % facts.divisor;
  return facts;
}

/// Substitutes `d * s` for each symbol `s` with the divisor `d`, so that plain simplification uses divisibility: if 8
/// divides `t`, then `t % 4` becomes `(8 * t) % 4`, which is 0.
Size in_multiples(const Size& size, const SizeFacts& facts) {
  std::map<std::string, Size, std::less<>> multiples;
  for (const auto& [name, known] : facts.symbols()) {
    if (known.divisor > 1) multiples.emplace(name, Size::symbol(name) * known.divisor);
  }
  return multiples.empty() ? size : size.substitute(multiples);
}

/// The GCD test: `2 * t + 1` is never 0, since the coefficients' GCD does not divide the offset.
bool never_zero(const Size& size) {
  std::int64_t common = 0;
  for (const SizeTerm& term : size.terms()) common = std::gcd(common, term.coefficient);
  return common == 0 ? size.offset() != 0 : size.offset() % common != 0;
}

Size without_offset(const Size& size) { return size.is_constant() ? Size(0) : size - size.offset(); }

/// The value of `min`, `max` or `%` where the facts decide it, as for `min(t, 8)` with `t <= 4`.
std::optional<Size> decided(Kind kind, const Size& a, const Size& b, const SizeFacts& facts) {
  const auto at_most = [&](const Size& x, const Size& y) { return facts.less_equal(x, y) == Truth::yes; };
  if (kind == Kind::min || kind == Kind::max) {
    if (at_most(a, b)) return kind == Kind::min ? a : b;
    if (at_most(b, a)) return kind == Kind::min ? b : a;
  } else if (kind == Kind::mod) {
    if (at_most(0, a) && at_most(a + 1, b)) return a;
    if (Size rest = in_multiples(mod(a, b), facts); rest.is_constant()) return rest;
  }
  return std::nullopt;
}

Size simplify_atom(const SizeAtom& atom, const SizeFacts& facts) {
  Size size;
  if (atom.kind == Kind::symbol) {
    size = Size::symbol(atom.name);
  } else {
    const Size a = facts.simplify(atom.operands[0]);
    const Size b = facts.simplify(atom.operands[1]);
    const std::optional<Size> known = decided(atom.kind, a, b, facts);
    size = known ? *known : SizeAlgebra::apply(atom.kind, a, b);
  }
  const SizeRange range = facts.range(size);
  return range.least && range.least == range.most ? Size(*range.least) : size;
}

/// `k * (a // k)` is `a` where `k` divides it.
Size cancel_division(SizeTerm term, const SizeFacts& facts) {
  for (auto atom = term.factors.begin(); atom != term.factors.end(); ++atom) {
    if (atom->kind != Kind::floor_div) continue;
    const Size dividend = atom->operands[0];
    const std::optional<std::int64_t> divisor = atom->operands[1].constant();
    if (divisor && term.coefficient % *divisor == 0 && facts.divides(*divisor, dividend) == Truth::yes) {
      term.coefficient /= *divisor;
      term.factors.erase(atom);
      return cancel_division(term, facts) * dividend;
    }
  }
  return SizeAlgebra::sum({term});
}

}  // namespace

void SizeFacts::bound(const std::string& symbol, SizeRange range) {
  SymbolFacts facts = symbols_[symbol];
  facts.range.least = std::max(facts.range.least, range.least);
  if (range.most) facts.range.most = std::min(*range.most, facts.range.most.value_or(INT64_MAX));
  symbols_[symbol] = tightened(symbol, facts);
}

void SizeFacts::set_divisor(const std::string& symbol, std::int64_t divisor) {
  if (divisor < 1) throw Error(fmt::format("the divisor of '{}' must be positive, not {}", printable(symbol), divisor));
  SymbolFacts facts = symbols_[symbol];
  facts.divisor = (Size(facts.divisor / std::gcd(facts.divisor, divisor)) * divisor).offset();
  symbols_[symbol] = tightened(symbol, facts);
}

SizeRange SizeFacts::range(const Size& size) const {
  return size.is_constant() ? SizeRange{size.offset(), size.offset()} : bounds_of(size, *this);
}

Size SizeFacts::simplify(const Size& size) const {
  if (size.is_constant() || symbols_.empty()) return size;
  if (const std::string* name = size.as_symbol()) {
    const auto found = symbols_.find(*name);
    if (found == symbols_.end() || found->second.range.least != found->second.range.most) return size;
  }
  const Size resolved = SizeAlgebra::map_atoms(size, [&](const SizeAtom& atom) { return simplify_atom(atom, *this); });
  Size total = resolved.offset();
  for (const SizeTerm& term : resolved.terms()) total = total + cancel_division(term, *this);
  return total;
}

Truth SizeFacts::equal(const Size& a, const Size& b) const {
  if (a == b) return Truth::yes;
  if (a.is_constant() && b.is_constant()) return Truth::no;
  const Size difference = simplify(a - b);
  const auto [least, most] = range(difference);
  if ((least && *least > 0) || (most && *most < 0)) return Truth::no;
  const Size by_form = in_multiples(difference, *this);
  if (by_form == 0 || (least == 0 && most == 0)) return Truth::yes;
  return never_zero(by_form) ? Truth::no : Truth::unknown;
}

Truth SizeFacts::less(const Size& a, const Size& b) const {
  const Truth opposite = less_equal(b, a);
  if (opposite == Truth::unknown) return opposite;
  return opposite == Truth::yes ? Truth::no : Truth::yes;
}

Truth SizeFacts::less_equal(const Size& a, const Size& b) const {
  if (a.is_constant() && b.is_constant()) return a.offset() <= b.offset() ? Truth::yes : Truth::no;
  // The offsets stay out of the difference, where a limit such as the largest integer would overflow.
  const auto [least, most] = range(simplify(without_offset(b) - without_offset(a)));
  const long double gap = static_cast<long double>(a.offset()) - static_cast<long double>(b.offset());
  if (least && static_cast<long double>(*least) >= gap) return Truth::yes;
  return most && static_cast<long double>(*most) < gap ? Truth::no : Truth::unknown;
}

Truth SizeFacts::divides(const Size& divisor, const Size& size) const {
  const Size known = simplify(divisor);
  return equal(known == 0 ? size : mod(size, known), 0);
}

}  // namespace fusible
