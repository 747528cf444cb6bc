#include "graph/compared.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <vector>

#include "graph/primitives.h"

namespace fusible {
namespace {

constexpr std::size_t most_picks = 64;  // or a long chain of comparisons would take quadratic time

bool only_picks(Primitive primitive) {
  using enum Primitive;
  constexpr std::array picking{cast, select, min, max, abs, neg, reduce_max, reduce_min, take_along};
  return info(primitive).family == Family::view || std::ranges::count(picking, primitive) > 0;
}

struct Origins {
  std::set<ValueId> values;  // the results of arithmetic from which a value's elements are picked
  bool moves = false;        // whether some come from other positions
};

Origins origins_of(const Graph& graph, ValueId value) {
  Origins origins;
  std::vector met{value};
  for (std::size_t index = 0; index < std::min(met.size(), most_picks); ++index) {
    const Node* node = graph.producer(met[index]);
    if (node == nullptr || node->inputs.empty() || !is_float(graph.type(met[index]).dtype)) continue;
    if (!only_picks(node->primitive)) {
      origins.values.insert(met[index]);
      continue;
    }
    origins.moves |= info(node->primitive).family != Family::pointwise;
    for (const ValueId input : node->inputs) {
      if (std::ranges::count(met, input) == 0) met.push_back(input);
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
    const Origins left = origins_of(graph, node.inputs[0]);
    const Origins right = origins_of(graph, node.inputs[1]);
    if (left.moves || right.moves)
      std::ranges::set_intersection(left.values, right.values, std::inserter(values, values.end()));
  }
  return values;
}

}  // namespace fusible
