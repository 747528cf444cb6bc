#pragma once

#include "backends/gpu/source.h"

namespace fusible::cuda {

gpu::Dialect dialect(int capability);

}  // namespace fusible::cuda
