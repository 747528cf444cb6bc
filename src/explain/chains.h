#pragma once

#include <vector>

#include "fusible/graph.h"

namespace fusible {

/// A view that a host runs without moving any data.
bool is_alias(const Node& node);

struct UnfusedChain {
  std::vector<NodeId> nodes;  // in order. The last reads all the others, and nothing outside runs in between
  double bytes_saved = 0;     // by running them as one kernel
};

/// Partitions the graph's pointwise nodes, reductions and views into chains, and gives those whose fusion would save
/// memory traffic. A symbol that `sizes` lacks is added to it with a typical value.
std::vector<UnfusedChain> unfused_chains(const Graph& graph, SizeValues& sizes);

}  // namespace fusible
