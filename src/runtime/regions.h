#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusible/kernels.h"

namespace fusible::runtime {

/// The start of `name`, with only letters, digits and `_`. If that starts with no letter, `prefix` goes before it.
std::string identifier(std::string_view name, std::string_view prefix);

/// A hash of what the graph computes, which neither the names of its values nor the data of its weights affect.
std::string structure_digest(const Graph& graph);

/// An identifier: the graph's name and a hash of what it computes, which the names of its values do not affect.
std::string kernel_name(const Graph& region);

/// Says which kernel of `KernelOptions::kernels_from` runs a region's node. The node gets a new id.
void bind_to_kernel(Graph& graph, NodeId region, const std::string& kernel);
/// Empty if the node is bound to none.
std::string bound_kernel(const Node& node);

/// Regions that one kernel serves.
struct DistinctRegion {
  Graph graph;
  std::string name;
  std::vector<NodeId> nodes;
  bool is_bound = false;  // to the stored kernel of that name
};

/// In the order of their first nodes.
std::vector<DistinctRegion> distinct_regions(const Graph& graph);

/// How many kernels may compile at once.
unsigned compile_jobs();

/// Calls `compile` with each index, in parallel, and reports progress. Throws what the lowest failing index threw.
void compile_each(std::span<const DistinctRegion> regions, const KernelOptions& options,
                  const std::function<void(std::size_t)>& compile);

/// One for each region, in order.
std::vector<Kernel> compile_kernels(std::span<const DistinctRegion> regions, const KernelOptions& options);

}  // namespace fusible::runtime
