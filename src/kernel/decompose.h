#pragma once

#include "fusible/graph.h"
#include "kernel/machine.h"

namespace fusible::kernel {

/// The region in the fewer primitives that the walk knows: `matmul` and `cumsum` become sums. Inputs and outputs keep
/// their order, but those of a 4-bit type become the bytes that hold them. Inside, such a value has a byte to itself.
Graph decompose(const Graph& region, Numerics numerics);

}  // namespace fusible::kernel
