#pragma once

#include <optional>
#include <string>

#include "fusible/graph.h"
#include "kernel/ir/machine.h"

// Whether a region should be left to the vendor's matmul, or to the platform's attention.
namespace fusible::kernel {

/// Whether the region has a product that is large enough for it to matter. It is cheap.
bool has_large_product(const Graph& graph, const Node& region);

/// A region's kernel beside the vendor's product with the epilogue run apart, or beside the platform's attention.
struct Comparison {
  double ours = 0;  // these two are microseconds. They are 0 where there is no model of them
  double host = 0;
  std::optional<std::string> why_slower;
};

/// None if the region has no matmul.
std::optional<Comparison> compare_with_vendor(const Graph& region, const Machine& machine, bool is_exact);

}  // namespace fusible::kernel
