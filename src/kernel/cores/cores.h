#pragma once

#include <span>
#include <vector>

#include "kernel/cores/engine.h"

// Chooses and lowers the tiles of the loop nests that have cores.
namespace fusible::kernel {

/// Nests that differ only in their columns, as the projections of few rows do. They take one tile and one launch.
struct CoreLaunch {
  std::vector<const LoopNest*> nests;
  std::vector<Problem> problems;
  std::span<const Engine* const> engines;

  /// All of them as one.
  [[nodiscard]] Problem whole() const;
  [[nodiscard]] CoreLaunch at_sizes(const SizeValues& sizes) const;
};

/// The cores among nests that may run at once. The ranges of the sizes that decide their tiles join the variant's
/// guard.
std::vector<CoreLaunch> core_launches(std::span<LoopNest> nests, const Machine& machine, Assumptions& assumptions);

/// The tiles that can work it out, the cheapest first. There is always one.
std::vector<Schedule> rank_tiles(const CoreLaunch& launch, const Machine& machine, bool is_frugal);

Kernel lower_cores(const CoreLaunch& launch, const Tile& tile, const Machine& machine, const Program& program,
                   Assumptions& assumptions);

}  // namespace fusible::kernel
