#pragma once

#include "backends/gpu/driver.h"

namespace fusible::cuda {

/// A `gpu::DriverLoader`. Kernels run in each device's primary context, which the CUDA runtime and PyTorch use too.
const gpu::Driver& driver();

}  // namespace fusible::cuda
