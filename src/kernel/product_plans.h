#pragma once

#include <optional>
#include <vector>

#include "kernel/plan/decompose.h"

namespace fusible::kernel {

/// The ways to compute the region's matmuls that are worth trying, the cheapest first. None if it has no matmul.
std::vector<Products> product_plans(const Graph& region, const Machine& machine,
                                    const std::optional<SizeValues>& sizes);

}  // namespace fusible::kernel
