#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "explain/rule_writer.h"
#include "fusible/explain.h"
#include "fusible/trace.h"
#include "lang/node_printer.h"
#include "rewrite/change.h"
#include "support/text.h"

namespace fusible {
namespace {

/// The value of that name, or else the results of the node.
std::vector<ValueId> values_named(const Graph& graph, const std::string& name) {
  for (ValueId value{0}; value.index < graph.value_slots(); ++value.index) {
    if (graph.is_live(value) && plain_name(graph, value) == name) return {value};
  }
  return graph[node_named(graph, name)].outputs;
}

/// The nodes that `to` needs and that come after some value of `from`, in order.
std::vector<NodeId> nodes_between(const Graph& graph, const ExtractOptions& options) {
  std::set<ValueId> from;
  for (const std::string& name : options.from)
    std::ranges::copy(values_named(graph, name), std::inserter(from, from.end()));
  std::vector<NodeId> nodes = graph.nodes();
  std::set<ValueId> downstream = from;
  std::erase_if(nodes, [&](NodeId id) {
    const Node& node = graph[id];
    const bool follows =
        std::ranges::any_of(node.inputs, [&](ValueId input) { return from.empty() || downstream.contains(input); });
    if (!follows || node.outputs.empty() || from.contains(node.outputs[0])) return true;
    downstream.insert(node.outputs.begin(), node.outputs.end());
    return false;
  });

  std::set<NodeId> needed;
  for (const std::string& name : options.to) {
    const std::vector<ValueId> values = values_named(graph, name);
    if (values.empty()) throw Error(printable(fmt::format("'{}' has no result to extract", name)));
    const NodeId last = graph[values[0]].producer;
    if (!contains(nodes, last)) {
      throw Error(printable(
          fmt::format("no node computes '{}' from {}", name,
                      from.empty() ? "other values" : fmt::format("'{}'", fmt::join(options.from, "' or '")))));
    }
    needed.insert(last);
  }
  std::vector<NodeId> between;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!needed.contains(*node)) continue;
    if (graph[*node].region) throw Error(fmt::format("{} is a region already", quoted_name(graph, *node)));
    between.push_back(*node);
    for (const ValueId input : graph[*node].inputs) {
      if (input) needed.insert(graph[input].producer);
    }
  }
  std::ranges::reverse(between);
  return between;
}

}  // namespace

std::string extract(const Graph& graph, const RuleSet& rules, const ExtractOptions& options) {
  constexpr std::size_t most_nodes = 500;
  const std::vector<NodeId> nodes = nodes_between(graph, options);
  if (nodes.empty()) throw Error("name at least one value to extract");
  if (nodes.size() > most_nodes) {
    throw Error(fmt::format("that is {} nodes, and a rule may have {}; start nearer", nodes.size(), most_nodes));
  }
  const std::string from = options.from.empty() ? "" : fmt::format("from {} ", fmt::join(options.from, ", "));
  return write_tested_rule(rules, subgraph_of(graph, nodes), {.name = unused_rule_name(rules.program(), options.name)},
                           fmt::format("the nodes {}to {}", from, fmt::join(options.to, ", ")));
}

}  // namespace fusible
