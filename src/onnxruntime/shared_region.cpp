#include "onnxruntime/shared_region.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "kernel/generate.h"
#include "runtime/signature.h"
#include "runtime/stored_kernel.h"
#include "support/text.h"

namespace fusible::ort {
namespace {

// A decoder has new shapes at each step.
constexpr std::size_t most_remembered_calls = 1024;

Graph read_region(const std::string& text) {
  Graph region = runtime::read_printed_graph(text, "<region>");
  for (const NodeId id : region.nodes()) {
    if (const auto reason = kernel::why_impossible(region, region[id])) throw Error(*reason);
  }
  return region;
}

/// The runtime's own `Reshape` would refuse these sizes, and a kernel would read past the end of its input.
void check_reshapes(const Graph& region, const SizeValues& sizes) {
  for (const NodeId id : region.nodes()) {
    if (region[id].primitive != Primitive::reshape) continue;
    const std::int64_t before = region.type(region[id].inputs[0]).count().evaluate(sizes);
    const TensorType& after = region.type(region[id].outputs[0]);
    if (before != after.count().evaluate(sizes)) {
      throw Error(fmt::format("{} elements cannot be reshaped to {}", before, printable(to_string(after))));
    }
  }
}

}  // namespace

std::shared_ptr<SharedRegion> SharedRegion::of(const Description& description) {
  static std::mutex mutex;
  static std::map<Description, std::weak_ptr<SharedRegion>> living;
  const std::scoped_lock lock(mutex);
  std::erase_if(living, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<SharedRegion>& known = living[description];
  std::shared_ptr<SharedRegion> region = known.lock();
  if (!region) known = region = std::make_shared<SharedRegion>(description);
  return region;
}

SharedRegion::SharedRegion(const Description& description)
    : graph_(with_signature(read_region(description.text), description.signature)),
      broadcasts_(graph_),
      options_{.exact = description.is_exact} {
  kernel_for(broadcasts_.usual());
}

const Kernel& SharedRegion::kernel_for(const Substitution& substitution) {
  for (const auto& [made_for, kernel] : kernels_) {
    if (made_for == substitution) return kernel;
  }
  return kernels_.emplace_back(substitution, Kernel(substituted(graph_, substitution), options_)).second;
}

Kernel::Call SharedRegion::bind(const Shapes& shapes) {
  {
    const std::scoped_lock lock(recalling_);
    if (const auto known = calls_.find(shapes); known != calls_.end()) return known->second;
  }
  std::vector<TensorView> inputs;
  for (const auto& shape : shapes) {
    inputs.push_back({.dtype = graph_.type(graph_.inputs()[inputs.size()].value).dtype, .shape = shape});
  }
  SizeValues sizes;
  runtime::bind_shapes(graph_, inputs, sizes);
  const Substitution substitution = broadcasts_.settle(sizes);
  check_reshapes(graph_, sizes);

  const std::scoped_lock compiling(compiling_);
  Kernel::Call call = kernel_for(substitution).bind(inputs, sizes);
  const std::scoped_lock lock(recalling_);
  if (calls_.size() == most_remembered_calls) calls_.clear();
  calls_.emplace(shapes, call);
  return call;
}

}  // namespace fusible::ort
