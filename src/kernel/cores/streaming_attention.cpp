// Attention of few queries, as in flash decoding. Keys and values stream through registers into the matrix unit, and
// each wave keeps an online softmax over its own keys. The waves of a block merge theirs in shared memory.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernel/cores/fragments.h"
#include "kernel/lower/block_reduce.h"
#include "kernel/math/conversions.h"
#include "kernel/plan/mask_states.h"

namespace fusible::kernel {
namespace {

constexpr double most_streamed_queries = 64;
// No other engine skips keys by a mask for few queries, and in decoding a cache is seldom full.
constexpr double filled_share = 0.8;
constexpr int head_run = 8;         // the elements of a head that a lane takes from one load
constexpr int turns_to_a_look = 8;  // at the mask, whose reads are then in flight together
constexpr int turn_bits = 4;        // of each in a list of those turns

StreamingWork attention_work(const Problem& problem, const Tile& tile, const Machine& machine) {
  const auto& [queries, keys, values] = problem.operands;
  const double waves = 1.0 * tile.threads / machine.wave_size;
  const double key_count = tile.depth * problem.depth;
  const double value_count = 1.0 * tile.depth * tile.columns;
  const double bytes = key_count * keys.bytes + value_count * values.bytes;
  const double unpacking = 0.6 * (key_count * keys.instructions + value_count * values.instructions) + value_count / 2;
  const double held = 16 * (problem.depth / 2 + tile.columns);
  return {.blocks = tile_count(problem, tile),
          .turns = ceil_ratio(problem.keys * problem.visible_share(), problem.parts * waves * tile.depth),
          .instructions = 80 + (unpacking + bytes / 4 + 16.0 * tile.columns + 160.0 * tile.depth) / machine.wave_size,
          .bytes = bytes,
          .multiply_adds = 16 * (key_count + value_count),
          .registers = 24 + (held + tile.stages * bytes / 4) / machine.wave_size,
          .shared_bytes = 1.0 * WaveResults::bytes(static_cast<int>(waves), live_rows(problem), tile.columns)};
}

std::vector<Tile> attention_tiles(const Problem& problem, const Machine& machine, bool is_frugal) {
  if (!fragment_layout(machine) || problem.arithmetic == DType::f32 || problem.rows > most_streamed_queries) return {};
  // Half of a value's head at a time means reading the keys twice, so a frugal tile first gives up its second stage.
  const bool is_plain = problem.depth <= 128 && problem.operands[1].is_load && problem.operands[2].is_load;
  const int columns = bit_ceil(std::max(problem.columns, 16.0), is_frugal && !is_plain ? 64 : 128);
  std::vector<Tile> tiles;
  for (const int threads : {128, 256}) {
    for (const int keys : {16, 32}) {
      Tile tile{.rows = 16, .columns = columns, .depth = keys, .threads = threads};
      for (; tile.stages <= (is_frugal ? 1 : 2); ++tile.stages) {
        const StreamingWork work = attention_work(problem, tile, machine);
        const bool is_least = keys == 16 && tile.stages == 1;
        const bool fits = work.registers <= (keys == 16 ? 250 : 160) && (tile.stages == 1 || work.turns > 2);
        if ((is_least || fits) && work.shared_bytes <= machine.shared_bytes) tiles.push_back(tile);
      }
    }
  }
  return tiles;
}

class StreamingAttention {
 public:
  StreamingAttention(CoreCode& code, const Tile& tile, Code block)
      : code_(&code),
        emitter_(&code.emitter()),
        problem_(&code.problem()),
        softmax_(&code.use().softmax.value()),
        tile_(tile),
        layout_(fragment_layout(emitter_->machine()).value()),
        waves_(tile.threads / emitter_->machine().wave_size),
        key_fragments_(tile.depth / 16),
        value_fragments_(std::min(8 / layout_.rows, tile.columns / 16)),
        has_ragged_keys_(!code.divides(tile.depth, code.extent(softmax_->keys))),
        at_(code.place(tile, block)),
        wave_((emitter_->thread() / emitter_->machine().wave_size).to(DType::i32)),
        row_lane_(layout_.row_lane(emitter_->thread())),
        depth_lane_(layout_.depth_lane(emitter_->thread())),
        results_(*emitter_, waves_, live_rows(*problem_), tile.columns) {}

