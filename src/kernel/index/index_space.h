#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "kernel/index/expression.h"

namespace fusible::kernel {

/// An index for each dimension of a tensor.
using Position = std::vector<Index>;

/// The most coordinates of an axis that is written out case by case.
constexpr std::int64_t most_cases = 8;

/// Likewise of an axis that asks for it: a window, or the places of the greatest few.
constexpr std::int64_t most_unrolled = 16;

/// The dimension of a value for which axes were made.
struct Origin {
  ValueId value;
  std::size_t dimension = 0;
  auto operator<=>(const Origin&) const = default;
};

/// The extents of the axes, outermost first, of each dimension that has more than one.
using Factors = std::map<Origin, Shape>;

/// Makes axes, and does the arithmetic on them that is not linear. Where cutting an axis in two would have made
/// that arithmetic linear, it notes finer factors with which to start again.
class IndexSpace {
 public:
  IndexSpace(Expressions& exprs, Factors factors) : exprs_(&exprs), factors_(std::move(factors)) {}

  [[nodiscard]] const std::optional<Factors>& finer_factors() const { return finer_; }

  /// New axes that run over a dimension.
  Index add_axes(Origin origin, const Size& extent);
  /// The innermost run of `free` axes that has this extent, or else a little more.
  [[nodiscard]] std::optional<Index> reuse_axes(AxisSet free, const Size& extent) const;

  /// An index over the whole extent, from one that reaches a half, a third or a quarter of it: the first, or every
  /// other. A short axis that is written out reaches the rest.
  std::optional<Index> complete_axes(const Index& partial, AxisSet free, const Size& extent);
  /// Has the short axes of an index that picks among cases written out.
  void unroll(const Index& which, std::int64_t most = most_cases);
  /// The axis that the index is, which is then kept whole. Of the remainder of an axis it asks for finer factors, even
  /// if those overshoot the axis's end.
  std::optional<std::size_t> claim_axis(const Index& index);

  /// Quotient and remainder.
  std::pair<Index, Index> divide(const Index& index, const Size& divisor);
  /// The position in `to` of the element that has this one in `from`, in row-major order.
  Position reshape(const Position& position, const Shape& from, const Shape& to);
  /// Whether the axes of the position reach each element of the shape exactly once.
  [[nodiscard]] bool covers(const Position& position, const Shape& shape) const;

 private:
  struct Place {
    Origin origin;
    Shape factors;
    std::size_t factor = 0;
  };
  void ask_to_split(const Index& index, const Size& divisor);
  /// Where an index ends, if it runs evenly from 0 in steps of `reach`.
  [[nodiscard]] std::optional<Size> dense_extent(Index index, Size reach = 1) const;

  Expressions* exprs_;
  Factors factors_;
  std::optional<Factors> finer_;
  AxisSet whole_ = 0;
  std::vector<Place> places_;                                   // of each axis; empty for one that completes others
  std::map<std::pair<std::int64_t, bool>, std::size_t> cases_;  // those axes, by extent and whether they are innermost
};

}  // namespace fusible::kernel
