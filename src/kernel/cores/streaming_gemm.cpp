// A GEMM of few rows. Each lane loads 16 bytes of a weight at a time, unpacks them in registers, and gives them to the
// matrix unit as they lie. They are its first operand, so that up to 8 rows take half the instructions. The waves
// of a block split the depth, and add their results in shared memory.
#include <algorithm>

#include "kernel/cores/fragments.h"

namespace fusible::kernel {
namespace {

constexpr double most_streamed_rows = 128;
constexpr int most_accumulators = 8;  // fragments

// The depths that a lane takes from one load.
int run_of(const Problem& problem, const FragmentLayout& layout) {
  const OperandProfile& weights = problem.operands[1];
  if (weights.along_rows) return std::max(layout.slots, weights.bytes < 1 ? 8 : 1);
  return std::max(bit_ceil(12 / std::max(weights.bytes, 0.1), 32), 8);
}

int row_fragments(const Tile& tile) { return tile.rows / 16; }

StreamingWork gemm_work(const Problem& problem, const Tile& tile, const Machine& machine) {
  const auto& [rows, weights, others] = problem.operands;
  const double waves = 1.0 * tile.threads / machine.wave_size;
  const double row_count =
      std::min<double>(problem.has_groups ? problem.rows / problem.matrices : problem.rows, tile.rows);
  const double padded_rows = tile.rows - (live_rows(problem) <= 8 ? 8 : 0);
  const double weight_count = 1.0 * problem.products * tile.columns * tile.depth;
  const double loaded = weight_count * weights.bytes + padded_rows * tile.depth * rows.bytes;
  const double fragments = padded_rows * problem.products * tile.columns / 256;
  const double unpacking =
      weight_count * (0.5 * weights.instructions + 0.5) + padded_rows * tile.depth * 0.6 * rows.instructions;
  // Weights that lie along the columns are read in short pieces, unless the tile is wide.
  const double scattering = weights.along_rows ? std::max(64.0 / tile.columns, 1.0) : 1;
  // A group with no rows still takes a block, for a moment.
  const double idle =
      problem.has_groups ? 0.2 * (problem.batches - problem.matrices) * ceil_ratio(problem.columns, tile.columns) : 0;
  return {.blocks = tile_count(problem, tile) + idle,
          .turns = ceil_ratio(problem.depth, problem.parts * waves * tile.depth),
          .instructions = 20 + (unpacking + loaded / 8) / machine.wave_size + fragments * tile.depth / 8,
          .bytes = weight_count * weights.bytes * scattering + row_count * tile.depth * rows.bytes,
          .multiply_adds = weight_count * padded_rows,
          .registers = 32 + (256 * fragments + (tile.stages > 1 ? 2.6 : 1) * loaded / 4) / machine.wave_size,
          .shared_bytes =
              1.0 * WaveResults::bytes(static_cast<int>(waves), live_rows(problem), problem.products * tile.columns)};
}

std::vector<Tile> gemm_tiles(const Problem& problem, const Machine& machine, bool is_frugal) {
  const std::optional<FragmentLayout> layout = fragment_layout(machine);
  const double rows = problem.has_groups ? 2 * problem.rows / problem.matrices : problem.rows;
  if (!layout || problem.arithmetic == DType::f32 || rows > most_streamed_rows) return {};
  const int step = layout->depth_lanes() * run_of(problem, *layout);
  // Without a second stage all waves would wait together, and then all unpack together.
  const int most_stages = problem.operands[1].instructions > 0 ? 2 : 1;
  std::vector<Tile> tiles;
  for (const int height : {16, 32, 64}) {
    for (const int columns : {16, 32, 64}) {
      if (height >= 2 * std::max(rows, 16.0) || height * columns * problem.products > 256 * most_accumulators) continue;
      for (const int threads : {128, 256, 512}) {
        for (const int steps : {1, 2, 4}) {
          Tile tile{.rows = height,
                    .columns = columns,
                    .depth = steps * step,
                    .threads = threads,
                    .loops_over_rows = problem.has_groups};
          const double most_registers = std::min(machine.block_registers / threads, 224) * (is_frugal ? 0.5 : 1);
          for (; tile.stages <= most_stages; ++tile.stages) {
            const StreamingWork work = gemm_work(problem, tile, machine);
            const bool fits = work.registers <= most_registers && work.shared_bytes <= machine.shared_bytes;
            if (fits && work.turns >= tile.stages) tiles.push_back(tile);
          }
        }
      }
    }
  }
  return tiles;
}

class StreamingGemm {
 public:
  StreamingGemm(CoreCode& code, const Tile& tile, Code block)
      : code_(&code),
        emitter_(&code.emitter()),
        problem_(&code.problem()),
        tile_(tile),
        layout_(fragment_layout(emitter_->machine()).value()),
        run_(run_of(*problem_, layout_)),
        waves_(tile.threads / emitter_->machine().wave_size),
        across_(tile.columns / 16),
        at_(code.place(tile, block)),
        wave_((emitter_->thread() / emitter_->machine().wave_size).to(DType::i32)),
        row_lane_(layout_.row_lane(emitter_->thread())),
        depth_lane_(layout_.depth_lane(emitter_->thread())),
        results_(*emitter_, waves_, live_rows(*problem_), problem_->products * tile.columns) {}

