#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fusible/kernels.h"

namespace fusible::runtime {

/// An identifier: the graph's name and a hash of what it computes, which the names of its values do not affect.
std::string kernel_name(const Graph& region);

/// Regions that one kernel serves.
struct DistinctRegion {
  Graph graph;
  std::string name;
  std::vector<NodeId> nodes;
};

/// In the order of their first nodes.
std::vector<DistinctRegion> distinct_regions(const Graph& graph);

/// Calls `compile` with each index, in parallel, and reports progress. Throws what the lowest failing index threw.
void compile_each(std::span<const DistinctRegion> regions, const KernelOptions& options,
                  const std::function<void(std::size_t)>& compile);

/// One for each region, in order.
std::vector<Kernel> compile_kernels(std::span<const DistinctRegion> regions, const KernelOptions& options);

}  // namespace fusible::runtime
