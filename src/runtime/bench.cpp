#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "fusible/kernels.h"
#include "graph/builder.h"
#include "graph/shapes.h"
#include "runtime/regions.h"
#include "runtime/targets.h"
#include "support/stopwatch.h"

namespace fusible {
namespace {

constexpr std::int64_t default_size = 64;
constexpr std::int64_t least_walk_bytes = std::int64_t{128} << 20U;
constexpr std::int64_t most_walk_bytes = std::int64_t{512} << 20U;
constexpr std::int64_t most_sets = 1024;
constexpr std::int64_t set_alignment = 256;
constexpr std::size_t least_rounds = 5;
constexpr std::size_t most_rounds = 15;
constexpr double patience_seconds = 1;

/// Every symbol of the region gets a value that its facts allow, but for those that are only strides.
void choose_sizes(const Graph& region, SizeValues& sizes) {
  const auto choose = [&](const Size& size) {
    for (const std::string& symbol : size.symbols()) {
      const auto found = region.facts.symbols().find(symbol);
      const auto [range, divisor] = found != region.facts.symbols().end() ? found->second : SymbolFacts{};
      std::int64_t value = (std::max(default_size, range.least.value_or(0)) + divisor - 1) / divisor * divisor;
      if (range.most) value = std::min(value, *range.most / divisor * divisor);
      sizes.try_emplace(symbol, value);
    }
  };
  for (ValueId value{0}; value.index < region.value_slots(); ++value.index) {
    if (region.is_live(value)) std::ranges::for_each(region.type(value).dims(), choose);
  }
  for (const NodeId node : region.nodes()) {
    for (const auto& [name, datum] : region[node].attributes) {
      if (const Size* size = datum.get_if<Size>()) choose(*size);
      if (name == "values") std::ranges::for_each(datum.sizes(), choose);
    }
  }
}

/// A tensor of a call, of which there is one in each set.
struct Operand {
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

  [[nodiscard]] std::int64_t pitch() const { return (spanned_bytes() / set_alignment + 1) * set_alignment; }
};

/// A stride that is a symbol with no value is that of a dense tensor.
Operand input_operand(const TensorType& type, const SizeValues& sizes) {
  Operand operand{.dtype = type.dtype, .shape = extents_of(type.dims(), sizes)};
  operand.strides = dense_strides(operand.shape);
  for (std::size_t axis = 0; axis < type.strides.size(); ++axis) {
    const auto is_known = [&](const std::string& symbol) { return sizes.contains(symbol); };
    if (std::ranges::all_of(type.strides[axis].symbols(), is_known))
      operand.strides[axis] = type.strides[axis].evaluate(sizes);
  }
  return operand;
}

/// Integers are 0 or 1, since they may be indices.
Tensor random_tile(DType dtype) {
  constexpr std::int64_t count = 65'521 * 2;  // twice a prime, so that rows differ
  std::mt19937 engine(static_cast<unsigned>(dtype));
  std::normal_distribution<double> normal;
  Tensor tile(dtype, {count});
  for (std::int64_t index = 0; index < count; ++index) {
    const double value = normal(engine);
    tile.set(index, is_float(dtype) ? value : static_cast<double>(value > 0));
  }
  return tile;
}

/// A kernel with its sets of tensors, which it walks in turn so that the cache never holds the next.
class Workload {
 public:
  Workload(const Kernel& kernel, const Graph& region, const SizeValues& sizes) {
    std::vector<TensorView> views;
    operands_.reserve(region.inputs().size() + region.outputs().size());
    for (const GraphInput& input : region.inputs()) {
      const Operand& operand = operands_.emplace_back(input_operand(region.type(input.value), sizes));
      views.push_back({.dtype = operand.dtype, .shape = operand.shape, .strides = operand.strides});
    }
    call_ = kernel.bind(views, sizes);
    for (const auto& [dtype, shape] : call_.outputs()) operands_.push_back({dtype, shape, dense_strides(shape)});
  }

  /// Of the first `count` operands.
  [[nodiscard]] std::int64_t moved_bytes(std::size_t count = SIZE_MAX) const {
    std::int64_t bytes = 0;
    for (const Operand& operand : std::span(operands_).first(std::min(count, operands_.size())))
      bytes += operand.moved_bytes();
    return bytes;
  }

  void allocate(const kernel::Device& device, std::int64_t sets) {
    sets_.resize(static_cast<std::size_t>(sets));
    for (const Operand& operand : operands_) {
      const auto bytes = static_cast<std::size_t>(operand.pitch() * sets);
      auto* start = static_cast<std::byte*>(memory_.emplace_back(device.allocate(bytes)).get());
      const Tensor tile = random_tile(operand.dtype);
      std::size_t filled = std::min(bytes, tile.bytes().size());
      device.upload(start, tile.bytes().first(filled));
      for (; filled < bytes; filled *= 2) device.copy(start + filled, start, std::min(filled, bytes - filled), nullptr);
      for (std::int64_t set = 0; set < sets; ++set)
        sets_[static_cast<std::size_t>(set)].push_back(start + set * operand.pitch());
    }
    memory_.push_back(device.allocate(call_.scratch_bytes()));
  }

