#pragma once

#include <span>

#include "kernel/ir/machine.h"
#include "kernel/plan/graph_maker.h"

namespace fusible::kernel {

/// A `put_along` in other primitives. Where it combines, each place seeks out its own updates and joins them in a fixed
/// order, so there are no atomics. That takes time for each pair of a place and an update along the axis.
ValueId decompose_put_along(GraphMaker& maker, std::span<const ValueId> operands, const Attributes& attributes,
                            Numerics numerics);

}  // namespace fusible::kernel
