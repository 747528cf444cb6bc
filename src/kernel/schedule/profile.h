#pragma once

#include <cmath>
#include <map>
#include <span>
#include <vector>

#include "kernel/index/assumptions.h"
#include "kernel/schedule/access.h"

namespace fusible::kernel {

/// A number for each axis of a nest.
using PerAxis = std::vector<double>;

struct AccessProfile : Access {
  PerAxis strides;                 // in elements, as far as they can be told
  std::vector<int> divisors;       // powers of two that divide those
  int divisor = 1;                 // and the offset of the first element
  bool is_major = false;           // it runs over all the axes that any access does
  double buffer_bytes = INFINITY;  // where that is known
  double share = 1;                // of its places at which it is made
  int passes = 1;                  // how many loops read it, if the reduction axes loop
};

/// What choosing a schedule needs to know of a loop nest.
struct Profile {
  const LoopNest* nest = nullptr;
  AxisSet reduction_axes = 0;
  AxisSet crossing_axes = 0;       // those of a chunk's column sums, if the nest also reduces its rows
  AxisSet row_axes = 0;            // of a product: those along which each element of its matrix is used again
  std::vector<std::size_t> order;  // the axes of extent other than 1, innermost in memory first
  std::vector<AccessProfile> accesses;
  std::vector<ExprId> reductions;  // and scans
  int passes = 1;                  // the reductions that wait for one another, and then the stores

  std::vector<int> divisors;  // a power of two that divides each extent
  /// The extents. Those that the guard leaves free are taken to be large, and in `few` to be small.
  PerAxis many;
  PerAxis few;
  PerAxis safe;  // how much of each a block may count on, without idling on a large tensor

  std::map<AxisSet, double> instructions;  // of the expressions that depend on just these axes
  std::map<AxisSet, double> held;          // how many of those are needed again after a reduction

  [[nodiscard]] const Expressions& exprs() const { return nest->exprs; }
  /// The first of `order` that is not unrolled, or none.
  [[nodiscard]] AxisSet innermost_axis() const;
  /// Of the elements that are accessed along the axis.
  [[nodiscard]] int narrowest_bytes(std::size_t axis) const;
};

/// Bounds the symbolic extents that a good schedule depends on, which goes into the variant's guard. The outermost
/// parallel axis is one only in a transpose, so one variant serves every count of rows. The profile refers to the nest.
Profile profile_of(LoopNest& nest, std::span<const Buffer> buffers, const Machine& machine, Assumptions& assumptions);

/// About how many one element of the expression takes, besides those of its operands.
double instructions_of(const Expressions& exprs, const Expr& expr);

/// The profile with the extents of one launch.
Profile at_sizes(Profile profile, std::span<const Buffer> buffers, const SizeValues& sizes);

}  // namespace fusible::kernel
