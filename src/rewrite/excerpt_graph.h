#pragma once

#include <set>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

/// A subgraph copied out so that rules match it as they did in place: nodes keep their names and their `Source`. Its
/// outputs are the values that are read outside it, or not at all.
struct ExcerptGraph {
  /// None of the nodes is a region. Generated constants come along, and any other operand becomes an input.
  ExcerptGraph(const Graph& whole, const std::set<NodeId>& nodes);

  Graph graph;
  std::vector<ValueId> operands;  // in `whole`, one for each input
};

}  // namespace fusible
