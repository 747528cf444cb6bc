#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "kernel/ir/machine.h"

namespace fusible::cuda {

struct Chip {
  int capability = 0;   // 10 * major + minor
  kernel::Speed speed;  // roughly that of the GPU that is named beside it
};

/// All that NVRTC 12 or 13 builds for, in ascending order.
inline constexpr std::array chips{
    Chip{50, {5, 2048, 2e6, 0.07e6, 1000}},     // Maxwell: GTX 750 Ti
    Chip{52, {24, 2048, 3e6, 0.25e6, 1100}},    // M40
    Chip{53, {2, 2048, 0.25e6, 0.02e6, 900}},   // Jetson TX1
    Chip{60, {56, 2048, 4e6, 0.6e6, 1400}},     // Pascal: P100
    Chip{61, {30, 2048, 3e6, 0.3e6, 1500}},     // P40
    Chip{62, {2, 2048, 0.5e6, 0.05e6, 1300}},   // Jetson TX2
    Chip{70, {80, 2048, 6e6, 0.8e6, 1500}},     // Volta: V100
    Chip{72, {8, 2048, 0.5e6, 0.12e6, 1400}},   // Jetson Xavier
    Chip{75, {40, 1024, 4e6, 0.26e6, 1500}},    // Turing: T4
    Chip{80, {108, 2048, 40e6, 1.7e6, 1400}},   // Ampere: A100
    Chip{86, {72, 1536, 6e6, 0.5e6, 1700}},     // A10
    Chip{87, {16, 1536, 4e6, 0.18e6, 1300}},    // Jetson Orin
    Chip{88, {12, 1536, 1e6, 0.09e6, 1000}},    //
    Chip{89, {142, 1536, 96e6, 0.75e6, 2500}},  // Ada: L40S
    Chip{90, {132, 2048, 50e6, 3.0e6, 1755}},   // Hopper: H100, as measured
    Chip{100, {148, 2048, 126e6, 7e6, 1900}},   // Blackwell: B200
    Chip{101, {20, 1536, 32e6, 0.24e6, 1500}},  // CUDA 12's name for sm_110
    Chip{103, {148, 2048, 126e6, 7e6, 1900}},   // B300
    Chip{110, {20, 1536, 32e6, 0.24e6, 1500}},  // Jetson Thor
    Chip{120, {170, 1536, 96e6, 1.5e6, 2400}},  // RTX 5090
    Chip{121, {48, 1536, 24e6, 0.24e6, 2400}},  // GB10
};

/// The most shared memory that a kernel may declare, on any of them.
inline constexpr int declarable_shared_bytes = 48 * 1024;

inline std::string target_name(int capability) { return "sm_" + std::to_string(capability); }
inline int capability_of(std::string_view target) { return std::stoi(std::string(target.substr(3))); }

/// The newest target that is no newer than the chip, or "" if there is none.
inline std::string target_for(std::string_view arch) {
  std::string target;
  for (const Chip& chip : chips) {
    if (arch.starts_with("sm_") && chip.capability <= capability_of(arch)) target = target_name(chip.capability);
  }
  return target;
}

/// A cubin runs on the later chips of its own major version. PTX runs on every later chip, compiled by the driver.
inline bool runs_on(int cubin, int chip) { return cubin / 10 == chip / 10 && cubin <= chip; }

inline bool has_tanh(int capability) { return capability >= 75; }
/// bf16, conversions of pairs, a maximum that keeps NaN, `cp.async` and `mma.sync` with a K of 16.
inline bool has_ampere_instructions(int capability) { return capability >= 80; }
inline bool has_fp8(int capability) { return capability >= 89; }
inline bool has_dependent_launch(int capability) { return capability >= 90; }
inline bool has_warpgroups(int capability) { return capability == 90; }
/// Of 16-bit matrices, that a processor keeps up. Hopper's 2,048 come with a lower clock.
inline int multiply_adds_per_cycle(int capability) {
  if (capability >= 90 && capability < 110) return 1650;
  return capability == 80 ? 1024 : 512;
}
inline bool has_clusters(int capability) { return capability >= 90; }

}  // namespace fusible::cuda
