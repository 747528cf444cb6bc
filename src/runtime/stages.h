#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/backend.h"

namespace fusible::runtime {

std::vector<kernel::Library> read_libraries(std::span<const std::filesystem::path> files);

/// Makes the stages after the one product that `build` has, or takes them from the cache. Returns whether it did that.
bool finish_build(const kernel::Backend& backend, kernel::Build& build);

/// The most of each figure over the entry points.
kernel::Usage peak_usage(const kernel::Build& build);

/// What a block needs more of than the machine has, with both numbers; empty if it fits.
std::string excess(const kernel::Machine& machine, const kernel::Usage& usage, int threads,
                   bool has_tensor_maps = false);

}  // namespace fusible::runtime
