#pragma once

#include "kernel/ir/machine.h"

namespace fusible::gpu {

/// Gives the machine the engines that any GPU has. Those on waves take every problem: a block's threads fetch tiles of
/// the operands into shared memory, and each wave multiplies some of their rows.
void add_portable_engines(kernel::Machine& machine);

}  // namespace fusible::gpu
