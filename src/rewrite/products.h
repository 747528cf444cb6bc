#pragma once

#include <optional>

#include "rewrite/region.h"

// What sets a region with a matmul apart: the host has a library for it.
namespace fusible {

bool has_product(const Region& region);

inline constexpr const char* lone_matmul = "a lone matmul is not fused";
/// Whether all that the region computes is one matmul, which the host does as well.
bool is_lone_matmul(const Region& region);
/// Whether a region of this matmul would be so however it grew. It is cheap.
bool stays_lone_matmul(const Graph& graph, NodeId node);

/// For a region with a chain of products: the plan with its own copy of each mask that is made from positions alone,
/// such as a causal one, so that a kernel can skip what the mask hides. None if there is no such mask.
std::optional<RegionPlan> with_position_masks(const Graph& graph, const RegionPlan& plan);

}  // namespace fusible