  void run() && {
    if (!tile_.loops_over_rows) return multiply_tile();
    const Code rows = code_->size(code_->extent(code_->use().rows));
    const Code first = least(greatest(code_->integer(code_->use().span.first, at_.batch), rows.like(0)), rows);
    end_row_ = least(greatest(code_->integer(code_->use().span.end, at_.batch), first), rows);
    emitter_->loop((end_row_ - first + (tile_.rows - 1)) / tile_.rows, [&](Code turn) {
      at_.row = first + turn * tile_.rows;
      multiply_tile();
      emitter_->barrier();
    });
  }

 private:
  [[nodiscard]] Code depth_at(Code turn, int step) const {
    return (turn * waves_ + wave_) * tile_.depth + depth_lane_ * run_ + step * layout_.depth_lanes() * run_;
  }
  [[nodiscard]] int steps() const { return tile_.depth / (layout_.depth_lanes() * run_); }
  // Loads return in order, so one that was not issued a turn ahead would wait for all that were.
  [[nodiscard]] bool is_pipelined(bool is_last) const { return tile_.stages > 1 && !is_last; }
  Code& accumulator(int down, int product, int across) {
    return accumulators_[(down * problem_->products + product) * across_ + across];
  }

  Elements weights(int product, Code depth, bool is_last, bool prefetches = false) {
    const int held = layout_.rows * across_;
    const bool is_ragged = !code_->divides(tile_.columns, code_->extent(code_->use().columns));
    return code_->elements(1 + product, {held, run_, is_ragged, is_last, prefetches}, problem_->arithmetic, at_.batch,
                           at_.column + row_lane_ * held, depth);
  }

  // The rows of other groups are not stored, so those past the end of this one need not be read.
  Code row_to_read(int row) {
    const Code own = at_.row + row_lane_ + row;
    return end_row_ ? select(own < end_row_, own, code_->size(code_->extent(code_->use().rows))) : own;
  }

  std::vector<Code> row_fragments_at(int down, Code depth, bool is_last) {
    std::vector<Elements> rows;
    for (int row = 16 * down; row < 16 * down + std::max(live_rows(*problem_), layout_.row_lanes());
         row += layout_.row_lanes())
      rows.push_back(code_->elements(0, {1, run_, true, is_last, is_pipelined(is_last)}, problem_->arithmetic,
                                     at_.batch, row_to_read(row), depth));
    std::vector<Code> fragments;
    for (int slot = 0; slot < run_; slot += layout_.slots) fragments.push_back(layout_.stacked(rows, slot));
    return fragments;
  }

  // Only the last turn can pass the end of the depth.
  void take_turn(Code turn, bool is_last) {
    std::vector<Code> sums;
    for (const Code held : accumulators_) sums.push_back(emitter_->copy(held));
    for (int step = 0; step < steps(); ++step) {
      const Code depth = depth_at(turn, step);
      std::vector<Elements> patches;
      for (int product = 0; product < problem_->products; ++product)
        patches.push_back(weights(product, depth, is_last, is_pipelined(is_last)));
      for (auto sum = sums.begin(); sum != sums.end();) {
        const auto down = static_cast<int>(sum - sums.begin()) / (problem_->products * across_);
        const std::vector<Code> rows = row_fragments_at(down, depth, is_last);
        for (const Elements& patch : patches) {
          for (int across = 0; across < across_; ++across, ++sum) {
            for (int i = 0; const Code second : rows)
              *sum = multiply_fragments(layout_.dealt(patch, across, across_, i++ * layout_.slots), second, *sum);
          }
        }
      }
    }
    for (std::size_t i = 0; i < sums.size(); ++i) emitter_->update(accumulators_[i], sums[i]);
  }

