#include "backends/gpu/block_runner.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "fusible/dtype.h"

namespace fusible::gpu {
namespace {

namespace context = boost::context;

constexpr std::size_t stack_bytes = std::size_t{1} << 20U;  // unoptimised code keeps every value on the stack

// Few, so that each takes several tiles.
constexpr std::int64_t persistent_blocks = 2;

enum class State : std::uint8_t { ready, paused, at_shuffle, at_barrier, done };

struct Thread {
  std::uint32_t index = 0;
  State state = State::ready;
  std::uint32_t offered = 0;
  std::uint32_t mask = 0;
  std::uint32_t received = 0;
  context::fiber self;       // while it waits
  context::fiber scheduler;  // while it runs
};

std::size_t count(std::span<const Thread> threads, State state) {
  return static_cast<std::size_t>(std::ranges::count(threads, state, &Thread::state));
}

/// After a fault the block still runs to its end, so that no fiber is unwound through the kernel's frames.
class Grid {
 public:
  Grid(SimulatedEntry* entry, const kernel::Launch& launch, int wave_size)
      : threads_(static_cast<std::size_t>(launch.threads * launch.cluster)),
        wave_size_(static_cast<std::size_t>(wave_size)),
        words_(launch.words.begin(), launch.words.end()),
        blocks_(static_cast<std::uint32_t>(
            std::min(launch.blocks / launch.cluster, launch.is_persistent ? persistent_blocks : launch.blocks))) {
    for (const kernel::MappedTensor& map : launch.maps) words_.push_back(std::bit_cast<std::uintptr_t>(&map));
    for (std::uint32_t index = 0; Thread& thread : threads_) {
      thread.index = index++;
      thread.self = context::fiber(std::allocator_arg, context::protected_fixedsize_stack(stack_bytes / launch.cluster),
                                   [this, &thread, entry, words = words_.data()](context::fiber&& scheduler) {
                                     thread.scheduler = std::move(scheduler);
                                     while (!finished_) {
                                       entry(&calls, words);
                                       wait(State::done);
                                     }
                                     return std::move(thread.scheduler);
                                   });
    }
    active = this;
  }

  Grid(const Grid&) = delete;
  Grid& operator=(const Grid&) = delete;

  ~Grid() {
    finished_ = true;
    for (Thread& thread : threads_) resume(thread);
    active = nullptr;
  }

  void run() {
    for (std::uint32_t block = 0; block < blocks_; ++block) run_block(block);
  }

 private:
  void run_block(std::uint32_t block) {
    block_ = block;
    for (Thread& thread : threads_) thread.state = State::ready;
    const std::size_t waves = threads_.size() / wave_size_;
    while (count(threads_, State::done) < threads_.size()) {
      const std::uint32_t events_before = events_;
      for (std::size_t wave = 0; wave < waves; ++wave) {
        run_wave(std::span(threads_).subspan((block % 2 == 0 ? wave : waves - 1 - wave) * wave_size_, wave_size_));
      }
      release(threads_, State::at_barrier, "only some threads of the block reach a barrier");
      const bool any_paused = release(threads_, State::paused, nullptr);
      idle_rounds_ = any_paused && events_ == events_before ? idle_rounds_ + 1 : 0;
      if (idle_rounds_ > 1) note_fault("its threads wait for a signal that never comes");
    }
    if (!fault_.empty()) throw Error(fmt::format("simulated block {}: {}", block, fault_));
  }

  void resume(Thread& thread) {
    current_ = &thread;
    thread.self = std::move(thread.self).resume();
  }

  void wait(State state) {
    Thread& thread = *current_;
    thread.state = state;
    thread.scheduler = std::move(thread.scheduler).resume();
  }

  void note_fault(const char* what) {
    if (fault_.empty()) fault_ = what;
  }

  /// Returns whether any was waiting.
  bool release(std::span<Thread> threads, State state, const char* if_only_some) {
    const std::size_t waiting = count(threads, state);
    if (state != State::paused && count(threads, State::paused) > 0) return false;  // they may yet come
    if (if_only_some != nullptr && waiting > 0 && waiting < threads.size()) note_fault(if_only_some);
    for (Thread& thread : threads) {
      if (thread.state == state) thread.state = State::ready;
    }
    return waiting > 0;
  }

  /// Until each of its threads is at a barrier or done.
  void run_wave(std::span<Thread> wave) {
    for (bool shuffled = true; shuffled;) {
      for (Thread& thread : wave) {
        if (thread.state == State::ready) resume(thread);
      }
      for (Thread& thread : wave) thread.received = wave[(thread.index ^ thread.mask) % wave.size()].offered;
      shuffled = release(wave, State::at_shuffle, "only some threads of a wave reach a shuffle");
    }
  }

  static std::uint32_t shuffle(std::uint32_t word, std::uint32_t mask) {
    Thread& thread = *active->current_;
    thread.offered = word;
    thread.mask = mask;
    active->wait(State::at_shuffle);
    return thread.received;
  }

  static inline Grid* active = nullptr;
  static const SimulatorCalls calls;

  std::vector<Thread> threads_;
  std::size_t wave_size_;
  std::vector<std::uint64_t> words_;
  std::uint32_t blocks_;
  std::uint32_t events_ = 0;
  int idle_rounds_ = 0;
  Thread* current_ = nullptr;
  std::uint32_t block_ = 0;
  bool finished_ = false;
  std::string fault_;
};

const SimulatorCalls Grid::calls{
    .thread_index = [] { return active->current_->index; },
    .block_index = [] { return active->block_; },
    .barrier = [] { active->wait(State::at_barrier); },
    .shuffle = shuffle,
    .fault = [](const char* what) { active->note_fault(what); },
    .encode =
        [](float value, int code) {
          const auto dtype = static_cast<DType>(code);
          return static_cast<std::uint32_t>(encode_float(value, dtype, /*saturate=*/is_f8(dtype)));
        },
    .decode = [](std::uint32_t bits,
                 int code) { return static_cast<float>(decode_float(bits, static_cast<DType>(code))); },
    .block_count = [] { return active->blocks_; },
    .pause =
        [](std::uint32_t events) {
          active->events_ = events;
          active->wait(State::paused);
          return active->fault_.empty();
        },
};

}  // namespace

void run_blocks(SimulatedEntry* entry, const kernel::Launch& launch, int wave_size) {
  static std::mutex one_at_a_time;  // a kernel's shared arrays are static
  const std::scoped_lock lock(one_at_a_time);
  Grid(entry, launch, wave_size).run();
}

}  // namespace fusible::gpu
