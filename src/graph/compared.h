#pragma once

#include <set>

#include "fusible/graph.h"

namespace fusible {

/// The computed floats that a comparison reads on both sides, as `x` in `x == reduce_max(x)`. Each must be worked out
/// once: two copies may differ in their last bit, and then no element is the maximum.
std::set<ValueId> compared_with_themselves(const Graph& graph);

}  // namespace fusible