  void run() && {
    const CoreUse& use = code_->use();
    const Code last_row = code_->size(code_->extent(use.rows) - 1);
    const Code end = code_->integer(use.span.end, at_.batch, least(at_.row + 15, last_row));
    // Parts and waves take turns, so that all have work where only the first keys are seen.
    const Code turn = code_->integer(use.part, at_.batch) * waves_ + wave_;
    first_key_ = (code_->integer(use.span.first, at_.batch, at_.row) / tile_.depth + turn) * tile_.depth;
    const Code turns = (end - first_key_ + (stride() - 1)) / stride();
    // Nothing uses these reads, but they are prefetched while the launch before is still running.
    read_keys(first_key_, true, true);
    read_values(first_key_, true, true);

    start(last_row);
    if (!softmax_->mask_state) {
      emitter_->loop(turns, [&](Code own) { take_turn(first_key_ + own * stride()); });
    } else if (code_->exprs().axes[softmax_->keys].most().value_or(INT64_MAX) <= turns_to_a_look * stride()) {
      take_visible_turns(turns.like(0), turns);  // which spares the registers of a loop
    } else {
      emitter_->loop((turns + (turns_to_a_look - 1)) / turns_to_a_look,
                     [&](Code look) { take_visible_turns(look, turns); });
    }
    merge_waves();
  }

 private:
  /// One of the queries that a lane has a share of. One past the end stands for the last.
  struct Query {
    Code row;
    Code first_key;
    Code end_key;
    Code peak;
    Code total;  // of the lane's own weights
  };

  static Code least(Code a, Code b) { return apply(Op::min, {a, b}); }
  [[nodiscard]] int stride() const { return problem_->parts * waves_ * tile_.depth; }
  [[nodiscard]] int head_steps() const {
    return static_cast<int>(ceil_ratio(code_->most_head(), layout_.depth_lanes() * head_run));
  }
  [[nodiscard]] bool is_pipelined() const { return tile_.stages > 1; }
  [[nodiscard]] int held_keys() const { return layout_.slots * key_fragments_; }
  [[nodiscard]] Code real(double value) const { return emitter_->real(DType::f32, value); }
  [[nodiscard]] Code power(Code exponent) const {
    return apply(Op::estimate_exp2, {exponent * (softmax_->scale * std::numbers::log2e)});
  }
  [[nodiscard]] Code shift_for(Code peak) const { return select(equal(peak, -INFINITY), real(0), peak); }

  [[nodiscard]] Code across_lanes(Op op, Code value, int stride, int count) const {
    for (int mask = stride; mask < stride * count; mask *= 2)
      value = apply(op, {value, apply(Op::shuffle_xor, {value, emitter_->integer(DType::u32, mask)})});
    return value;
  }
  [[nodiscard]] Code across_keys(Op op, Code value) const {
    return across_lanes(op, value, layout_.depth_stride, layout_.depth_lanes());
  }

  Elements head_patch(std::size_t operand, Patch patch, Code row, int step) {
    const int span = layout_.depth_lanes() * head_run;
    patch.may_pass_depth = !code_->depth(0).is_constant() || (step + 1) * span > code_->depth(0).offset();
    return code_->elements(operand, patch, problem_->arithmetic, at_.batch, row, depth_lane_ * head_run + step * span);
  }

  std::vector<Elements> read_keys(Code key, bool may_pass_keys, bool prefetches) {
    const int held = layout_.rows * key_fragments_;
    const Patch patch{.rows = held, .depth = head_run, .may_pass_rows = may_pass_keys, .prefetches = prefetches};
    std::vector<Elements> patches;
    for (int step = 0; step < head_steps(); ++step)
      patches.push_back(head_patch(1, patch, key + row_lane_ * held, step));
    return patches;
  }

  std::vector<Elements> read_values(Code key, bool may_pass_keys, bool prefetches) {
    const int held = layout_.rows * value_fragments_;
    const bool is_ragged = !code_->divides(tile_.columns, code_->extent(code_->use().columns));
    const Patch patch{held, held_keys(), is_ragged, may_pass_keys, prefetches};
    std::vector<Elements> patches;
    for (int column = 0; column < tile_.columns; column += 16 * value_fragments_) {
      patches.push_back(code_->elements(2, patch, problem_->arithmetic, at_.batch,
                                        at_.column + row_lane_ * held + column, key + depth_lane_ * held_keys()));
    }
    return patches;
  }

