#pragma once

#include <map>

#include "kernel/schedule/legality.h"

// The one cost model. It knows a chip only by its `Machine`.
namespace fusible::kernel {

/// What the launches before have left in the last-level cache.
struct CacheState {
  std::map<std::size_t, double> bytes;  // by buffer
  bool overflowed = false;              // so it holds only what they touched last
  bool is_reversed = false;             // which is then the start of each buffer, and not its end
};

/// The microseconds that each part of the chip would take alone.
struct Cost {
  double memory = 0;
  double cache = 0;       // between the last-level cache and the processors
  double load_store = 0;  // a processor's own cache and shared memory
  double arithmetic = 0;
  double latency = 0;  // of the blocks that run one after another
  double tail = 0;     // of the last blocks, which nothing overlaps
  double bytes = 0;    // to and from memory or the last-level cache, each counted once a pass
  double registers = 0;
  /// The order of the norm that joins the times. The better the parts overlap, the higher it is.
  double softness = 2.6;

  /// Adds a loop nest that runs at the same time.
  void add_beside(const Cost& other);
  /// The slowest part, and a little of those that are nearly as slow.
  [[nodiscard]] double microseconds() const;
};

/// What choices are ranked on. Chips of one target differ in their memory, and what keeps up with the fastest loses
/// nothing on a slower one.
Machine with_fastest_memory(Machine machine);

/// What a launch takes besides its loop nests.
double launch_microseconds(const Machine& machine);

Cost estimate(const Profile& profile, const Schedule& schedule, const PerAxis& extents, const Machine& machine,
              Budget budget, const CacheState& cache);

/// Sorts candidates, the fastest first. Where extents are free it counts both few rows and many. Returns
/// the microseconds of the first.
double rank_by_cost(std::vector<Schedule>& schedules, const Profile& profile, const Machine& machine, Budget budget,
                    const CacheState& cache);

/// Notes what a loop nest leaves in the cache.
void update_cache(CacheState& cache, const Profile& profile, const Schedule& schedule, const PerAxis& extents,
                  const Machine& machine);

/// Whether the threads of a wave use only a small part of what each of their instructions could move.
bool is_poorly_coalesced(const AccessProfile& access, const Schedule& schedule, const Machine& machine);

}  // namespace fusible::kernel
