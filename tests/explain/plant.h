#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

/// One difference, to be made at one node.
struct Plant {
  std::string cause;  // as an explanation calls it
  NodeId node;
  std::size_t operand = 0;
};

/// What the changed or inserted node is called, and any new input.
inline const std::string planted_node = "planted";
inline const std::string planted_input = "stranger";
/// Exact in every type.
inline const std::string planted_number = "1.375";

/// Each kind of difference at each of the nodes, and at each operand where that matters.
std::vector<Plant> plants_in(const Graph& graph, const std::vector<NodeId>& nodes);

/// Nothing if the types do not allow it.
std::optional<Graph> with_plant(const Graph& graph, const Plant& plant);

}  // namespace fusible