  [[nodiscard]] const std::vector<std::vector<void*>>& sets() const { return sets_; }

  void launch(void* stream) const {
    for (const std::vector<void*>& tensors : sets_) call_.launch(tensors, memory_.back().get(), {.stream = stream});
  }

 private:
  std::vector<Operand> operands_;  // inputs, then outputs
  Kernel::Call call_;
  std::vector<kernel::Device::Memory> memory_;  // scratch last
  std::vector<std::vector<void*>> sets_;
};

/// The median seconds of each. They take turns, so that a change of clock speed falls on all alike.
std::vector<double> time_together(const std::vector<std::function<double()>>& timers) {
  std::vector<std::vector<double>> samples(timers.size());
  const Stopwatch stopwatch;
  for (std::size_t round = 0; round < most_rounds && (round < least_rounds || stopwatch.seconds() < patience_seconds);
       ++round) {
    for (std::size_t index = 0; index < timers.size(); ++index) samples[index].push_back(timers[index]());
  }
  std::vector<double> medians;
  for (std::vector<double>& seconds : samples) {
    std::ranges::sort(seconds);
    medians.push_back(seconds[seconds.size() / 2]);
  }
  return medians;
}

std::int64_t count_sets(const DeviceInfo& device, std::int64_t input_bytes, std::int64_t moved_bytes) {
  const std::int64_t affordable = device.free_bytes / (3 * moved_bytes);  // the copy has as many again
  if (affordable == 0) {
    throw Error(fmt::format("timing a kernel that moves {} bytes needs {}, and the device has {} free", moved_bytes,
                            3 * moved_bytes, device.free_bytes));
  }
  const std::int64_t walk = std::clamp(2 * device.cache_bytes, least_walk_bytes, most_walk_bytes);
  return std::min(std::clamp<std::int64_t>(walk / std::max<std::int64_t>(input_bytes, 1), 4, most_sets), affordable);
}

/// The simplest kernel that reads and writes that many bytes in all.
Graph negation(std::int64_t moved_bytes) {
  Graph graph;
  graph.name = "copy";
  const std::int64_t count = std::max<std::int64_t>(moved_bytes / 128, 1) * 16;
  const ValueId input = graph.add_input("x", {.dtype = DType::f32, .shape = Shape{count}});
  graph.add_output("y", Builder(graph).add(Primitive::neg, {input}));
  return graph;
}

/// The copy is the faster of the driver's and a generated one, so that it flatters neither.
KernelTiming time_kernel(const Kernel& kernel, const runtime::DistinctRegion& region, const SizeValues& sizes,
                         const KernelOptions& options) {
  const kernel::Device& device = runtime::find_backend(options).device(0);
  Workload timed(kernel, region.graph, sizes);
  KernelTiming timing{.name = region.name, .uses = region.nodes.size(), .bytes = timed.moved_bytes()};
  if (timing.bytes == 0) return timing;

  const Graph copy_graph = negation(timing.bytes);
  Workload copy(Kernel(copy_graph, {.target = options.target}), copy_graph, {});
  const std::int64_t sets = count_sets(device.info(), timed.moved_bytes(region.graph.inputs().size()), timing.bytes);
  timed.allocate(device, sets);
  copy.allocate(device, sets);
  const auto copy_by_driver = [&](void* stream) {
    for (const auto& set : copy.sets())
      device.copy(set[1], set[0], static_cast<std::size_t>(copy.moved_bytes(1)), stream);
  };
  const std::vector<double> seconds =
      time_together({device.timer([&](void* stream) { timed.launch(stream); }),
                     device.timer([&](void* stream) { copy.launch(stream); }), device.timer(copy_by_driver)});
  timing.microseconds = 1e6 * seconds[0] / static_cast<double>(sets);
  timing.copy_microseconds = 1e6 * std::min(seconds[1], seconds[2]) / static_cast<double>(sets);
  return timing;
}

}  // namespace

Benchmark bench_kernels(const Graph& graph, const KernelOptions& options, const SizeValues& sizes) {
  if (options.simulate) throw Error("the simulator's speed says nothing of a GPU's, so it cannot be timed");
  Benchmark benchmark{.device = runtime::find_backend(options).device(0).info(), .sizes = sizes};
  for (const auto& [symbol, facts] : graph.facts.symbols()) {
    if (facts.range.most && facts.range.least == facts.range.most)
      benchmark.sizes.try_emplace(symbol, *facts.range.most);
  }
  const std::vector<runtime::DistinctRegion> regions = runtime::distinct_regions(graph);
  for (const runtime::DistinctRegion& region : regions) choose_sizes(region.graph, benchmark.sizes);
  const std::vector<Kernel> kernels = runtime::compile_kernels(regions, options);
  for (std::size_t index = 0; index < regions.size(); ++index) {
    benchmark.kernels.push_back(time_kernel(kernels[index], regions[index], benchmark.sizes, options));
  }
  return benchmark;
}

}  // namespace fusible
