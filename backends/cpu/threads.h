#pragma once

#include <cstdint>
#include <functional>

// The threads that CPU kernels run on: OpenMP's, which are PyTorch's too, unless a host lends its own pool.
namespace fusible::cpu {

/// Work over less memory than this is done sooner than other threads could start.
constexpr std::int64_t fewest_parallel_bytes = std::int64_t{64} << 10;

/// A host's thread pool. It calls `task` with each number below `count`, and returns when all calls have.
using ParallelFor = std::function<void(std::int64_t count, const std::function<void(std::int64_t)>& task)>;

/// While it lives, launches from this thread run on the pool and start no thread of their own.
class BorrowedThreads {
 public:
  explicit BorrowedThreads(ParallelFor pool);
  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;
  ~BorrowedThreads();

 private:
  ParallelFor pool_;
  const ParallelFor* outer_;
};

/// Shares `count` items, which touch `bytes` of memory in all, among threads. `work` must not throw.
void for_ranges(std::int64_t count, std::int64_t bytes,
                const std::function<void(std::int64_t first, std::int64_t end)>& work);

}  // namespace fusible::cpu
