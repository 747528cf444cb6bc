#include "rewrite/change.h"

#include <array>

#include <fmt/format.h>

#include "support/text.h"

namespace fusible {

Effects::Effects(const Graph& graph) : graph_(graph), nodes_(graph.nodes()) {
  std::erase_if(nodes_, [&](NodeId node) { return !graph[node].has_effects; });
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

bool is_generated(const Node& node) {
  return node.primitive == Primitive::full || node.primitive == Primitive::sizes || node.primitive == Primitive::iota;
}

const Source* opened_source(const Graph& graph, const Node& node) {
  if (!node.source) return nullptr;
  const Source& source = graph[node.source];
  return source.nodes.size() > 1 && !source.op.empty() ? &source : nullptr;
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
