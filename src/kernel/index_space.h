#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "kernel/expression.h"

namespace fusible::kernel {

/// An index for each dimension of a tensor.
using Position = std::vector<Index>;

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
  [[nodiscard]] std::optional<Size> dense_extent(Index index) const;

  Expressions* exprs_;
  Factors factors_;
  std::optional<Factors> finer_;
  std::vector<Place> places_;  // of each axis
};

}  // namespace fusible::kernel
