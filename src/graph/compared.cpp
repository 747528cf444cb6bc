#include "graph/compared.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <vector>

#include "graph/primitives.h"

namespace fusible {
namespace {

bool only_picks(Primitive primitive) {
  using enum Primitive;
  constexpr std::array picking{cast, select, min, max, abs, neg, reduce_max, reduce_min, take_along};
  return info(primitive).family == Family::view || std::ranges::count(picking, primitive) > 0;
}

/// The results of arithmetic from which the value's elements are picked.
std::set<ValueId> origins_of(const Graph& graph, ValueId value) {
  std::set<ValueId> seen;
  std::set<ValueId> origins;
  for (std::vector pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    const Node* node = graph.producer(next);
    if (node == nullptr || node->inputs.empty() || !is_float(graph.type(next).dtype) || !seen.insert(next).second)
      continue;
    if (only_picks(node->primitive)) {
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    } else {
      origins.insert(next);
    }
  }
  return origins;
}

}  // namespace

std::set<ValueId> compared_with_themselves(const Graph& graph) {
  std::set<ValueId> values;
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (!is_comparison(node.primitive) || node.inputs[0] == node.inputs[1]) continue;
    const std::set<ValueId> right = origins_of(graph, node.inputs[1]);
    if (right.empty()) continue;
    std::ranges::set_intersection(origins_of(graph, node.inputs[0]), right, std::inserter(values, values.end()));
  }
  return values;
}

}  // namespace fusible
