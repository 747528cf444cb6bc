#pragma once

#include <vector>

#include "backends/gpu/source.h"

namespace fusible::cuda {

/// Gives a Hopper machine its own engines: TMA loads fill a ring of stages, from which warpgroups multiply by WGMMA.
void add_warpgroup_engines(kernel::Machine& machine);

/// Their text.
std::vector<gpu::Definition> warpgroup_definitions();

}  // namespace fusible::cuda
