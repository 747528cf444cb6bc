#pragma once

#include <vector>

#include "kernel/cores/problem.h"

namespace fusible::kernel {

/// The copy engine moves, and warpgroups read, lines of this many bytes.
constexpr int line_bytes = 128;

/// The tiles that can work the problem out on the machine, the fastest by a model first.
std::vector<Tile> rank_tiles(const Problem& problem, const Machine& machine);

/// Whether two blocks of a matmul on warpgroups should fit on a processor, so that one launch can start under another.
inline bool is_lean(const Tile& tile) { return tile.rows <= 64 && tile.columns <= 64; }

/// What a block of warpgroups declares, rounded up.
int warpgroup_shared_bytes(const Problem& problem, const Tile& tile);

}  // namespace fusible::kernel
