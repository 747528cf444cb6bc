#pragma once

#include <filesystem>
#include <vector>

#include "runtime/binary.h"

namespace fusible::runtime {

/// The kernel as it stands in `KernelOptions::kernels_from`: its binary, or under the simulator its source. A folder
/// from `write_variants` gives several, the fastest first.
/// Throws `Error` if it is not there, or was written for another target or with looser numerics.
std::vector<Compiled> read_variants(const Recipe& recipe);

/// Writes the binaries of `covering_variants`, each as a folder of one kernel under `folder/variants`.
void write_variants(const Recipe& recipe, const std::filesystem::path& folder);

}  // namespace fusible::runtime
