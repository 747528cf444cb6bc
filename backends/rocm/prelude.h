#pragma once

#include "backends/gpu/source.h"
#include "backends/rocm/chips.h"

namespace fusible::rocm {

gpu::Dialect dialect(const Chip& chip);

}  // namespace fusible::rocm
