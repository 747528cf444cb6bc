#pragma once

#include <memory>
#include <string>

#include "kernel/backend.h"

namespace fusible::gpu {

/// A back end that compiles the very source of `gpu` for the CPU, with only the prelude swapped.
/// In a process that has AddressSanitizer's run-time library, the kernels are compiled with its checks.
std::unique_ptr<kernel::Backend> simulate(const kernel::Backend& gpu);

/// Of the C++ compiler that it uses. Throws `Error` if there is none.
std::string simulator_version();

}  // namespace fusible::gpu
