#pragma once

#include <string>
#include <vector>

#include "rewrite/change.h"

namespace fusible {

/// A region that can be committed.
struct RegionPlan {
  Node node;
  std::vector<NodeId> members;  // in order
  std::vector<NodeId> taken;    // the members that leave the graph; the others are copies
  std::vector<NodeId> moved;    // the nodes that must then follow it
  NodeId last;                  // whose place it takes
  NodeId left_out;              // the reader before which it stopped growing, if that was for its size
};

/// Makes a region of `nodes`, with the rest of any opened operator among them and the views at their edges that save
/// memory traffic. `roots` are never copied. A node that is a region already is merged in, and one that an earlier
/// region took is copied if its operands are still there.
OrRefusal<RegionPlan> plan_region(const Graph& graph, const Effects& effects, const std::string& rule,
                                  std::vector<NodeId> nodes, const std::vector<NodeId>& roots);

Change commit_region(Graph& graph, RegionPlan plan);

}  // namespace fusible
