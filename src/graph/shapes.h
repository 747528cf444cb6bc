#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusible/size.h"

// Small helpers on axes and shapes, symbolic and plain.
namespace fusible {

using Extents = std::vector<std::int64_t>;

/// The position of an axis that is counted from either end. Throws `Error` if there is no such axis.
std::size_t axis_index(std::int64_t axis, std::size_t rank);

/// "[t, 64]"
std::string shape_text(std::span<const Size> shape);

Extents extents_of(std::span<const Size> shape, const SizeValues& values);
std::optional<Extents> constant_extents(std::span<const Size> shape);
Shape shape_of(std::span<const std::int64_t> extents);

/// Row-major strides.
Extents dense_strides(std::span<const std::int64_t> extents);
/// The strides with which a dense tensor is read as one of the shape `to`. Throws `Error` if it does not broadcast.
Extents broadcast_strides(std::span<const std::int64_t> from, std::span<const std::int64_t> to);
/// `start` plus index times stride, for each index of `extents` in row-major order.
Extents strided_offsets(std::span<const std::int64_t> extents, std::span<const std::int64_t> strides,
                        std::int64_t start = 0);

}  // namespace fusible
