#include "kernel/index/expression.h"

#include <algorithm>
#include <set>
#include <utility>

#include "support/hash.h"

namespace fusible::kernel {
namespace {

std::size_t hash_of(const Expr& expr) {
  std::size_t hash = hash_combine(static_cast<std::size_t>(expr.primitive), expr.number);
  for (const ExprId child : expr.children()) hash = hash_combine(hash, child.index);
  return hash_combine(hash, expr.index.constant.hash());
}

double typical_atom(const SizeAtom& atom) {
  constexpr double symbol = 2048;
  if (atom.kind == SizeAtom::Kind::symbol) return symbol;
  const double a = typical(atom.operands[0]);
  const double b = typical(atom.operands[1]);
  switch (atom.kind) {
    case SizeAtom::Kind::floor_div:
      return a / std::max(b, 1.0);
    case SizeAtom::Kind::mod:
    case SizeAtom::Kind::min:
      return std::min(a, b);
    default:
      return std::max(a, b);
  }
}

}  // namespace

std::vector<std::size_t> members(AxisSet axes) {
  std::vector<std::size_t> found;
  for (; axes != 0; axes &= axes - 1) found.push_back(static_cast<std::size_t>(std::countr_zero(axes)));
  return found;
}

double typical(const Size& size) {
  auto sum = static_cast<double>(size.offset());
  for (const SizeTerm& term : size.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const SizeAtom& factor : term.factors) product *= typical_atom(factor);
    sum += product;
  }
  return sum;
}

Size Index::scale_of(ExprId atom) const {
  const auto found = std::ranges::find(terms, atom, &Term::atom);
  return found == terms.end() ? Size(0) : found->scale;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a + b.constant;
  for (const Term& term : b.terms) {
    const auto place = std::ranges::lower_bound(sum.terms, term.atom, {}, &Term::atom);
    if (place == sum.terms.end() || place->atom != term.atom) {
      sum.terms.insert(place, term);
    } else {
      place->scale = place->scale + term.scale;
      if (place->scale == 0) sum.terms.erase(place);
    }
  }
  return sum;
}

Index operator+(const Index& index, const Size& size) { return {index.constant + size, index.terms}; }

Index operator*(const Index& index, const Size& scale) {
  if (scale == 0) return {};
  Index product{index.constant * scale, index.terms};
  for (Term& term : product.terms) term.scale = term.scale * scale;
  return product;
}

std::vector<ExprId> Expr::children() const {
  std::vector<ExprId> all = operands;
  for (const Term& term : index.terms) all.push_back(term.atom);
  return all;
}

ExprId Expressions::add(Expr expr) {
  expr.axes = expr.kind == Expr::Kind::axis ? only(expr.number) : 0;
  for (const ExprId child : expr.children()) expr.axes |= (*this)[child].axes;
  if (expr.binds()) expr.axes = expr.kind == Expr::Kind::scan ? expr.axes | expr.number : expr.axes & ~expr.number;

  const std::size_t hash = hash_of(expr);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if ((*this)[entry->second] == expr) return entry->second;
  }
  const ExprId id{static_cast<std::uint32_t>(exprs_.size())};
  exprs_.push_back(std::move(expr));
  by_hash_.emplace(hash, id);
  return id;
}

std::size_t Expressions::add_axis(Size extent) {
  const std::size_t axis = axes.size();
  axes.push_back({.extent = std::move(extent), .coordinate = add({.kind = Expr::Kind::axis, .number = axis})});
  return axis;
}

ExprId Expressions::constant(double value, DType dtype) {
  return add({.kind = Expr::Kind::constant, .dtype = dtype, .number = std::bit_cast<std::uint64_t>(value)});
}

ExprId Expressions::apply(Primitive primitive, DType dtype, std::vector<ExprId> operands) {
  return add({.kind = Expr::Kind::apply, .dtype = dtype, .primitive = primitive, .operands = std::move(operands)});
}

ExprId Expressions::cast(ExprId operand, DType to, bool saturate) {
  return add({.kind = Expr::Kind::apply,
              .dtype = to,
              .primitive = Primitive::cast,
              .operands = {operand},
              .number = saturate ? 1U : 0U});
}

ExprId Expressions::both(ExprId a, ExprId b) {
  if (!a || !b) return a ? a : b;
  return apply(Primitive::logical_and, DType::boolean, {a, b});
}

// The bounds of an atom take its size to be positive. A piece of a concatenation is read where it is not.
ExprId Expressions::nonempty(const Index& index) {
  ExprId condition;
  for (const Term& term : index.terms) {
    const Expr atom = (*this)[term.atom];
    if (!atom.is_bounded_by_size()) continue;
    if (facts_->less(0, atom.size) != Truth::yes) {
      condition = both(condition, add({.kind = Expr::Kind::below, .dtype = DType::boolean, .size = atom.size}));
    }
    condition = both(condition, nonempty(atom.index));
  }
  return condition;
}

Index Expressions::rejoined(Index index) const {
  for (const Term& high : index.terms) {
    const Expr& quotient = (*this)[high.atom];
    if (quotient.kind != Expr::Kind::quotient || !is_natural(quotient.index)) continue;
    for (const Term& low : index.terms) {
      const Expr& rest = (*this)[low.atom];
      if (rest.kind != Expr::Kind::remainder || rest.index != quotient.index || rest.size != quotient.size ||
          high.scale != low.scale * rest.size)
        continue;
      return rejoined(index + Index{0, {high}} * -1 + Index{0, {low}} * -1 + quotient.index * low.scale);
    }
  }
  return index;
}

