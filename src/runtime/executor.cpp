#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "eval/evaluate.h"
#include "fusible/kernels.h"
#include "runtime/regions.h"
#include "runtime/targets.h"

namespace fusible {

struct Executor::State {
  Graph graph;
  std::size_t kernel_count = 0;
  std::map<NodeId, Kernel> kernels;
};

Executor::Executor(Graph graph, const KernelOptions& options) {
  static_cast<void>(runtime::find_backend(options).device(0));
  const std::vector<runtime::DistinctRegion> regions = runtime::distinct_regions(graph);
  const std::vector<Kernel> kernels = runtime::compile_kernels(regions, options);
  State state{.graph = std::move(graph), .kernel_count = kernels.size()};
  for (std::size_t index = 0; index < regions.size(); ++index) {
    for (const NodeId node : regions[index].nodes) state.kernels.emplace(node, kernels[index]);
  }
  state_ = std::make_shared<const State>(std::move(state));
}

std::size_t Executor::kernel_count() const { return state_->kernel_count; }

std::vector<Tensor> Executor::run(std::span<const Tensor> inputs, const SizeValues& sizes) const {
  return evaluate(state_->graph, inputs, {.sizes = sizes, .run_region = std::bind_front(&Executor::run_region, this)});
}

std::vector<Tensor> Executor::run_region(NodeId region, std::span<const Tensor> inputs, const SizeValues& sizes) const {
  const auto found = state_->kernels.find(region);
  if (found == state_->kernels.end()) throw Error("the node is no region of the executor's graph");
  return found->second.run(inputs, sizes);
}

}  // namespace fusible
