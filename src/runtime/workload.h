#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "graph/shapes.h"
#include "kernel/backend.h"
#include "runtime/regions.h"

// What timing a kernel takes.
namespace fusible::runtime {

/// Every symbol of the region that has no value gets the nearest to `usual` that its facts allow, but for those that
/// are only strides.
void choose_sizes(const Graph& region, std::int64_t usual, SizeValues& sizes);

/// Those that are given, and a large value for each of the region's other symbols. Its strides are those of dense
/// tensors.
SizeValues usual_sizes(const Graph& region, const SizeValues& given);
/// Those that are given, and for each other symbol of the graph's regions a small value that fits all its nodes.
SizeValues sizes_to_time(const Graph& graph, std::span<const DistinctRegion> regions, SizeValues given);

/// A tensor of a call, of which there is one in each set.
struct TimedTensor {
  DType dtype = DType::unknown;
  Extents shape;
  Extents strides;

  [[nodiscard]] std::int64_t bytes_of(std::int64_t count) const { return (count * bit_width(dtype) + 7) / 8; }

  /// Each element that is stored counts once.
  [[nodiscard]] std::int64_t moved_bytes() const {
    std::int64_t count = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) count *= shape[axis];
    return std::min(bytes_of(count), spanned_bytes());
  }

  [[nodiscard]] std::int64_t spanned_bytes() const {
    if (std::ranges::count(shape, 0) > 0) return 0;
    std::int64_t last = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
    return bytes_of(last + 1);
  }
};

/// Sets of random tensors for a region. A kernel walks them in turn, so that the cache never holds the next.
class Workload {
 public:
  Workload(const Graph& region, const SizeValues& sizes);

  /// They have no addresses.
  [[nodiscard]] std::vector<TensorView> inputs() const;
  /// Of the first `count` tensors.
  [[nodiscard]] std::int64_t moved_bytes(std::size_t count = SIZE_MAX) const;

  void allocate(const kernel::Device& device, std::int64_t sets);
  [[nodiscard]] const std::vector<std::vector<void*>>& sets() const { return sets_; }

 private:
  std::size_t input_count_;
  std::vector<TimedTensor> tensors_;  // inputs, then outputs
  std::vector<kernel::Device::Memory> memory_;
  std::vector<std::vector<void*>> sets_;
};

/// How many sets outgrow the device's cache. Throws `Error` if it has no room for one.
std::int64_t count_sets(const DeviceInfo& device, std::int64_t input_bytes, std::int64_t moved_bytes);

/// The median seconds of each. They take turns, so that a change of clock speed falls on all alike.
std::vector<double> time_together(const std::vector<std::function<double()>>& timers);

}  // namespace fusible::runtime
