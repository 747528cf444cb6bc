#include "graph/shapes.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "fusible/diagnostic.h"

namespace fusible {

std::size_t axis_index(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) throw Error(fmt::format("a tensor of rank {} has no axis {}", rank, axis));
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

std::string shape_text(std::span<const Size> shape) {
  std::string text;
  for (const Size& size : shape) text += (text.empty() ? "" : ", ") + to_string(size);
  return "[" + text + "]";
}

Extents extents_of(std::span<const Size> shape, const SizeValues& values) {
  Extents extents;
  extents.reserve(shape.size());
  for (const Size& size : shape) extents.push_back(size.evaluate(values));
  return extents;
}

std::optional<Extents> constant_extents(std::span<const Size> shape) {
  if (!std::ranges::all_of(shape, &Size::is_constant)) return std::nullopt;
  return extents_of(shape, {});
}

Shape shape_of(std::span<const std::int64_t> extents) { return {extents.begin(), extents.end()}; }

Extents dense_strides(std::span<const std::int64_t> extents) {
  Extents strides(extents.size(), 1);
  for (std::size_t axis = extents.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * extents[axis - 1];
  return strides;
}

Extents broadcast_strides(std::span<const std::int64_t> from, std::span<const std::int64_t> to) {
  const Extents dense = dense_strides(from);
  Extents strides(to.size(), 0);
  for (std::size_t back = 1; back <= from.size(); ++back) {
    const std::int64_t extent = from[from.size() - back];
    if (back > to.size() || (extent != 1 && extent != to[to.size() - back])) {
      throw Error(fmt::format("{} does not broadcast to {}", shape_text(shape_of(from)), shape_text(shape_of(to))));
    }
    if (extent != 1) strides[to.size() - back] = dense[from.size() - back];
  }
  return strides;
}

Extents strided_offsets(std::span<const std::int64_t> extents, std::span<const std::int64_t> strides,
                        std::int64_t start) {
  if (std::ranges::count(extents, 0) > 0) return {};
  Extents offsets{start};
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    Extents longer;
    longer.reserve(offsets.size() * static_cast<std::size_t>(extents[axis]));
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < extents[axis]; ++i) longer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

}  // namespace fusible
