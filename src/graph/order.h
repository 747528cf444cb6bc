#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "fusible/graph.h"

// Graph algorithms, by Boost.Graph. None recurses on the depth of the graph.
namespace fusible {

/// A graph's nodes in order, with those of its regions in their place.
std::vector<const Node*> all_nodes(const Graph& graph);

/// For contracting `members` into one node at the position of `last`: the other nodes before `last` that depend on one
/// of `outputs`, in order. They must move after it to keep a topological order. No other node is visited.
std::vector<NodeId> dependents_before(const Graph& graph, std::span<const ValueId> outputs,
                                      std::span<const NodeId> members, NodeId last);

using Edge = std::pair<std::size_t, std::size_t>;

/// A stable topological sort: vertices that are already in order stay so. Nothing if there is a cycle.
std::optional<std::vector<std::size_t>> stable_order(std::size_t vertex_count, std::span<const Edge> edges);

/// The vertices of one cycle, along its edges and from its lowest vertex; empty if there is none.
std::vector<std::size_t> find_cycle(std::size_t vertex_count, std::span<const Edge> edges);

}  // namespace fusible
