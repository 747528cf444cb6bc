#include "graph/compared.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "graph/order.h"
#include "graph/primitives.h"

namespace fusible {
namespace {

constexpr std::size_t most_picks = 64;  // or a long chain of comparisons would take quadratic time

bool only_picks(Primitive primitive) {
  using enum Primitive;
  constexpr std::array picking{cast, select, min, max, abs, neg, reduce_max, reduce_min, cummax, take_along};
  return info(primitive).family == Family::view || std::ranges::count(picking, primitive) > 0;
}

struct Origins {
  std::set<ValueId> values;    // the results of arithmetic from which a value's elements are picked
  std::vector<ValueId> picks;  // the values on the way
};

// A graph's nodes, with those of its regions in their place.
class OpenedGraph {
 public:
  explicit OpenedGraph(const Graph& graph) : graph_(&graph), nodes_(all_nodes(graph)), producers_(graph.value_slots()) {
    for (const Node* node : nodes_) {
      for (const ValueId value : node->outputs) {
        if (value) producers_[value.index] = node;
      }
    }
  }

  [[nodiscard]] const std::vector<const Node*>& nodes() const { return nodes_; }
  [[nodiscard]] Family family_of(ValueId pick) const { return info(producers_[pick.index]->primitive).family; }

  [[nodiscard]] Origins origins_of(ValueId value) const {
    Origins origins;
    std::vector met{value};
    for (std::size_t index = 0; index < std::min(met.size(), most_picks); ++index) {
      const Node* node = producers_[met[index].index];
      if (node == nullptr || node->inputs.empty() || !is_float(graph_->type(met[index]).dtype)) continue;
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

  // The origins that both operands have, and the picks of either.
  [[nodiscard]] Origins shared_origins(const Node& node) const {
    const Origins left = origins_of(node.inputs[0]);
    const Origins right = origins_of(node.inputs[1]);
    Origins shared{.picks = left.picks};
    std::ranges::copy(right.picks, std::back_inserter(shared.picks));
    std::ranges::set_intersection(left.values, right.values, std::inserter(shared.values, shared.values.end()));
    return shared;
  }

 private:
  const Graph* graph_;
  std::vector<const Node*> nodes_;
  std::vector<const Node*> producers_;  // by value
};

}  // namespace

std::set<ValueId> compared_with_themselves(const Graph& graph) {
  const OpenedGraph opened(graph);
  std::set<ValueId> values;
  for (const Node* node : opened.nodes()) {
    if (!is_comparison(node->primitive) || node->inputs[0] == node->inputs[1]) continue;
    Origins shared = opened.shared_origins(*node);
    const auto moves = [&](ValueId pick) { return opened.family_of(pick) != Family::pointwise; };
    if (std::ranges::any_of(shared.picks, moves)) values.merge(shared.values);
  }
  return values;
}

std::vector<Shift> shifts_by_own_extremes(const Graph& graph) {
  const OpenedGraph opened(graph);
  std::vector<Shift> shifts;
  std::vector<bool> holds_extreme(graph.value_slots());
  for (const Node* node : opened.nodes()) {
    const bool reads_extreme =
        std::ranges::any_of(node->inputs, [&](ValueId input) { return input && holds_extreme[input.index]; });
    if (only_picks(node->primitive)) {
      holds_extreme[node->outputs[0].index] = reads_extreme || info(node->primitive).family == Family::reduction;
    } else if (reads_extreme && (node->primitive == Primitive::add || node->primitive == Primitive::sub)) {
      const Origins shared = opened.shared_origins(*node);
      for (const ValueId value : shared.values) shifts.push_back({value, node->outputs[0], shared.picks});
    }
  }
  return shifts;
}

std::set<ValueId> rounded_with(const Graph& graph, const std::vector<ValueId>& stored) {
  const OpenedGraph opened(graph);
  std::set<ValueId> values;
  for (const ValueId result : stored) {
    const Origins origins = opened.origins_of(result);
    const auto forks = [&](ValueId value) { return value != result && graph[value].use_count() > 1; };
    for (const ValueId value : origins.values) {
      const bool is_read_elsewhere = forks(value) || std::ranges::any_of(origins.picks, forks);
      if (is_read_elsewhere && graph.type(value).dtype == graph.type(result).dtype) values.insert(value);
    }
  }
  return values;
}

}  // namespace fusible
