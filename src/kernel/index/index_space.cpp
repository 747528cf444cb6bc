#include "kernel/index/index_space.h"

#include <algorithm>
#include <span>
#include <tuple>

namespace fusible::kernel {
namespace {

// Keeps the axes of a part within an `AxisSet`.
constexpr std::size_t most_splits = 12;
constexpr std::int64_t most_parts = 4;

std::size_t split_count(const Factors& factors) {
  std::size_t count = 0;
  for (const auto& [origin, extents] : factors) count += extents.size() - 1;
  return count;
}

// Whether the size is the extent in whole chunks, which the facts cannot tell is no smaller.
bool is_rounded_up(const Size& size, const Size& extent) {
  return std::ranges::any_of(size.terms(), [&](const SizeTerm& term) {
    return term.coefficient > 1 && size == ceil_div(extent, term.coefficient) * term.coefficient;
  });
}

// The lengths of the shortest prefixes that hold as many elements, or of the whole shapes.
std::pair<std::size_t, std::size_t> matching_prefixes(std::span<const Size> a, std::span<const Size> b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (i + j > 0 && product(a.first(i)) == product(b.first(j))) return {i, j};
    }
  }
  return {a.size(), b.size()};
}

}  // namespace

Index IndexSpace::add_axes(Origin origin, const Size& extent) {
  if (extent == 1) return {};
  const auto known = factors_.find(origin);
  const Shape factors = known == factors_.end() ? Shape{extent} : known->second;
  Index index;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const std::size_t axis = exprs_->add_axis(factors[i]);
    places_.push_back({origin, factors, i});
    index = index * factors[i] + Index::of(exprs_->axes[axis].coordinate);
  }
  return index;
}

std::optional<Index> IndexSpace::reuse_axes(AxisSet free, const Size& extent) const {
  std::optional<Index> longer;
  for (std::size_t end = exprs_->axes.size(); end > 0; --end) {
    Index index;
    Size reach = 1;
    for (std::size_t axis = end; axis > 0 && contains(free, end - 1); --axis) {
      if (!contains(free, axis - 1)) continue;
      index = index + Index::of(exprs_->axes[axis - 1].coordinate) * reach;
      reach = reach * exprs_->axes[axis - 1].extent;
      if (reach == extent) return index;
      const bool near = reach.is_constant() && extent.is_constant() && reach.offset() > extent.offset() &&
                        reach.offset() <= 2 * extent.offset();
      if (near && !longer) longer = index;
      // It only grows, and over the axes of a deep nest it would overflow.
      if (reach.is_constant() && reach.offset() > (extent.is_constant() ? extent.offset() : INT32_MAX)) break;
    }
  }
  return longer;
}

std::optional<Index> IndexSpace::complete_axes(const Index& partial, AxisSet free, const Size& extent) {
  if (partial.terms.empty() || !includes(free, exprs_->axes_of(partial))) return std::nullopt;
  for (std::int64_t parts = 2; parts <= most_parts; ++parts) {
    const std::optional<Size> reach = exact_div(extent, parts);
    const bool is_inner = reach && dense_extent({0, partial.terms}, parts) == extent;
    if (!reach || !(is_inner || dense_extent({0, partial.terms}) == reach)) continue;

    const auto [known, is_new] = cases_.try_emplace({parts, is_inner}, exprs_->axes.size());
    if (is_new) {
      exprs_->axes[exprs_->add_axis(parts)].is_unrolled = true;
      places_.emplace_back();
    }
    if (!contains(free & ~exprs_->axes_of(partial), known->second)) return std::nullopt;
    return Index{0, partial.terms} + Index::of(exprs_->axes[known->second].coordinate) * (is_inner ? 1 : *reach);
  }
  return std::nullopt;
}

void IndexSpace::unroll(const Index& which, std::int64_t most) {
  for (const Term& term : which.terms) {
    const Expr& atom = (*exprs_)[term.atom];
    if (atom.kind != Expr::Kind::axis) continue;
    Axis& picker = exprs_->axes[atom.number];
    picker.is_unrolled |= picker.extent.is_constant() && picker.extent.offset() <= most;
  }
}

std::optional<std::size_t> IndexSpace::claim_axis(const Index& index) {
  const auto lone_atom = [&](const Index& of) {
    return of.terms.size() == 1 && of == Index::of(of.terms[0].atom) ? &(*exprs_)[of.terms[0].atom] : nullptr;
  };
  const Expr* atom = lone_atom(index);
  if (atom != nullptr && atom->kind == Expr::Kind::axis) {
    whole_ |= only(atom->number);
    return atom->number;
  }
  const Expr* divided = atom != nullptr && atom->kind == Expr::Kind::remainder ? lone_atom(atom->index) : nullptr;
  if (finer_ || divided == nullptr || divided->kind != Expr::Kind::axis || contains(whole_, divided->number)) return {};
  if (const Place& place = places_[divided->number]; place.factors.size() == 1) {
    finer_ = factors_;
    (*finer_)[place.origin] = {ceil_div(place.factors[0], atom->size), atom->size};
  }
  return {};
}

