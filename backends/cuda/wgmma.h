#pragma once

#include <vector>

#include "backends/gpu/source.h"

namespace fusible::cuda {

/// The specialisations of `Wgmma` that the program's cores use. Each shape has its own list of registers, so no
/// template can spell them all.
std::vector<gpu::Definition> wgmma_definitions(const kernel::Program& program);

}  // namespace fusible::cuda
