#include "rewrite/products.h"

#include <array>
#include <memory>

#include "graph/primitives.h"

namespace fusible {
namespace {

/// A longer mask is cheaper to read than to work out for each score.
constexpr std::size_t most_mask_nodes = 32;

bool is_cheap(const Graph& graph, const Node& node) {
  using enum Primitive;
  constexpr std::array on_any_type{full, iota, reshape, broadcast, slice, transpose, cast, select};
  constexpr std::array on_integers{add,        sub,     equal,         not_equal,   less,       less_equal,
                                   logical_or, greater, greater_equal, logical_and, logical_not};
  return std::ranges::count(on_any_type, node.primitive) > 0 ||
         (std::ranges::count(on_integers, node.primitive) > 0 && !is_float(graph.type(node.inputs[0]).dtype));
}

/// Appends the nodes that make the value, operands first. Returns whether they are cheap and read no tensor.
bool collect(const Graph& graph, ValueId value, std::vector<NodeId>& nodes, std::size_t depth = 0) {
  const NodeId id = graph[value].producer;
  if (!id || depth > most_mask_nodes || !is_cheap(graph, graph[id])) return false;
  if (contains(nodes, id)) return true;
  for (const ValueId operand : graph[id].inputs) {
    if (!collect(graph, operand, nodes, depth + 1)) return false;
  }
  nodes.push_back(id);
  return nodes.size() <= most_mask_nodes;
}

}  // namespace

bool has_product(const Region& region) {
  return std::ranges::count(region.nodes, Primitive::matmul, &Node::primitive) > 0;
}

bool is_lone_matmul(const Region& region) {
  const auto computes = [](const Node& node) { return !is_view(node) && !is_generated(node); };
  return has_product(region) && std::ranges::count_if(region.nodes, computes) == 1;
}

bool stays_lone_matmul(const Graph& graph, NodeId node) {
  if (graph[node].primitive != Primitive::matmul || opened_source(graph, graph[node]) != nullptr) return false;
  const std::vector<NodeId>* readers = &graph[graph[node].outputs[0]].users;
  while (readers->size() == 1 && is_view(graph[readers->front()]))
    readers = &graph[graph[readers->front()].outputs[0]].users;
  return std::ranges::none_of(*readers, [&](NodeId reader) {
    return info(graph[reader].primitive).family == Family::pointwise || graph[reader].region != nullptr;
  });
}

std::optional<RegionPlan> with_position_masks(const Graph& graph, const RegionPlan& plan) {
  const Region& region = *plan.node.region;
  if (std::ranges::count(region.nodes, Primitive::matmul, &Node::primitive) < 2) return std::nullopt;

  RegionPlan masked = plan;
  std::vector<NodeId> copies;
  const auto collects = [&](ValueId value) {
    std::vector<NodeId> nodes = copies;
    if (!collect(graph, value, nodes)) return false;
    copies = std::move(nodes);
    return true;
  };
  std::erase_if(masked.node.inputs, collects);
  // A mask from inside an opened operator may serve later layers too. It stays in the graph, and is no result.
  std::erase_if(masked.node.outputs, collects);
  if (copies.empty() || masked.node.outputs.empty()) return std::nullopt;
  std::erase_if(masked.taken, [&](NodeId node) { return contains(copies, node); });
  const auto is_copied = [&](const Node& node) {
    return std::ranges::any_of(copies, [&](NodeId copy) { return graph[copy].outputs == node.outputs; });
  };

  const auto whole = std::make_shared<Region>(region.rule);
  for (const NodeId copy : copies) whole->nodes.push_back(graph[copy]);
  std::ranges::remove_copy_if(region.nodes, std::back_inserter(whole->nodes), is_copied);
  masked.node.region = whole;
  std::erase_if(masked.members, [&](NodeId member) { return contains(copies, member); });
  masked.members.insert(masked.members.begin(), copies.begin(), copies.end());
  return masked;
}

}  // namespace fusible
