#include "kernel/cores/fragments.h"

#include <algorithm>
#include <cmath>

namespace fusible::kernel {
namespace {

// Fitted to an H100. Times are in cycles.
constexpr double block_cycles = 3000;  // to start, and to run the epilogue
constexpr double turn_cycles = 1600;
constexpr double cache_bytes_per_cycle = 34;  // to one processor
constexpr double issue_rate = 3;              // of a processor, for 32 threads each
constexpr double matrix_share = 0.7;          // of the unit's best rate, which needs larger tiles
// See `Cost::softness`. With one stage, loading and unpacking mostly take turns.
constexpr double overlapping = 2.3;
constexpr double in_turns = 1.7;
constexpr double shared_bytes_per_declarable = 4;

}  // namespace

Cost streaming_cost(const Problem& problem, const Tile& tile, const Machine& machine, const StreamingWork& work) {
  const Speed& speed = machine.speed;
  const double cycle = 1 / speed.cycles_per_microsecond;
  const double waves = 1.0 * tile.threads / machine.wave_size;
  const double room = std::min({machine.block_registers / (work.registers * tile.threads),
                                shared_bytes_per_declarable * machine.shared_bytes / work.shared_bytes,
                                1.0 * speed.threads_per_processor / tile.threads});
  const double resident = std::max(std::floor(room), 1.0);
  const double busiest = ceil_ratio(work.blocks, speed.processors);
  const double turns = busiest * waves * work.turns;
  const double issuing = std::max(work.instructions * machine.wave_size / 32 / issue_rate,
                                  work.multiply_adds / (matrix_share * machine.multiply_adds_per_cycle));
  const double waiting = turn_cycles / tile.stages;
  return {
      .memory = problem.streamed_bytes() / speed.bytes_per_microsecond,
      .cache = cycle * turns * work.bytes / cache_bytes_per_cycle,
      .arithmetic = cycle * turns * issuing,
      .latency = cycle * (ceil_ratio(busiest, resident) * (block_cycles + work.turns * (waiting + work.instructions)) -
                          block_cycles),
      .tail = cycle * block_cycles + problem.partial_microseconds(speed),
      .registers = work.registers,
      .softness = tile.stages == 1 && problem.operands[1].instructions > 0 ? in_turns : overlapping};
}

}  // namespace fusible::kernel
