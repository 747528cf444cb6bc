#pragma once

#include <span>

#include "fusible/rewrite.h"
#include "rewrite/kernel_groups.h"
#include "support/function_ref.h"

namespace fusible {

using Microseconds = Report::Microseconds;

inline double saving(const Microseconds& time) { return time.without - time.with; }
std::string to_string(const Microseconds& time);

/// The nodes of which a region's members are copies, sorted. Those that belong to no group are left out.
std::vector<NodeId> grouped_nodes(const KernelGroups& groups, const Region& region);

/// Regions against the host's kernels that they touch. What they leave of such a kernel counts with them, as one kernel
/// for the nodes that feed them and one for the rest. Nodes that `run_elsewhere` count on neither side.
Microseconds weigh(const Graph& graph, const CostModel& costs, const KernelGroups& host_kernels,
                   std::span<const Node* const> regions, FunctionRef<bool(NodeId)> runs_elsewhere);

}  // namespace fusible
