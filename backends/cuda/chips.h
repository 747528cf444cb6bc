#pragma once

#include <array>
#include <string>
#include <string_view>

namespace fusible::cuda {

/// The compute capabilities that are targets, as 10 * major + minor.
inline constexpr std::array capabilities{80, 86, 89, 90, 100, 120};

/// The most shared memory that a kernel may declare, on any of them.
inline constexpr int declarable_shared_bytes = 48 * 1024;

inline std::string target_name(int capability) { return "sm_" + std::to_string(capability); }
inline int capability_of(std::string_view target) { return std::stoi(std::string(target.substr(3))); }

/// A binary runs on the later chips of its own major version.
inline bool runs_on(int binary, int chip) { return binary / 10 == chip / 10 && binary <= chip; }

inline bool has_fp8(int capability) { return capability >= 89; }
inline bool has_dependent_launch(int capability) { return capability >= 90; }
inline bool has_warpgroups(int capability) { return capability == 90; }
inline bool has_clusters(int capability) { return capability >= 90; }

}  // namespace fusible::cuda
