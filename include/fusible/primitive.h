#pragma once

#include <cstdint>
#include <string_view>

namespace fusible {

/// What a node does. The comments give operands, then attributes as the normal form holds them.
/// Axes are negative, counted from the last. Pointwise operands share a type and broadcast as in NumPy.
// clang-format off
enum class Primitive : std::uint8_t {
  // Pointwise. On integers `div` truncates, and `rem` always has the sign of the dividend.
  add, sub, mul, div, rem, pow, min, max,  // `min` and `max` keep NaN
  equal, not_equal, less, less_equal, greater, greater_equal,
  logical_and, logical_or, logical_xor, logical_not,  // bitwise on integers
  shift_left, shift_right,  // a count that is negative or not below the width shifts every bit out
  atan2,                    // the angle of the point (b, a)
  neg, abs, exp, exp2, expm1, log, log2, log1p, sqrt, sin, cos, tanh, erf, sigmoid, floor, ceil, round, isnan,
  select,   // condition, then, otherwise
  cast,     // x; to, saturate (held only for a cast to an 8-bit or 4-bit float)
  bitcast,  // x; to (of the same width)

  // Reductions: x; axis (an integer, or a sorted list of several), keep.
  sum, mean, reduce_max, reduce_min, prod,

  // Views.
  reshape,    // x; shape
  transpose,  // x; perm (from 0, as in NumPy)
  slice,      // x; axis, start, stop, step. In range: with a negative step, `stop` may be -1
  concat,     // parts...; axis
  broadcast,  // x; shape
  pad,        // x; axis, before, after, value
  gather,     // x, indices; axis. A negative index counts from the end
  unfold,     // x; axis, size, step, dilation: the axis counts windows, and a new last one runs through each

  // Values with no operands.
  full,    // shape, value (a float, a size or a boolean), dtype, narrowest (the least precise type it was cast to)
  sizes,   // shape, values, dtype: a small integer or boolean tensor whose elements are sizes
  weight,  // a stored tensor: `Node::weight`
  iota,    // length, dtype: 0, 1, 2...

  take_along,     // x, indices; axis: one index for each element of the result
  put_along,      // x, indices, updates; axis, combine: x with what `take_along` would read replaced, or joined
  scatter,        // x, indices, updates; axis: x with what `gather` would read replaced
  slice_scatter,  // x, updates; axis, start, stop, step: x with what `slice` would read replaced
  argsort,        // x; axis, descending, count: the first indices of a stable sort, in which NaN is greatest

  // Scans, up to and including each element: x; axis.
  cumsum, cumprod, cummax, logcumsumexp,

  matmul,         // a, b, offsets (optional): NumPy's product, or b[i] for the rows from offsets[i]
  all_reduce,     // x; group
  reduce_scatter, // x; axis, group, world_size
  all_gather,     // x; axis, group, world_size

  opaque,  // a foreign operator: `Node::op`
  region,  // nodes that run as one kernel: `Node::region`
};
// clang-format on

/// The name in `.fuse` text.
std::string_view to_string(Primitive primitive);

}  // namespace fusible
