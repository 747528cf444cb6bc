// Bounds on symbolic sizes. Interval arithmetic alone forgets that two terms share a symbol, so it cannot see that `t -
// min(t, 8)` is at least 0. Atoms are therefore also expanded by cases: `t - t` and `t - 8` are bounded apart, after
// their terms have cancelled.
#include "graph/size_bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fusible/diagnostic.h"
#include "graph/size_algebra.h"

namespace fusible {
namespace {

using Kind = SizeAtom::Kind;

/// Holds the sum of two 64-bit integers exactly, and infinity.
using Bound = long double;
static_assert(std::numeric_limits<Bound>::digits >= 64);

constexpr Bound unbounded = std::numeric_limits<Bound>::infinity();
constexpr Bound limit = INT64_MAX;
constexpr int most_expansions = 4;  // each may double the work

struct Interval {
  Bound least;
  Bound most;
};

/// Keeps finite bounds within 64 bits, where arithmetic on them is exact.
Interval widened(Bound least, Bound most) {
  return {least < -limit ? -unbounded : std::min(least, limit), most > limit ? unbounded : std::max(most, -limit)};
}

Interval point(std::int64_t value) { return widened(static_cast<Bound>(value), static_cast<Bound>(value)); }

Interval multiply(const Interval& a, const Interval& b) {
  const auto times = [](Bound x, Bound y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [least, most] =
      std::minmax({times(a.least, b.least), times(a.least, b.most), times(a.most, b.least), times(a.most, b.most)});
  return widened(least, most);
}

/// For a positive divisor.
Bound floor_quotient(Bound a, Bound b) {
  if (std::isinf(a)) return a;
  if (std::isinf(b)) return a < 0 ? -1 : 0;
  return static_cast<Bound>(floor_div(static_cast<std::int64_t>(a), static_cast<std::int64_t>(b)).offset());
}

Interval combine(Kind kind, const Interval& a, const Interval& b) {
  if (kind == Kind::min) return {std::min(a.least, b.least), std::min(a.most, b.most)};
  if (kind == Kind::max) return {std::max(a.least, b.least), std::max(a.most, b.most)};
  if (kind == Kind::broadcast) return {std::min(a.least, b.least), std::max(a.most, b.most)};
  if (b.least < 0 || b.most < 1) return {-unbounded, unbounded};
  if (kind == Kind::mod) return {0, a.least >= 0 ? std::min(a.most, b.most - 1) : b.most - 1};
  const Bound smallest = std::max<Bound>(b.least, 1);  // a division by zero has no value to bound
  return {floor_quotient(a.least, a.least < 0 ? smallest : b.most),
          floor_quotient(a.most, a.most < 0 ? b.most : smallest)};
}

Interval interval_of(const Size& size, const SizeFacts& facts);

Interval interval_of(const SizeAtom& atom, const SizeFacts& facts) {
  if (atom.kind != Kind::symbol) {
    return combine(atom.kind, interval_of(atom.operands[0], facts), interval_of(atom.operands[1], facts));
  }
  const auto found = facts.symbols().find(atom.name);
  if (found == facts.symbols().end()) return {0, unbounded};
  const SizeRange& range = found->second.range;
  return {static_cast<Bound>(range.least.value_or(0)), range.most ? static_cast<Bound>(*range.most) : unbounded};
}

Interval interval_of(const Size& size, const SizeFacts& facts) {
  Interval total = point(size.offset());
  for (const SizeTerm& term : size.terms()) {
    Interval value = point(term.coefficient);
    for (const SizeAtom& atom : term.factors) value = multiply(value, interval_of(atom, facts));
    total = widened(total.least + value.least, total.most + value.most);
  }
  return total;
}

bool can_expand(const SizeTerm& term) {
  const SizeAtom& atom = term.factors.front();
  if (term.factors.size() != 1 || atom.kind == Kind::symbol || atom.kind == Kind::mod) return false;
  return atom.kind != Kind::floor_div || atom.operands[1].is_constant();
}

bool is_quotient_of_sum(const SizeTerm& term) {
  const SizeAtom& atom = term.factors.front();
  return atom.kind == Kind::floor_div && atom.operands[0].terms().size() > 1;
}

/// Whether the term is `+max(a, b)` or `-min(a, b)`, so that a lower bound of either case is a lower bound of the term.
bool takes_greater(const SizeTerm& term) {
  return term.factors.front().kind == (term.coefficient > 0 ? Kind::max : Kind::min);
}

/// Prefers other terms to one that `takes_greater`, whose better case is known only once the rest is expanded.
const SizeTerm* term_to_expand(const Size& size) {
  const SizeTerm* found = nullptr;
  for (const SizeTerm& term : size.terms()) {
    if (can_expand(term) && (found == nullptr || takes_greater(*found))) found = &term;
  }
  return found;
}

Bound lower_bound(const Size& size, const SizeFacts& facts, int expansions);

Bound lower_bound_by_expanding(const Size& size, const SizeTerm& term, const SizeFacts& facts, int expansions) {
  const SizeAtom& atom = term.factors.front();
  const Size rest = size - SizeAlgebra::sum({term});
  const Size first = atom.operands[0] * term.coefficient;
  if (atom.kind == Kind::floor_div) {
    // k * (a // k) lies between a - (k - 1) and a.
    const Size& k = atom.operands[1];
    const Size slack = (k - 1) * std::max<std::int64_t>(term.coefficient, 0);
    return -floor_quotient(-lower_bound(k * rest + first - slack, facts, expansions), static_cast<Bound>(k.offset()));
  }
  const Bound a = lower_bound(rest + first, facts, expansions);
  const Bound b = lower_bound(rest + atom.operands[1] * term.coefficient, facts, expansions);
  return takes_greater(term) ? std::max(a, b) : std::min(a, b);
}

Bound lower_bound(const Size& size, const SizeFacts& facts, int expansions) {
  const Bound plain = interval_of(size, facts).least;
  const SizeTerm* term = expansions > 0 ? term_to_expand(size) : nullptr;
  if (term == nullptr) return plain;
  return std::max(plain, lower_bound_by_expanding(size, *term, facts, expansions - 1));
}

std::optional<std::int64_t> finite(Bound bound) {
  return std::isinf(bound) ? std::nullopt : std::optional(static_cast<std::int64_t>(bound));
}

}  // namespace

SizeRange bounds_of(const Size& size, const SizeFacts& facts) {
  const Interval plain = interval_of(size, facts);
  const SizeTerm* term = term_to_expand(size);
  if (term != nullptr && (size.terms().size() > 1 || is_quotient_of_sum(*term))) {
    try {
      return {finite(lower_bound(size, facts, most_expansions)), finite(-lower_bound(-size, facts, most_expansions))};
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): expanding overflowed, and the plain bounds still hold
    }
  }
  return {finite(plain.least), finite(plain.most)};
}

}  // namespace fusible
