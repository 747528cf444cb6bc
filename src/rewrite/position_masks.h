#pragma once

#include <optional>

#include "rewrite/region.h"

namespace fusible {

/// For a region with a chain of products: the plan with its own copy of each mask that is made from positions alone,
/// such as a causal one, so that a kernel can skip what the mask hides. None if there is no such mask.
std::optional<RegionPlan> with_position_masks(const Graph& graph, const RegionPlan& plan);

}  // namespace fusible
