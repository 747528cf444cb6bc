#pragma once

#include "fusible/kernels.h"
#include "kernel/backend.h"

namespace fusible::runtime {

/// Throws `Error` if there is no such target, or it cannot be simulated.
const kernel::Backend& find_backend(const KernelOptions& options);

/// The verdict of `kernel::compare_with_vendor`, worked out once for equal regions, as those of a model's layers are.
std::optional<std::string> why_slower(const Graph& region, const std::string& target, bool is_exact);

}  // namespace fusible::runtime
