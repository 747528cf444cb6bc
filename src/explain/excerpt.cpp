#include "explain/excerpt.h"

#include <algorithm>

#include <fmt/format.h>

#include "fusible/graph_text.h"
#include "rewrite/change.h"
#include "support/text.h"

namespace fusible {
namespace {

constexpr std::size_t most_excerpt_nodes = 7;

/// The values that the message speaks of.
std::vector<ValueId> values_at_fault(const Finding& finding) {
  std::vector<ValueId> values;
  for (const Mismatch& mismatch : finding.match.forgiven) {
    for (const Datum& datum : {mismatch.expected, mismatch.value ? Datum(mismatch.value) : Datum()}) {
      const auto* value = datum.get_if<ValueId>();
      if (value != nullptr && !contains(values, *value) && splat_value(*finding.graph, *value) == nullptr)
        values.push_back(*value);
    }
  }
  return values;
}

}  // namespace

std::string origin_text(const Graph& graph, const Node& node) {
  if (!node.source) return "";
  const Source& source = graph[node.source];
  std::string text = source.name;
  const auto add = [&](const std::string& part) { text += (text.empty() ? "" : " ") + part; };
  if (!source.op.empty() && source.op != node.op && source.op != to_string(node.primitive)) add("(" + source.op + ")");
  if (!source.rule.empty()) add(fmt::format("built by rule '{}'", source.rule));
  if (!source.location.empty()) add(source.location);
  return text;
}

std::vector<GraphLine> graph_excerpt(const Finding& finding) {
  if (finding.match.nodes.empty()) return {};
  const Graph& graph = *finding.graph;
  const NodeId culprit = finding.culprit();
  std::vector<GraphLine> lines;
  std::vector<NodeId> needed{culprit};
  for (const ValueId value : values_at_fault(finding)) {
    if (graph[value].producer) {
      needed.push_back(graph[value].producer);
    } else {
      lines.push_back({fmt::format("{}: {}", value_text(graph, value), to_string(graph.type(value))), "an input"});
    }
  }
  std::vector<NodeId> nodes = finding.extent();
  for (const NodeId node : needed) {
    if (!contains(nodes, node)) nodes.push_back(node);
  }
  std::ranges::stable_sort(nodes, {}, [&](NodeId node) { return graph.position(node); });

  const auto fault = static_cast<std::size_t>(std::ranges::find(nodes, culprit) - nodes.begin());
  const std::size_t count = std::min(nodes.size(), most_excerpt_nodes);
  const std::size_t first = std::min(fault - std::min(fault, count / 2), nodes.size() - count);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if ((i >= first && i < first + count) || contains(needed, nodes[i])) {
      lines.push_back({node_text(graph, graph[nodes[i]]), origin_text(graph, graph[nodes[i]]), i == fault});
    } else if (lines.empty() || lines.back().text != "...") {
      lines.push_back({"..."});
    }
  }
  return lines;
}

}  // namespace fusible