void IndexSpace::ask_to_split(const Index& index, const Size& divisor) {
  if (finer_ || split_count(factors_) >= most_splits) return;
  for (const Term& term : index.terms) {
    const Expr& atom = (*exprs_)[term.atom];
    if (atom.kind != Expr::Kind::axis || places_[atom.number].factors.empty() || contains(whole_, atom.number))
      continue;
    const std::optional<Size> inner = exact_div(divisor, typical(term.scale) < 0 ? -term.scale : term.scale);
    const std::optional<Size> outer = inner ? exact_div(exprs_->axes[atom.number].extent, *inner) : std::nullopt;
    if (!outer || *inner == 1 || *outer == 1) continue;

    Place place = places_[atom.number];
    place.factors[place.factor] = *inner;
    place.factors.insert(place.factors.begin() + static_cast<std::ptrdiff_t>(place.factor), *outer);
    finer_ = factors_;
    (*finer_)[place.origin] = place.factors;
    return;
  }
}

std::pair<Index, Index> IndexSpace::divide(const Index& index, const Size& divisor) {
  Index whole;
  Index rest;
  for (const Term& term : index.terms) {
    if (const auto scale = exact_div(term.scale, divisor)) {
      whole.terms.push_back({term.atom, *scale});
    } else {
      rest.terms.push_back(term);
    }
  }
  if (divisor.is_constant() && index.constant.is_constant()) {
    whole.constant = floor_div(index.constant, divisor);
  } else {
    // A reversed axis starts one short of a multiple.
    const auto before = exact_div(index.constant + 1, divisor);
    whole.constant = before ? *before - 1 : exact_div(index.constant, divisor).value_or(0);
  }
  rest.constant = index.constant - whole.constant * divisor;

  const bool natural = exprs_->is_natural(rest);
  if (natural && exprs_->is_below(rest, divisor) == Truth::yes) return {whole, rest};
  ask_to_split(rest, divisor);
  if (!natural) {
    whole = {};
    rest = index;
  }
  const ExprId quotient = exprs_->add({.kind = Expr::Kind::quotient, .index = rest, .size = divisor});
  const ExprId remainder = exprs_->add({.kind = Expr::Kind::remainder, .index = rest, .size = divisor});
  return {whole + Index::of(quotient), Index::of(remainder)};
}

// Runs of dimensions that hold as many elements on both sides do not mix, so each is flattened on its own.
Position IndexSpace::reshape(const Position& position, const Shape& from, const Shape& to) {
  Position result(to.size());
  for (std::size_t i = 0, j = 0; j < to.size();) {
    const auto [taken, given] = matching_prefixes(std::span(from).subspan(i), std::span(to).subspan(j));
    Index flat;
    for (const std::size_t end = i + taken; i < end; ++i) flat = from[i] == 1 ? flat : flat * from[i] + position[i];
    const std::size_t first = j;
    j += given;
    for (std::size_t k = j; k-- > first;) {
      if (to[k] == 1) continue;
      if (product(std::span(to).subspan(first, k - first)) == 1) {
        result[k] = flat;
      } else {
        std::tie(flat, result[k]) = divide(flat, to[k]);
      }
    }
  }
  return result;
}

std::optional<Size> IndexSpace::dense_extent(Index index, Size reach) const {
  if (index.constant != 0) return std::nullopt;
  while (!index.terms.empty()) {
    const auto next = std::ranges::find(index.terms, reach, &Term::scale);
    if (next == index.terms.end() || (*exprs_)[next->atom].kind != Expr::Kind::axis) return std::nullopt;
    reach = reach * exprs_->axes[(*exprs_)[next->atom].number].extent;
    index.terms.erase(next);
  }
  return reach;
}

bool IndexSpace::covers(const Position& position, const Shape& shape) const {
  AxisSet used = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::optional<Size> reach = dense_extent(position[i]);
    if (!reach || (exprs_->facts().less_equal(shape[i], *reach) != Truth::yes && !is_rounded_up(*reach, shape[i])))
      return false;
    if ((used & exprs_->axes_of(position[i])) != 0) return false;
    used |= exprs_->axes_of(position[i]);
  }
  return true;
}

}  // namespace fusible::kernel