  void start(Code last_row) {
    const Span& span = code_->use().span;
    for (int row = 0; row < std::max(live_rows(*problem_), layout_.row_lanes()); row += layout_.row_lanes()) {
      const Code own = least(at_.row + row_lane_ + row, last_row);
      queries_.push_back({own, code_->integer(span.first, at_.batch, own), code_->integer(span.end, at_.batch, own),
                          emitter_->copy(real(-INFINITY)), emitter_->copy(real(0))});
    }
    for (int step = 0; step < head_steps(); ++step) {
      std::vector<Elements> rows;
      for (const Query& query : queries_)
        rows.push_back(head_patch(0, {.depth = head_run, .may_pass_rows = false}, query.row, step));
      for (int slot = 0; slot < head_run; slot += layout_.slots)
        query_fragments_.push_back(layout_.stacked(rows, slot));
    }
    for (int i = 0; i < tile_.columns / 16; ++i) accumulators_.push_back(emitter_->copy(zeros()));
  }

  [[nodiscard]] Code zeros() const { return real(0).spread(layout_.rows * layout_.slots); }

  void take_visible_turns(Code look, Code turns) {
    const Code first = look * turns_to_a_look;
    Code visible = emitter_->integer(DType::u32, 0);  // a bit for each turn
    for (int turn = 0; turn < turns_to_a_look; ++turn) {
      const Code key = first_key_ + (first + turn) * stride() + depth_lane_ * held_keys();
      for (const Query& query : queries_) {
        const Code state = join_lanes(Op::max, code_->mask_states(held_keys(), at_.batch, query.row, key, true));
        visible = visible |
                  select(equal(state, static_cast<int>(MaskState::hidden)), visible.like(0), visible.like(1 << turn));
      }
    }
    visible = across_lanes(Op::bit_or, visible, 1, emitter_->machine().wave_size);
    // A list of the visible turns, so that a loop can read a turn ahead.
    Code list = visible.like(0);
    Code count = turns.like(0);
    for (int turn = turns_to_a_look; turn-- > 0;) {
      const Code is_taken = equal(visible & (1 << turn), 1 << turn) & (first + turn < turns);
      list = select(is_taken, list * (1 << turn_bits) + turn, list);
      count = select(is_taken, count + 1, count);
    }
    emitter_->loop(count, [&](Code place) {
      const Code turn = apply(Op::shift_right, {list, place.to(DType::u32) * turn_bits}) & ((1 << turn_bits) - 1);
      take_turn(first_key_ + (first + turn.to(DType::i32)) * stride());
    });
  }

  // Returns the query's weights, relative to its peak so far, and the decay of what came before.
  std::pair<Code, Code> weigh(const Query& query, Code scores, Code key) {
    Code logits = code_->logits(softmax_->logit, scores, at_.batch, query.row, key, has_ragged_keys_, is_pipelined());
    const bool sees_all =
        query.first_key.integer() == 0 && query.end_key.var == code_->size(code_->extent(softmax_->keys)).var;
    if (has_ragged_keys_ || !sees_all) {
      const Code keys = key + emitter_->lane(held_keys());
      logits = select((query.first_key - 1 < keys) & (keys < query.end_key), logits, real(-INFINITY));
    }
    const Code before = emitter_->copy(query.peak);
    const Code peak = across_keys(Op::max, apply(Op::max, {before, join_lanes(Op::max, logits)}));
    const Code weights = power(logits - shift_for(peak));
    const Code decay = power(before - shift_for(peak));
    emitter_->update(query.total, fma(emitter_->copy(query.total), decay, join_lanes(Op::add, weights)));
    emitter_->update(query.peak, peak);
    return {weights, decay};
  }

