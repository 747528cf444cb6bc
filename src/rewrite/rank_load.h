#pragma once

#include <span>

#include "fusible/rewrite.h"

// What the report says of each rank's work in a graph with collectives.
namespace fusible {

[[nodiscard]] bool has_collective(const Graph& graph, std::span<const NodeId> nodes);

/// Of these nodes, live or removed, and of those in their regions. An all-reduce that does not state its number of
/// ranks has `world_size` of the options.
[[nodiscard]] Report::Load load_of(const Graph& graph, std::span<const NodeId> nodes, const Attributes& options);

Report::Load operator+(const Report::Load& a, const Report::Load& b);
Report::Load operator-(const Report::Load& a, const Report::Load& b);

}  // namespace fusible
