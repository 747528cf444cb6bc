#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/gpu/driver.h"

// What is particular to HIP's runtime, declared by hand. tests/runtime/hip/declarations.cpp holds it to AMD's headers.
namespace fusible::rocm {

/// The members that are read of `hipDeviceProp_tR0600`, at the offsets that hip_runtime_api.h gives them.
struct Properties {
  std::array<char, 296> name;
  std::size_t shared_bytes;
  int registers;
  int warp_size;
  std::array<char, 76> unread_after_warp_size;
  int processor_count;
  std::array<char, 224> unread_after_processor_count;
  int l2_bytes;
  std::array<char, 540> unread_after_l2_bytes;
  std::array<char, 312> arch;  // with features, such as "gfx942:sramecc+:xnack-"
};

/// The `extra` list of `hipModuleLaunchKernel`.
struct PackedArguments {
  std::uintptr_t pointer_follows = 1;
  const void* pointer = nullptr;
  std::uintptr_t size_follows = 2;
  const std::size_t* size = nullptr;
  std::uintptr_t end = 3;
};

/// A function, its grid and its block, shared bytes, a stream, and the arguments either one by one or packed.
using LaunchCall = gpu::DriverCall<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                                   void**, PackedArguments*>;

}  // namespace fusible::rocm
