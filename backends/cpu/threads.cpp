#include "backends/cpu/threads.h"

#include <algorithm>
#include <utility>

#include <omp.h>

namespace fusible::cpu {
namespace {

// A pool does not tell its size, so it gets enough tasks to balance a large one.
constexpr std::int64_t most_tasks = 256;
// Its workers may be asleep, and waking one takes as long as a kernel over this much memory.
constexpr std::int64_t fewest_borrowed_bytes = std::int64_t{512} << 10;

thread_local const ParallelFor* borrowed_pool = nullptr;

}  // namespace

BorrowedThreads::BorrowedThreads(ParallelFor pool)
    : pool_(std::move(pool)), outer_(std::exchange(borrowed_pool, &pool_)) {}

BorrowedThreads::~BorrowedThreads() { borrowed_pool = outer_; }

void for_ranges(std::int64_t count, std::int64_t bytes, const std::function<void(std::int64_t, std::int64_t)>& work) {
  const auto share = [&](std::int64_t index, std::int64_t shares) {
    work(count * index / shares, count * (index + 1) / shares);
  };
  if (count == 1 || bytes < (borrowed_pool != nullptr ? fewest_borrowed_bytes : fewest_parallel_bytes)) {
    work(0, count);
  } else if (borrowed_pool != nullptr) {
    const std::int64_t tasks = std::min({count, 2 * bytes / fewest_parallel_bytes, most_tasks});
    (*borrowed_pool)(tasks, [&](std::int64_t task) { share(task, tasks); });
  } else {
#pragma omp parallel
    share(omp_get_thread_num(), omp_get_num_threads());
  }
}

}  // namespace fusible::cpu
