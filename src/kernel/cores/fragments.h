#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "kernel/cores/engine.h"

// What the two streaming engines share.
namespace fusible::kernel {

/// How a wave's lanes hold the 16 x 16 operands and the result of `Op::multiply_fragments`.
///
/// A lane has `slots` depths of each of `rows` rows. Any depth may stand in any slot of any lane, so long as both
/// operands agree. That lets a lane use the elements of a wide load as they lie.
struct FragmentLayout {
  int rows = 1;
  int slots = 1;
  int row_stride = 1;  // between the lanes that differ in their rows
  int depth_stride = 1;

  [[nodiscard]] int row_lanes() const { return 16 / rows; }
  [[nodiscard]] int depth_lanes() const { return 16 / slots; }
  /// The lanes with one value of this have the same rows of the first operand, and so of the result. Of the second
  /// operand they have adjacent rows, from `rows` times this one on.
  [[nodiscard]] Code row_lane(Code thread) const { return (thread / row_stride % row_lanes()).to(DType::i32); }
  /// Its columns of the result are adjacent too, from `slots` times this one on.
  [[nodiscard]] Code depth_lane(Code thread) const { return (thread / depth_stride % depth_lanes()).to(DType::i32); }

  /// For each lane of a fragment, which lies row by row.
  template <class Function>
  [[nodiscard]] std::vector<int> lanes_of(Function of_row_and_slot) const {
    std::vector<int> lanes;
    for (int lane = 0; lane < rows * slots; ++lane) lanes.push_back(of_row_and_slot(lane / slots, lane % slots));
    return lanes;
  }

  /// A fragment from a patch for each of the lane's rows. The first stands in for those that are missing.
  [[nodiscard]] Code stacked(const std::vector<Elements>& patches, int depth) const {
    std::vector<Code> own;
    for (const Elements& patch : patches) own.push_back(patch.take({0}, depth, slots));
    const auto count = static_cast<int>(own.size());
    return own[0].emitter->regroup(own, lanes_of([&](int row, int slot) { return row % count * slots + slot; }));
  }

  /// Fragment `which` of `count` that a patch is dealt to, row by row in turn.
  [[nodiscard]] Code dealt(const Elements& patch, int which, int count, int depth) const {
    std::vector<int> own;
    for (int row = 0; row < rows; ++row) own.push_back(row * count + which);
    return patch.take(own, depth, slots);
  }

  /// The lane's adjacent columns in one of its rows, where the second operands were dealt.
  [[nodiscard]] Code columns(const std::vector<Code>& results, int row) const {
    std::vector<int> lanes;
    for (int slot = 0; slot < slots; ++slot) {
      for (int which = 0; which < std::ssize(results); ++which) lanes.push_back((which * rows + row) * slots + slot);
    }
    return results[0].emitter->pick(results, lanes);
  }
};

/// None where the matrix unit wants each element in several lanes, or there is no such unit.
inline std::optional<FragmentLayout> fragment_layout(const Machine& machine) {
  if (machine.matrix_unit == MatrixUnit::mma) return FragmentLayout{2, 4, 4, 1};
  if (machine.matrix_unit == MatrixUnit::mfma) return FragmentLayout{1, 4, 1, 16};
  if (machine.matrix_unit == MatrixUnit::wmma_gfx12) return FragmentLayout{1, 8, 1, 16};
  return std::nullopt;
}

inline Code multiply_fragments(Code first, Code second, Code accumulator) {
  return accumulator.emitter->apply(Op::multiply_fragments, DType::f32, {first, second, accumulator});
}

/// The rows of a 16-row fragment that can exist.
inline int live_rows(const Problem& problem) {
  return bit_ceil(static_cast<double>(problem.most_rows.value_or(16)), 16);
}

/// The rows of f32 in shared memory through which the waves of a block hand their results to the epilogue.
class WaveResults {
 public:
  static int bytes(int waves, int rows, int width) { return 4 * waves * rows * (width + padding); }

  /// The nests of a launch share one array, since a block runs only one of them.
  WaveResults(Emitter& emitter, int waves, int rows, int width)
      : emitter_(&emitter),
        rows_(rows),
        pitch_(width + padding),
        array_(emitter.launch().shared.empty() ? emitter.shared_array(DType::f32, waves * rows * pitch_) : 0) {}

  /// A row that cannot exist is dropped.
  void write(Code wave, Code row, Code column, Code value, Code guard = {}) const {
    Address to = address(wave * rows_ + row, column, value.lanes());
    to.guard = both(guard, rows_ < 16 ? row < rows_ : Code{}).var;
    emitter_->write(value, to);
  }
  [[nodiscard]] Code read(int wave, Code row, Code column, int lanes) const {
    return emitter_->read({DType::f32, lanes}, address(row + wave * rows_, column, lanes));
  }

 private:
  static constexpr int padding = 4;  // spreads the rows over the banks, and has room for a row's statistics

  [[nodiscard]] Address address(Code row, Code column, int lanes) const {
    return {.is_shared = true,
            .array = array_,
            .offset = (row * pitch_ + column).var,
            .alignment = std::min(4 * lanes, 16)};
  }

  Emitter* emitter_;
  int rows_;
  int pitch_;
  std::size_t array_;
};

/// Deals a result of so many rows and columns out to a block's threads, for the epilogue.
inline std::pair<Split, Split> epilogue_splits(int rows, int columns, int threads) {
  const int lanes = bit_ceil(ceil_ratio(rows * columns, threads), 8);
  const int row_threads =
      std::min(rows, static_cast<int>(std::bit_floor(static_cast<unsigned>(threads * lanes / columns))));
  return {{.steps = rows / row_threads, .threads = row_threads}, {.threads = columns / lanes, .lanes = lanes}};
}

/// What a wave of a streaming engine does in one turn of its loop, and how many it takes.
struct StreamingWork {
  double blocks = 1;
  double turns = 1;
  double instructions = 0;
  double bytes = 0;  // that it reads, from whichever level has them
  double multiply_adds = 0;
  double registers = 0;  // of a thread
  double shared_bytes = 0;
};

Cost streaming_cost(const Problem& problem, const Tile& tile, const Machine& machine, const StreamingWork& work);

}  // namespace fusible::kernel
