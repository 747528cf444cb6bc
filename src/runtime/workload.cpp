#include "runtime/workload.h"

#include <random>
#include <span>

#include <fmt/format.h>

#include "graph/fit_sizes.h"
#include "kernel/index/expression.h"
#include "runtime/signature.h"
#include "support/stopwatch.h"

namespace fusible::runtime {
namespace {

constexpr std::int64_t default_size = 64;
constexpr std::int64_t least_walk_bytes = std::int64_t{128} << 20U;
constexpr std::int64_t most_walk_bytes = std::int64_t{512} << 20U;
constexpr std::int64_t most_sets = 1024;
constexpr std::int64_t set_alignment = 256;
constexpr std::size_t least_rounds = 5;
constexpr std::size_t most_rounds = 15;
constexpr double patience_seconds = 1;

/// A stride that is a symbol with no value is that of a dense tensor.
TimedTensor input_tensor(const TensorType& type, const SizeValues& sizes) {
  TimedTensor tensor{.dtype = type.dtype, .shape = extents_of(type.dims(), sizes)};
  tensor.strides = dense_strides(tensor.shape);
  for (std::size_t axis = 0; axis < type.strides.size(); ++axis) {
    const auto is_known = [&](const std::string& symbol) { return sizes.contains(symbol); };
    if (std::ranges::all_of(type.strides[axis].symbols(), is_known))
      tensor.strides[axis] = type.strides[axis].evaluate(sizes);
  }
  return tensor;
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

}  // namespace

void choose_sizes(const Graph& region, std::int64_t usual, SizeValues& sizes) {
  const auto choose = [&](const Size& size) {
    for (const std::string& symbol : size.symbols()) {
      const auto found = region.facts.symbols().find(symbol);
      const auto [range, divisor] = found != region.facts.symbols().end() ? found->second : SymbolFacts{};
      std::int64_t value = (std::max(usual, range.least.value_or(0)) + divisor - 1) / divisor * divisor;
      if (range.most) value = std::min(value, *range.most / divisor * divisor);
      sizes.try_emplace(symbol, value);
    }
  };
  for (ValueId value{0}; value.index < region.value_slots(); ++value.index) {
    if (region.is_live(value) && region.type(value).shape) std::ranges::for_each(region.type(value).dims(), choose);
  }
  for (const NodeId node : region.nodes()) {
    for (const auto& [name, datum] : region[node].attributes) {
      if (const Size* size = datum.get_if<Size>()) choose(*size);
      if (name == "values") std::ranges::for_each(datum.sizes(), choose);
    }
  }
}

SizeValues usual_sizes(const Graph& region, const SizeValues& given) {
  SizeValues sizes = given;
  choose_sizes(region, static_cast<std::int64_t>(kernel::typical(Size::symbol("any"))), sizes);
  if (sizes != given) fit_sizes(region, given, sizes);
  bind_strides(region, Workload(region, sizes).inputs(), sizes);
  return sizes;
}

SizeValues sizes_to_time(const Graph& graph, std::span<const DistinctRegion> regions, SizeValues given) {
  for (const auto& [symbol, facts] : graph.facts.symbols()) {
    if (facts.range.most && facts.range.least == facts.range.most) given.try_emplace(symbol, *facts.range.most);
  }
  SizeValues fitted = given;
  choose_sizes(graph, default_size, fitted);
  fit_sizes(graph, given, fitted);
  // Only the sizes that regions use are reported, at the values that fit the whole graph.
  for (const DistinctRegion& region : regions) choose_sizes(region.graph, default_size, given);
  for (auto& [symbol, size] : given) size = fitted.try_emplace(symbol, size).first->second;
  return given;
}

Workload::Workload(const Graph& region, const SizeValues& sizes) : input_count_(region.inputs().size()) {
  for (const GraphInput& input : region.inputs()) tensors_.push_back(input_tensor(region.type(input.value), sizes));
  for (const GraphOutput& output : region.outputs()) {
    const Extents shape = extents_of(region.type(output.value).dims(), sizes);
    tensors_.push_back({region.type(output.value).dtype, shape, dense_strides(shape)});
  }
}

std::vector<TensorView> Workload::inputs() const {
  std::vector<TensorView> views;
  for (const TimedTensor& input : std::span(tensors_).first(input_count_)) {
    views.push_back({.dtype = input.dtype, .shape = input.shape, .strides = input.strides});
  }
  return views;
}

std::int64_t Workload::moved_bytes(std::size_t count) const {
  std::int64_t bytes = 0;
  for (const TimedTensor& tensor : std::span(tensors_).first(std::min(count, tensors_.size())))
    bytes += tensor.moved_bytes();
  return bytes;
}

void Workload::allocate(const kernel::Device& device, std::int64_t sets) {
  sets_.resize(static_cast<std::size_t>(sets));
  for (const TimedTensor& tensor : tensors_) {
    const std::int64_t pitch = (tensor.spanned_bytes() / set_alignment + 1) * set_alignment;
    const auto bytes = static_cast<std::size_t>(pitch * sets);
    auto* start = static_cast<std::byte*>(memory_.emplace_back(device.allocate(bytes)).get());
    const Tensor tile = random_tile(tensor.dtype);
    std::size_t filled = std::min(bytes, tile.bytes().size());
    device.upload(start, tile.bytes().first(filled));
    for (; filled < bytes; filled *= 2) device.copy(start + filled, start, std::min(filled, bytes - filled), nullptr);
    for (std::int64_t set = 0; set < sets; ++set) sets_[static_cast<std::size_t>(set)].push_back(start + set * pitch);
  }
}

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

}  // namespace fusible::runtime
