#pragma once

#include <cstdint>

#include "kernel/backend.h"

namespace fusible::gpu {

/// What a simulated kernel asks of the simulator. Its prelude declares the same structure.
struct SimulatorCalls {
  std::uint32_t (*thread_index)();
  std::uint32_t (*block_index)();
  void (*barrier)();
  std::uint32_t (*shuffle)(std::uint32_t word, std::uint32_t mask);
  void (*fault)(const char* what);
  std::uint32_t (*encode)(float value, int dtype);
  float (*decode)(std::uint32_t bits, int dtype);
  std::uint32_t (*block_count)();
  /// Lets the others run, while a thread waits for a signal. `events` counts what has happened to signals. It returns
  /// false if nothing more will.
  bool (*pause)(std::uint32_t events);
};

using SimulatedEntry = void(const SimulatorCalls* calls, const std::uint64_t* words);

/// Runs the blocks in turn, with a fiber for each thread. A wave runs as far ahead of the others as the barriers let
/// it, first to last in one block and last to first in the next, so that a missing barrier gives wrong numbers.
/// Throws `Error` on a misaligned access, a barrier or shuffle that only some threads reach, or a deadlock.
void run_blocks(SimulatedEntry* entry, const kernel::Launch& launch, int wave_size);

}  // namespace fusible::gpu
