#pragma once

#include "rewrite/region.h"
#include "support/function_ref.h"

namespace fusible {

/// `fuse grow`: the plan with the free pointwise readers of its results, and the pointwise nodes that feed only them.
RegionPlan grow_region(const Graph& graph, const Effects& effects, RegionPlan plan, FunctionRef<bool(NodeId)> is_free);

/// Whether a region of this node could grow at all: a pointwise node reads it, perhaps through views.
bool has_pointwise_reader(const Graph& graph, NodeId node);

}  // namespace fusible