  void take_turn(Code key) {
    const std::vector<Elements> keys = read_keys(key, has_ragged_keys_, is_pipelined());
    const std::vector<Elements> values = read_values(key, has_ragged_keys_, is_pipelined());
    std::vector<Code> scores(key_fragments_, zeros());
    for (int which = 0; which < key_fragments_; ++which) {
      for (int depth = 0; const Code queries : query_fragments_) {
        const Code second = layout_.dealt(keys[depth / head_run], which, key_fragments_, depth % head_run);
        scores[which] = multiply_fragments(queries, second, scores[which]);
        depth += layout_.slots;
      }
    }
    std::vector<Code> weights;
    std::vector<Code> decays;
    for (int row = 0; const Query& query : queries_) {
      std::tie(weights.emplace_back(), decays.emplace_back()) =
          weigh(query, layout_.columns(scores, row++), key + depth_lane_ * held_keys());
    }
    // Rows that cannot exist get no weights, so their accumulators stay 0.
    weights.resize(layout_.rows, real(0).spread(held_keys()));
    decays.resize(layout_.rows, real(0));
    const Code decay = emitter_->pick(decays, layout_.lanes_of([](int row, int /*slot*/) { return row; }));
    for (int i = 0; const Code accumulator : accumulators_) {
      Code sum = emitter_->copy(accumulator) * decay;
      for (int first = 0; first < held_keys(); first += layout_.slots) {
        const Code own = emitter_->pick(
            weights, layout_.lanes_of([&](int row, int slot) { return row * held_keys() + first + slot; }));
        const Code second = layout_.dealt(values[i / value_fragments_], i % value_fragments_, value_fragments_, first);
        sum = multiply_fragments(narrow(own, problem_->arithmetic), second, sum);
      }
      emitter_->update(accumulator, sum);
      ++i;
    }
  }

  void merge_waves() {
    const Code peak_column = code_->size(tile_.columns);
    for (int i = 0; const Query& query : queries_) {
      const Code row = row_lane_ + i * layout_.row_lanes();
      for (int first = 0; first < std::ssize(accumulators_); first += value_fragments_) {
        std::vector<Code> sums;
        for (int which = 0; which < value_fragments_; ++which)
          sums.push_back(emitter_->copy(accumulators_[first + which]));
        results_.write(wave_, row, depth_lane_ * (layout_.slots * value_fragments_) + 16 * first,
                       layout_.columns(sums, i));
      }
      const std::vector statistics{emitter_->copy(query.peak), across_keys(Op::add, emitter_->copy(query.total))};
      results_.write(wave_, row, peak_column, emitter_->pick(statistics, {0, 1}), equal(depth_lane_, 0));
      ++i;
    }
    emitter_->barrier();

    const auto [rows, columns] = epilogue_splits(live_rows(*problem_), tile_.columns, tile_.threads);
    const auto merged = [&, lanes = columns.lanes](int which, Code row, Code column) {
      std::vector<Code> peaks;
      for (int wave = 0; wave < waves_; ++wave) peaks.push_back(results_.read(wave, row, peak_column, 1));
      Code peak = peaks[0];
      for (const Code own : std::span(peaks).subspan(1)) peak = apply(Op::max, {peak, own});
      if (which == 1) return peak;
      Code sum = real(0);
      for (int wave = 0; wave < waves_; ++wave) {
        const Code share = power(peaks[wave] - shift_for(peak));
        const Code own =
            which == 0 ? results_.read(wave, row, column, lanes) : results_.read(wave, row, peak_column + 1, 1);
        // Keys that a finite mask hides weigh their values in full, and their sum may overflow.
        sum = sum + select(equal(share, 0), share, share * own);
      }
      return sum;
    };
    code_->epilogue(rows, columns, at_, false, emitter_->thread(), tile_.threads, merged);
  }

  CoreCode* code_;
  Emitter* emitter_;
  const Problem* problem_;
  const SoftmaxUse* softmax_;
  Tile tile_;
  FragmentLayout layout_;
  int waves_;
  int key_fragments_;
  int value_fragments_;  // that one load of a lane is dealt to
  bool has_ragged_keys_;
  Place at_;
  Code wave_;
  Code row_lane_;
  Code depth_lane_;
  Code first_key_;  // of the wave
  WaveResults results_;
  std::vector<Query> queries_;
  std::vector<Code> query_fragments_;
  std::vector<Code> accumulators_;
};

}  // namespace

const Engine streaming_attention{
    .name = "streaming",
    .is_fitted = true,
    .tiles = attention_tiles,
    .cost =
        [](const Problem& problem, const Tile& tile, const Machine& machine) {
          Cost cost = streaming_cost(problem, tile, machine, attention_work(problem, tile, machine));
          if (problem.mask == MaskUse::by_logit) cost.memory *= filled_share;
          return cost;
        },
    .lower = [](CoreCode& code, const Tile& tile, Code block) { StreamingAttention(code, tile, block).run(); }};

}  // namespace fusible::kernel
