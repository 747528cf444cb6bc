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

/// What must move for a group of nodes to act as one node in the place of `last`: the nodes outside `members` and
/// before `last` that depend on one of `outputs`, in order. It visits no others.
std::vector<NodeId> dependents_before(const Graph& graph, std::span<const ValueId> outputs,
                                      std::span<const NodeId> members, NodeId last);

using Edge = std::pair<std::size_t, std::size_t>;

/// Vertices with every edge's tail before its head, unchanged if they are so already. Nothing if there is a cycle.
std::optional<std::vector<std::size_t>> stable_order(std::size_t vertex_count, std::span<const Edge> edges);

/// The vertices of one cycle, along its edges and from its lowest vertex; empty if there is none.
std::vector<std::size_t> find_cycle(std::size_t vertex_count, std::span<const Edge> edges);

}  // namespace fusible