ExprId Expressions::within(const Index& index, const Size& size) {
  // A bound on a quotient is one on its dividend, which needs no division.
  for (const Term& term : index.terms) {
    const Expr atom = (*this)[term.atom];
    if (atom.kind != Expr::Kind::quotient || term.scale != 1 || !is_natural(atom.index) ||
        is_below(index, size) == Truth::yes)
      continue;
    return within((index + Index{0, {term}} * -1) * atom.size + atom.index, size * atom.size);
  }
  const auto below = [&](const Index& left, const Size& right) {
    if (is_below(left, right) == Truth::yes) return ExprId{};
    return add({.kind = Expr::Kind::below, .dtype = DType::boolean, .index = left, .size = right});
  };
  const ExprId from_start = below(index * -1 + Size(-1), 0);
  const ExprId in_range = both(from_start, below(index, size));
  return both(in_range, nonempty(index));
}

std::vector<ExprId> Expressions::needed(const std::vector<ExprId>& roots) const {
  std::vector<bool> marked(size());
  for (const ExprId id : roots) marked[id.index] = true;
  std::vector<ExprId> found;
  for (auto index = static_cast<std::uint32_t>(size()); index-- > 0;) {
    if (!marked[index]) continue;
    found.push_back({index});
    for (const ExprId child : exprs_[index].children()) marked[child.index] = true;
  }
  std::ranges::reverse(found);
  return found;
}

std::vector<ExprId> Expressions::binders(std::vector<ExprId> roots) const {
  std::set<ExprId> seen;
  while (!roots.empty()) {
    const ExprId id = roots.back();
    roots.pop_back();
    if (seen.insert(id).second && !(*this)[id].binds()) std::ranges::copy((*this)[id].children(), back_inserter(roots));
  }
  std::erase_if(seen, [&](ExprId id) { return !(*this)[id].binds(); });
  return {seen.begin(), seen.end()};
}

ExprId Expressions::largest_load(std::span<const ExprId> ids) const {
  ExprId largest;
  const auto count = [&](ExprId id) { return id ? typical_count(*this, axes_of((*this)[id].index)) : -1; };
  for (const ExprId id : ids) {
    if ((*this)[id].kind == Expr::Kind::load && count(id) > count(largest)) largest = id;
  }
  return largest;
}

bool Expressions::needs(ExprId root, ExprId wanted) const {
  for (std::set open{root}; !open.empty() && *open.rbegin() >= wanted;) {
    const ExprId id = open.extract(std::prev(open.end())).value();
    if (id == wanted) return true;
    for (const ExprId child : (*this)[id].children()) open.insert(child);
  }
  return false;
}

AxisSet Expressions::axes_of(const Index& index) const {
  AxisSet all = 0;
  for (const Term& term : index.terms) all |= (*this)[term.atom].axes;
  return all;
}

Truth Expressions::is_below(const Index& index, const Size& size) const {
  if (const auto high = most(index); high && facts_->less(*high, size) == Truth::yes) return Truth::yes;
  if (const auto low = least(index); low && facts_->less_equal(size, *low) == Truth::yes) return Truth::no;
  return Truth::unknown;
}

std::optional<Size> Expressions::bound(const Index& index, bool upper) const {
  Size sum = index.constant;
  for (const Term& term : index.terms) {
    const bool rising = facts_->less_equal(0, term.scale) == Truth::yes;
    if (!rising && facts_->less_equal(term.scale, 0) != Truth::yes) return std::nullopt;
    const std::optional<Size> extreme = bound((*this)[term.atom], rising == upper);
    if (!extreme) return std::nullopt;
    sum = sum + *extreme * term.scale;
  }
  return sum;
}

std::optional<Size> Expressions::bound(const Expr& atom, bool upper) const {
  switch (atom.kind) {
    case Expr::Kind::axis:
      return upper ? axes[atom.number].extent - 1 : 0;
    case Expr::Kind::remainder:
    case Expr::Kind::clamped:
    case Expr::Kind::stretched:
      return upper ? atom.size - 1 : 0;
    case Expr::Kind::quotient: {
      if (!is_natural(atom.index)) return std::nullopt;
      if (!upper) return 0;
      const std::optional<Size> high = most(atom.index);
      if (!high) return std::nullopt;
      if (const auto count = exact_div(*high + 1, atom.size)) return *count - 1;
      return atom.size.is_constant() ? std::optional(floor_div(*high, atom.size)) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

double typical_stride(const Expressions& exprs, const Index& index, std::size_t axis) {
  constexpr double scattered = 1001;  // no two elements share a line
  double stride = 0;
  for (const Term& term : index.terms) {
    const Expr& atom = exprs[term.atom];
    if (!contains(atom.axes, axis)) continue;
    double step = atom.kind == Expr::Kind::axis ? 1 : scattered;
    if (atom.is_bounded_by_size() && atom.kind != Expr::Kind::clamped) step = typical_stride(exprs, atom.index, axis);
    if (atom.kind == Expr::Kind::quotient) step /= std::max(typical(atom.size), 1.0);
    stride += step * typical(term.scale);
  }
  return stride;
}

double typical_count(const Expressions& exprs, AxisSet axes) {
  double count = 1;
  for (const std::size_t axis : members(axes)) count *= typical(exprs.axes[axis].extent);
  return count;
}

}  // namespace fusible::kernel
