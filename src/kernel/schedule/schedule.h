#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/plan/loop_nest.h"

namespace fusible::kernel {

/// How one axis is dealt out. A coordinate is `(((block * loops + loop) * steps + step) * threads + thread) * lanes
/// + lane`, which may pass the axis's extent. Steps are unrolled, and so are the lanes of all but the vector axis.
struct Split {
  Size blocks = 1;
  Size loops = 1;  // at most: the last block runs only those that it needs
  int steps = 1;
  int threads = 1;
  int lanes = 1;
  int thread_stride = 1;  // the axis's `thread` is `index in the block / thread_stride % threads`

  /// The coordinates of one turn of the loop.
  [[nodiscard]] int tile() const { return steps * threads * lanes; }
  bool operator==(const Split&) const = default;
};

struct Engine;

/// What a block of a core works on at a time.
struct Tile {
  const Engine* engine = nullptr;
  std::string_view name;  // the engine's
  int rows = 0;
  int columns = 0;  // of each product, or of the values
  int depth = 0;    // or the keys of attention: of a stage, or of a wave's turn
  int threads = 1;
  int stages = 1;                // of operands, in shared memory or in registers
  int cluster = 1;               // blocks that share their columns
  bool loops_over_rows = false;  // one block takes all the rows of a group
  bool is_persistent = false;    // see `Kernel::is_persistent`
  bool is_frugal = false;        // its epilogue holds little in registers
  DType handed = DType::f32;     // the type in which the epilogue gets the result
  bool operator==(const Tile&) const = default;
};

/// Who computes each point of a loop nest. Lowering follows it and makes no choice of its own.
struct Schedule {
  std::vector<Split> splits;               // of each axis
  std::vector<std::size_t> order;          // the axes of extent other than 1, fastest in threads and blocks first
  std::optional<std::size_t> vector_axis;  // whose lanes are those of the statements
  std::vector<std::size_t> staged;         // of `accesses_of`: their tiles pass through shared memory
  bool is_reversed = false;                // the first block takes the last tile
  int threads = 1;                         // those in use, which a block may exceed
  std::optional<Tile> tile;                // of a nest with a core, in place of all else

  [[nodiscard]] int lanes() const { return vector_axis ? splits[*vector_axis].lanes : 1; }
  [[nodiscard]] Size blocks() const;
  [[nodiscard]] AxisSet looped_axes() const;
  bool operator==(const Schedule&) const = default;
};

/// Works out what follows from the choices: the threads' strides, a reduction axis's loops and a parallel one's blocks.
void complete(Schedule& schedule, const Expressions& exprs, AxisSet reduction_axes);

/// The choices, as "i1(vector=8 threads=128 steps=4) i0(threads=2) staged=1 reversed". A tile prints
/// as "warpgroups 128x256x64 threads=384 stages=4 cluster=2", and is found among the candidates by that text.
std::string to_string(const Schedule& schedule, AxisSet reduction_axes);
/// Throws `Error` on text that is no schedule of the nest. The result may yet be illegal.
Schedule parse_schedule(std::string_view text, const LoopNest& nest);

/// The axes of a schedule as its loops nest, outermost first: parallel axes, then those that fewer reductions run over.
std::vector<std::size_t> loop_order(const Schedule& schedule, const LoopNest& nest);

/// How many of the machine's blocks must act as one to have so many threads.
int cluster_size(int threads, const Machine& machine);

/// A thread adds at most this many terms in a row plainly. A longer sum carries its rounding errors forward.
constexpr int most_plain_terms = 32;

}  // namespace fusible::kernel
