#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "fusible/kernels.h"
#include "graph/builder.h"
#include "graph/fit_sizes.h"
#include "runtime/regions.h"
#include "runtime/targets.h"
#include "runtime/workload.h"

namespace fusible {
namespace {

using runtime::Workload;

constexpr std::int64_t default_size = 64;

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
  Workload timed(region.graph, sizes);
  const Kernel::Call call = kernel.bind(timed.inputs(), sizes);
  KernelTiming timing{.name = region.name, .uses = region.nodes.size(), .bytes = timed.moved_bytes()};
  if (timing.bytes == 0) return timing;

  const Graph copy_graph = negation(timing.bytes);
  Workload copy(copy_graph, {});
  const Kernel::Call copy_call = Kernel(copy_graph, {.target = options.target}).bind(copy.inputs());
  const std::int64_t sets =
      runtime::count_sets(device.info(), timed.moved_bytes(region.graph.inputs().size()), timing.bytes);
  timed.allocate(device, sets);
  copy.allocate(device, sets);
  const kernel::Device::Memory scratch = device.allocate(call.scratch_bytes());
  const auto launching = [&](const Kernel::Call& launched, const Workload& on) {
    return device.timer([&](void* stream) {
      for (const auto& set : on.sets()) launched.launch(set, scratch.get(), {.stream = stream});
    });
  };
  const auto copy_by_driver = [&](void* stream) {
    for (const auto& set : copy.sets())
      device.copy(set[1], set[0], static_cast<std::size_t>(copy.moved_bytes(1)), stream);
  };
  const std::vector<double> seconds =
      runtime::time_together({launching(call, timed), launching(copy_call, copy), device.timer(copy_by_driver)});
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
  SizeValues fitted = benchmark.sizes;
  runtime::choose_sizes(graph, default_size, fitted);
  fit_sizes(graph, benchmark.sizes, fitted);
  // Only the sizes that regions use are reported, at the values that fit the whole graph.
  for (const runtime::DistinctRegion& region : regions)
    runtime::choose_sizes(region.graph, default_size, benchmark.sizes);
  for (auto& [symbol, size] : benchmark.sizes) size = fitted.try_emplace(symbol, size).first->second;
  const std::vector<Kernel> kernels = runtime::compile_kernels(regions, options);
  for (std::size_t index = 0; index < regions.size(); ++index) {
    benchmark.kernels.push_back(time_kernel(kernels[index], regions[index], benchmark.sizes, options));
    if (options.progress) options.progress(index + 1, regions.size(), "timing " + regions[index].name);
  }
  return benchmark;
}

}  // namespace fusible
