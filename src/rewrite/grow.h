#pragma once

#include "rewrite/kernel_groups.h"
#include "rewrite/region.h"
#include "support/function_ref.h"

namespace fusible {

/// Keeps kernels quick to compile, and growing quick on an endless chain.
inline constexpr std::size_t max_grown_nodes = 64;

/// The plan with the free pointwise readers of its results, and the pointwise nodes that feed only them.
RegionPlan with_readers(const Graph& graph, const Effects& effects, RegionPlan plan, FunctionRef<bool(NodeId)> is_free);

/// The plan with the nodes of those groups that it can reach, upstream and downstream, the nearest first. `holder`
/// gives what would join for a node: itself, a region that has it, or none. The result is none if nothing joins.
std::optional<RegionPlan> with_groups(const Graph& graph, const Effects& effects, const KernelGroups& groups,
                                      const RegionPlan& plan, const std::vector<GroupId>& wanted,
                                      FunctionRef<NodeId(NodeId)> holder);

/// The groups that the region has a part of.
std::vector<GroupId> own_groups(const KernelGroups& groups, const Region& region);
/// Those that read its results.
std::vector<GroupId> reading_groups(const KernelGroups& groups, const Node& region);
/// Those that feed it, or read what it reads.
std::vector<GroupId> groups_at_operands(const KernelGroups& groups, const Node& region);

}  // namespace fusible
