#include "kernel/cores/rivals.h"

#include <algorithm>

#include <fmt/format.h>

#include "kernel/cores/tiles.h"

namespace fusible::kernel {
namespace {

// A matrix with more elements than this is no longer in the nearest caches when the next row needs it.
constexpr double most_small_elements = 1 << 16;

bool is_large(const Graph& graph, const Node& node) {
  if (node.primitive != Primitive::matmul) return false;
  const TensorType& a = graph.type(node.inputs[0]);
  const TensorType& b = graph.type(node.inputs[1]);
  if (a.rank() == 1 || b.rank() == 1 || a.dim(-2) == 1 || b.dim(-1) == 1) return false;
  return typical(b.dim(-2) * b.dim(-1)) > most_small_elements;
}

}  // namespace

bool has_large_product(const Graph& graph, const Node& region) {
  return std::ranges::any_of(region.region->nodes, [&](const Node& node) { return is_large(graph, node); });
}

std::optional<std::string> why_slower(const Graph& region, const Machine&, bool) {
  for (NodeId id : region.nodes()) if (region[id].primitive == Primitive::matmul) return "to do";
  return {};
}

}  // namespace fusible::kernel
