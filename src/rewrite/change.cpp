#include "rewrite/change.h"

#include <array>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "support/text.h"

namespace fusible {

Effects::Effects(const Graph& graph) : graph_(graph) {
  for (const NodeId node : graph.nodes()) {
    if (graph[node].has_effects) nodes_.push_back(node);
    if (info(graph[node].primitive).family == Family::collective) collectives_.push_back(node);
  }
}

std::optional<Refusal> Effects::check_moving(const std::vector<NodeId>& nodes, NodeId last) const {
  const auto first = std::ranges::find_first_of(nodes, collectives_);
  if (first == nodes.end()) return std::nullopt;
  for (const NodeId other : collectives_) {
    if (!graph_.is_live(other) || contains(nodes, other)) continue;
    if (graph_.position(*first) < graph_.position(other) && graph_.position(other) <= graph_.position(last)) {
      return Refusal{fmt::format("it would move the collective {} past the collective {}", quoted_name(graph_, *first),
                                 quoted_name(graph_, other))};
    }
  }
  return std::nullopt;
}

NodeId Effects::last_collective(const std::vector<NodeId>& nodes) const {
  const auto found = std::find_first_of(nodes.rbegin(), nodes.rend(), collectives_.begin(), collectives_.end());
  return found != nodes.rend() ? *found : NodeId{};
}

void Effects::note_replaced(const std::vector<NodeId>& matched, const Change& change) {
  if (!last_collective(matched)) return;
  std::ranges::copy_if(change.added, std::back_inserter(collectives_),
                       [&](NodeId node) { return may_communicate(graph_[node]); });
}

NodeId Effects::between(NodeId first, NodeId last) const {
  const auto found =
      std::ranges::lower_bound(nodes_, graph_.position(first), {}, [&](NodeId node) { return graph_.position(node); });
  return found != nodes_.end() && graph_.position(*found) <= graph_.position(last) ? *found : NodeId{};
}

bool is_view(const Node& node) {
  constexpr std::array views{Primitive::cast, Primitive::reshape, Primitive::transpose, Primitive::broadcast,
                             Primitive::slice};
  return std::ranges::find(views, node.primitive) != views.end();
}

bool may_communicate(const Node& node) {
  return node.primitive == Primitive::opaque || info(node.primitive).family == Family::collective;
}

bool is_generated(const Node& node) {
  return node.primitive == Primitive::full || node.primitive == Primitive::sizes || node.primitive == Primitive::iota;
}

const Source* opened_source(const Graph& graph, const Node& node) {
  if (!node.source) return nullptr;
  const Source& source = graph[node.source];
  return source.nodes.size() > 1 && !source.op.empty() ? &source : nullptr;
}

bool is_inside_operator(const Graph& graph, ValueId value) {
  const SourceId source = graph.producer(value)->source;
  return source && !graph[source].op.empty() && !contains(graph[source].outputs, value);
}

std::string quoted_name(const Graph& graph, NodeId node) {
  return fmt::format("'{}'", printable(display_name(graph, graph[node])));
}

Refusal cycle_through(const Graph& graph, NodeId node) {
  return {fmt::format("it would close a cycle: {} reads a result of the match, and the match needs it",
                      quoted_name(graph, node))};
}

Refusal crosses_effect(const Graph& graph, NodeId node) {
  return {fmt::format("it would cross the mutation {}", quoted_name(graph, node))};
}

}  // namespace fusible
