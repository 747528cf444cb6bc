#include "explain/chains.h"

#include <algorithm>
#include <set>

#include "graph/fit_sizes.h"
#include "graph/primitives.h"
#include "graph/symbols.h"
#include "rewrite/change.h"

namespace fusible {
namespace {

constexpr std::size_t longest_chain = 32;
constexpr std::int64_t typical_size = 128;

bool is_memory_bound(const Node& node) {
  const Family family = info(node.primitive).family;
  return family == Family::pointwise || family == Family::reduction || family == Family::view;
}

/// A part of a larger operator, such as the bias of a Gemm, is fused already.
bool is_fusible(const Graph& graph, const Node& node) {
  const Source* source = opened_source(graph, node);
  const auto is_core = [&](NodeId part) { return runs_once(graph[part].primitive); };
  return is_memory_bound(node) && (source == nullptr || std::ranges::none_of(source->nodes, is_core));
}

std::int64_t typical_value(const Graph& graph, const std::string& symbol) {
  const SizeRange range = graph.facts.range(Size::symbol(symbol));
  return std::clamp(typical_size, range.least.value_or(0), range.most.value_or(INT64_MAX));
}

/// Adds values for the symbols where the typical one would break the graph's shapes.
void assume_what_must_differ(const Graph& graph, SizeValues& sizes) {
  SizeValues fitted = sizes;
  for (const std::string& symbol : size_symbols(graph)) fitted.try_emplace(symbol, typical_value(graph, symbol));
  fit_sizes(graph, sizes, fitted);
  for (const auto& [symbol, value] : fitted) {
    if (value != typical_value(graph, symbol)) sizes.emplace(symbol, value);
  }
}

double bytes_of(const Graph& graph, ValueId value, SizeValues& sizes) {
  const Size bytes = graph.facts.simplify(graph.type(value).bytes());
  for (const std::string& symbol : bytes.symbols()) sizes.try_emplace(symbol, typical_value(graph, symbol));
  return static_cast<double>(bytes.evaluate(sizes));
}

/// Fusing saves each read but the first of an input, each read of an inner value, and the write of an inner value that
/// nothing else reads.
double traffic_saved(const Graph& graph, const std::vector<NodeId>& nodes, SizeValues& sizes) {
  const auto is_member = [&](NodeId node) { return contains(nodes, node); };
  std::set<ValueId> at_hand;
  double saved = 0;
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    const ValueId result = node.outputs[0];
    if (is_alias(node)) {
      if (at_hand.contains(node.inputs[0])) at_hand.insert(result);
      continue;
    }
    for (const ValueId input : std::set(node.inputs.begin(), node.inputs.end())) {
      const bool is_free = graph.producer(input) != nullptr && is_generated(*graph.producer(input));
      const bool is_table = node.primitive == Primitive::gather && input == node.inputs[0];
      if (!is_free && !is_table && !at_hand.insert(input).second) saved += bytes_of(graph, input, sizes);
    }
    at_hand.insert(result);
    if (graph[result].output_count == 0 && std::ranges::all_of(graph[result].users, is_member))
      saved += bytes_of(graph, result, sizes);
  }
  return saved;
}

/// Gives every symbol in the chain a value, since timing it needs them all.
void assume_all_sizes(const Graph& graph, const std::vector<NodeId>& nodes, SizeValues& sizes) {
  for (const NodeId node : nodes) {
    for (const ValueId input : graph[node].inputs) bytes_of(graph, input, sizes);
    bytes_of(graph, graph[node].outputs[0], sizes);
  }
}

}  // namespace

bool is_alias(const Node& node) { return is_view(node) && node.primitive != Primitive::cast; }

std::vector<UnfusedChain> unfused_chains(const Graph& graph, SizeValues& sizes) {
  assume_what_must_differ(graph, sizes);
  constexpr std::size_t none = SIZE_MAX;
  const auto position = [&](NodeId node) { return graph.position(node); };
  const auto count = [&](NodeId node) { return graph.type(graph[node].outputs[0]).count(); };
  std::vector<UnfusedChain> chains;  // each with its root first, for now
  std::vector<std::size_t> chain_of(graph.node_slots(), none);
  const std::vector<NodeId> order = graph.nodes();
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    if (!is_fusible(graph, graph[*id])) continue;
    const std::vector<NodeId>& users = graph[graph[*id].outputs[0]].users;
    std::size_t chain = users.empty() ? none : chain_of[std::ranges::min(users, {}, position).index];
    // A node joins its first reader's chain, unless another reader comes before that chain ends, which could close a
    // cycle. A shared value of another size, such as a mask, is better computed once by itself.
    const auto can_wait = [&](NodeId user) {
      const NodeId root = chains[chain].nodes[0];
      return chain_of[user.index] == chain || (position(user) > position(root) && count(*id) == count(root));
    };
    if (chain == none || chains[chain].nodes.size() == longest_chain || !std::ranges::all_of(users, can_wait)) {
      if (is_alias(graph[*id])) continue;
      chain = chains.size();
      chains.emplace_back();
    }
    chains[chain].nodes.push_back(*id);
    chain_of[id->index] = chain;
  }
  for (UnfusedChain& chain : chains) {
    std::ranges::reverse(chain.nodes);
    chain.bytes_saved = traffic_saved(graph, chain.nodes, sizes);
  }
  std::erase_if(chains, [](const UnfusedChain& chain) { return chain.bytes_saved == 0; });
  for (const UnfusedChain& chain : chains) assume_all_sizes(graph, chain.nodes, sizes);
  std::ranges::reverse(chains);
  return chains;
}

}  // namespace fusible
