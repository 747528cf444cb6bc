#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "fusible/dtype.h"

namespace fusible::rocm {

struct Chip {
  std::string_view name;
  int wave_size = 64;
  int shared_bytes = 64 * 1024;
  int block_registers = 128 * 1024;
  bool converts_bf16 = false;
  DType fp8 = DType::unknown;  // what its "fp8" and "bf8" instructions mean, if it has them
  DType bf8 = DType::unknown;
  int least_hiprtc = 6;  // the first major version of ROCm whose hipRTC knows it
};

inline constexpr std::array chips{
    Chip{.name = "gfx90a"},
    Chip{.name = "gfx942", .fp8 = DType::f8e4m3fnuz, .bf8 = DType::f8e5m2fnuz},
    Chip{.name = "gfx950",
         .shared_bytes = 160 * 1024,
         .converts_bf16 = true,
         .fp8 = DType::f8e4m3,
         .bf8 = DType::f8e5m2,
         .least_hiprtc = 7},
    Chip{.name = "gfx1100", .wave_size = 32, .block_registers = 192 * 1024},  // a block may span two compute units
};

/// Null if it is no target.
inline const Chip* find_chip(std::string_view name) {
  const auto* found = std::ranges::find(chips, name, &Chip::name);
  return found == chips.end() ? nullptr : found;
}

}  // namespace fusible::rocm
