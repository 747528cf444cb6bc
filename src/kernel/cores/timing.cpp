#include "kernel/cores/timing.h"

#include <algorithm>

#include "kernel/conversions.h"
#include "kernel/cores/tiles.h"

namespace fusible::kernel {
namespace {

// Under load.
constexpr double cycles_in_microsecond = 1650;
constexpr double memory_bytes_in_cycle = 1800;
constexpr double cache_bytes_in_cycle = 44;  // to one processor

double matmul_cycles(const Problem& problem, const Tile& tile) {
  const double lines = ceil_ratio(problem.depth * element_bytes(problem.stored[0]), line_bytes);
  const double batches = problem.has_groups ? 1 : problem.batches;
  const double row_tiles =
      (ceil_ratio(problem.rows, tile.rows * tile.cluster) + (problem.has_groups ? problem.batches - 1 : 0)) * tile.cluster;
  const double tiles = batches * row_tiles * ceil_ratio(problem.columns * problem.products, tile.columns);

  // For one line of depth. A narrow product waits for shared memory, and not for the tensor cores.
  const double multiplying = (tile.rows == 128 ? 2 : 1) * std::max(2.0 * tile.columns, 64.0 + 1.6 * tile.columns);
  const double fetching = (tile.rows + 1.0 * tile.columns / tile.cluster) * line_bytes / cache_bytes_in_cycle;
  const double in_cache = ceil_ratio(tiles, processors) * (lines * std::max(multiplying, fetching) + 2.0 * tile.columns);
  const double streaming =
      problem.batches * problem.columns * problem.products * lines * line_bytes / memory_bytes_in_cycle;
  const double last_epilogue = tile.rows * tile.columns / 8.0;
  return std::max(in_cache, streaming) + last_epilogue;
}

double vendor_matmul_cycles(const Problem& problem) {
  const double batches = problem.has_groups ? 1 : problem.batches;
  const double bytes = problem.columns * problem.products * problem.depth * element_bytes(problem.stored[0]);
  return std::max(batches * problem.rows * bytes / 4096 / processors, problem.batches * bytes / memory_bytes_in_cycle);
}

// For a query and a key, with the tensor cores busy two thirds of the time.
double score_cycles(const Problem& problem) { return 1.5 * (problem.depth + problem.columns) / 2048; }

// A block takes all the keys of its queries, however few those are.
double attention_cycles(const Problem& problem, const Tile& tile) {
  const double longest = tile.rows * ceil_ratio(problem.keys, tile.columns) * tile.columns * score_cycles(problem);
  const double blocks = problem.batches * ceil_ratio(problem.rows, tile.rows);
  return longest * std::max(1.0, blocks / processors * (problem.is_banded ? 0.5 : 1));
}

double vendor_attention_cycles(const Problem& problem) {
  const double scores = problem.batches * problem.rows * problem.keys * (problem.is_banded ? 0.5 : 1);
  const double bytes = problem.batches * problem.keys * (problem.depth + problem.columns) * 2;
  return std::max(scores * score_cycles(problem) / processors, bytes / memory_bytes_in_cycle);
}

}  // namespace

double modelled_microseconds(const Problem& problem, const Tile& tile) {
  return 2 + (problem.is_attention ? attention_cycles(problem, tile) : matmul_cycles(problem, tile)) / cycles_in_microsecond;
}

double vendor_microseconds(const Problem& problem) {
  return 4 + (problem.is_attention ? vendor_attention_cycles(problem) : vendor_matmul_cycles(problem)) / cycles_in_microsecond;
}

double epilogue_microseconds(const Problem& problem) {
  const double elements = (problem.has_groups ? 1 : problem.batches) * problem.rows * problem.columns;
  const double bytes = elements * (problem.products + 1) * element_bytes(problem.arithmetic);
  return 1 + bytes / memory_bytes_in_cycle / cycles_in_microsecond;
}

}  // namespace fusible::kernel
