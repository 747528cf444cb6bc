#pragma once

#include <filesystem>

#include "runtime/binary.h"

namespace fusible::runtime {

/// The kernel as it stands in `KernelOptions::kernels_from`: its binary, or under the simulator its source.
/// Throws `Error` if it is not there, or was written for another target or other numerics.
Compiled read_kernel(const Recipe& recipe);

/// Whether the folder was written before there were cores, and so has no kernel with a large product.
bool predates_cores(const std::filesystem::path& folder);
bool has_kernel(const std::filesystem::path& folder, const Graph& region);

}  // namespace fusible::runtime
