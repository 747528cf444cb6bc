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
  std::set<ValueId> values;    // the results of arithmetic from which a value's elements are picked
  std::vector<ValueId> picks;  // the values on the way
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
    origins.picks.push_back(met[index]);
    for (const ValueId input : node->inputs) {
      if (std::ranges::count(met, input) == 0) met.push_back(input);
    }
  }
  return origins;
}

// The origins that both operands have.
Origins shared_origins(const Graph& graph, const Node& node) {
  const Origins left = origins_of(graph, node.inputs[0]);
  const Origins right = origins_of(graph, node.inputs[1]);
  Origins shared{.picks = left.picks};
  std::ranges::copy(right.picks, std::back_inserter(shared.picks));
  std::ranges::set_intersection(left.values, right.values, std::inserter(shared.values, shared.values.end()));
  return shared;
}

Family family_of(const Graph& graph, ValueId computed) { return info(graph.producer(computed)->primitive).family; }

}  // namespace

std::set<ValueId> compared_with_themselves(const Graph& graph) {
  std::set<ValueId> values;
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (!is_comparison(node.primitive) || node.inputs[0] == node.inputs[1]) continue;
    Origins shared = shared_origins(graph, node);
    const auto moves = [&](ValueId pick) { return family_of(graph, pick) != Family::pointwise; };
    if (std::ranges::any_of(shared.picks, moves)) values.merge(shared.values);
  }
  return values;
}

std::vector<Shift> shifts_by_own_extremes(const Graph& graph) {
  std::vector<Shift> shifts;
  std::vector<bool> holds_extreme(graph.value_slots());  // most sums have none, and need no search
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    const bool reads_extreme =
        std::ranges::any_of(node.inputs, [&](ValueId input) { return input && holds_extreme[input.index]; });
    if (only_picks(node.primitive)) {
      holds_extreme[node.outputs[0].index] = reads_extreme || info(node.primitive).family == Family::reduction;
    } else if (reads_extreme && (node.primitive == Primitive::add || node.primitive == Primitive::sub)) {
      const Origins shared = shared_origins(graph, node);
      for (const ValueId value : shared.values) shifts.push_back({value, node.outputs[0], shared.picks});
    }
  }
  return shifts;
}

}  // namespace fusible