  void multiply_tile() {
    const int span = waves_ * tile_.depth;
    const Code part = code_->integer(code_->use().part, at_.batch);
    const Code turns = code_->size(floor_div(code_->depth(0), span));
    const Code first = turns * part / problem_->parts;
    const bool is_even = code_->divides(span, code_->depth(0));
    // Nothing uses these reads, but they are prefetched while the launch before is still running. A group may have no
    // rows, and then its weights are not wanted.
    for (int i = 0; !end_row_ && i < steps() * problem_->products; ++i)
      weights(i % problem_->products, depth_at(first, i / problem_->products), true, true);

    accumulators_.clear();
    for (int i = 0; i < row_fragments(tile_) * problem_->products * across_; ++i)
      accumulators_.push_back(emitter_->copy(emitter_->real(DType::f32, 0).spread(layout_.rows * layout_.slots)));
    emitter_->loop(turns * (part + 1) / problem_->parts - first, [&](Code turn) { take_turn(first + turn, false); });
    if (!is_even) {
      const Code has_rest = (turns * waves_ + wave_) * tile_.depth < code_->size(code_->depth(0));
      emitter_->branch(has_rest & equal(part, problem_->parts - 1), [&] { take_turn(turns, true); });
    }
    for (int down = 0; down < row_fragments(tile_); ++down) {
      if (down > 0) emitter_->barrier();
      finish_rows(down);
    }
  }

  void finish_rows(int down) {
    for (int product = 0; product < problem_->products; ++product) {
      std::vector<Code> sums;
      for (int across = 0; across < across_; ++across)
        sums.push_back(emitter_->copy(accumulator(down, product, across)));
      for (int slot = 0; slot < layout_.slots; ++slot) {
        // The slot's row of the second operand, as `row_fragments_at` stacked them.
        const int row = slot / layout_.rows + slot % layout_.rows * layout_.row_lanes();
        if (row >= live_rows(*problem_)) continue;
        std::vector<int> lanes;
        for (int i = 0; i < layout_.rows * across_; ++i)
          lanes.push_back((i % across_ * layout_.rows + i / across_) * layout_.slots + slot);
        const int rows_of_lane = layout_.slots / layout_.rows;
        results_.write(wave_, depth_lane_ * rows_of_lane + row,
                       row_lane_ * (layout_.rows * across_) + product * tile_.columns, emitter_->pick(sums, lanes));
      }
    }
    emitter_->barrier();
    const auto [rows, columns] = epilogue_splits(live_rows(*problem_), tile_.columns, tile_.threads);
    const auto total = [&, lanes = columns.lanes](int product, Code row, Code column) {
      column = column + product * tile_.columns;
      Code sum = results_.read(0, row, column, lanes);
      for (int wave = 1; wave < waves_; ++wave) sum = sum + results_.read(wave, row, column, lanes);
      return sum;
    };
    code_->epilogue(rows, columns, {at_.batch, at_.row + 16 * down, at_.column}, false, emitter_->thread(),
                    tile_.threads, total);
  }

  CoreCode* code_;
  Emitter* emitter_;
  const Problem* problem_;
  Tile tile_;
  FragmentLayout layout_;
  int run_;
  int waves_;
  int across_;  // the fragments of one product's columns
  Place at_;
  Code wave_;
  Code row_lane_;
  Code depth_lane_;
  Code end_row_;  // of a group
  WaveResults results_;
  std::vector<Code> accumulators_;
};

}  // namespace

const Engine streaming_gemm{
    .name = "streaming",
    .is_fitted = true,
    .tiles = gemm_tiles,
    .cost =
        [](const Problem& problem, const Tile& tile, const Machine& machine) {
          return streaming_cost(problem, tile, machine, gemm_work(problem, tile, machine));
        },
    .lower = [](CoreCode& code, const Tile& tile, Code block) { StreamingGemm(code, tile, block).run(); }};

}  // namespace fusible::kernel
