#pragma once

#include "fusible/kernels.h"
#include "kernel/backend.h"

namespace fusible::runtime {

/// Throws `Error` if there is no such target, or it cannot be simulated.
const kernel::Backend& find_backend(const KernelOptions& options);

}  // namespace fusible::runtime
