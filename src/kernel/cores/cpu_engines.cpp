// A CPU's cores, as ordinary statements. A block packs its operands as f32, multiplies them a few rows of a strip at a
// time in registers, and runs the epilogue over its tile.
#include <algorithm>
#include <cmath>

#include "kernel/cores/engine.h"
#include "kernel/lower/accumulator.h"
#include "kernel/lower/block_reduce.h"
#include "kernel/math/elementary.h"
#include "kernel/plan/mask_states.h"

namespace fusible::kernel {
namespace {

constexpr int rows_in_registers = 4;
constexpr int steps_to_settle = 8;  // settling after each would cost a tenth of the speed

// A matrix of f32 in a block's own memory. Strips of its rows lie one after another, and in each the rows are adjacent.
struct Panel {
  std::size_t array = 0;
  int strip = 1;
  int depth = 0;

  [[nodiscard]] Code offset(Code row, Code along) const {
    return strip == 1 ? row * depth + along : row / strip * (strip * depth) + along * strip + row % strip;
  }
};

Code least(Code a, Code b) { return apply(Op::min, {a, b}); }
Code greatest(Code a, Code b) { return apply(Op::max, {a, b}); }
Code ceil_quotient(Code count, int unit) { return (count + (unit - 1)) / unit; }

int vector_lanes(const Machine& machine) { return machine.vector_bytes / 4; }
int snug(double count, int most, const Machine& machine) {
  return bit_ceil(std::max<double>(count, vector_lanes(machine)), most);
}

Cost cpu_cost(const Problem& problem, const Tile& /*tile*/, const Machine& machine) {
  const double inner = problem.keys == 0 ? problem.depth * problem.columns * problem.products
                                         : problem.keys * (problem.depth + problem.columns);
  const double batches = problem.has_groups ? 1 : problem.batches / problem.parts;
  const Speed& speed = machine.speed;
  return {.memory = problem.streamed_bytes() / speed.bytes_per_microsecond,
          .arithmetic =
              batches * problem.rows * inner / vector_lanes(machine) / speed.processors / speed.cycles_per_microsecond};
}

class CpuCore {
 public:
  CpuCore(CoreCode& code, const Tile& tile, Code block)
      : code_(code),
        emitter_(code.emitter()),
        use_(&code.use()),
        problem_(code.problem()),
        tile_(tile),
        lanes_(vector_lanes(emitter_.machine())),
        width_(tile.columns) {
    const Place at = code.place(tile, block);
    // Threads take runs of blocks, so a causal head's short and long ones alternate.
    const Code turn = at.row / tile.rows;
    row_ = select(equal(turn % 2, 0), turn / 2, size(ceil_div(code.extent(use_->rows), tile.rows)) - 1 - turn / 2) *
           tile.rows;
    column_ = at.column;
    batch_ = at.batch;
    rows_ = least(size(code.extent(use_->rows)) - row_, number(tile.rows));
  }

  void run_gemm() {
    const Code overlaps =
        greatest(integer(use_->span.first, row_), row_) < least(integer(use_->span.end, row_), row_ + rows_);
    emitter_.branch(overlaps, [&] { multiply(); });
  }
  void run_attention() { attend(); }

 private:
  Code number(int value) { return emitter_.integer(DType::i32, value); }
  Code real(double value) { return emitter_.real(DType::f32, value); }
  Code size(const Size& value) { return code_.size(value); }
  Code integer(ExprId id, Code row) { return code_.integer(id, batch_, row); }

  // Parts take the steps in turn.
  void for_own_steps(Code first, Code end, const std::function<void(Code turn, Code step)>& body) {
    first = first + integer(use_->part, row_);
    emitter_.loop(ceil_quotient(end - first, use_->parts), [&](Code turn) { body(turn, first + turn * use_->parts); });
  }

  Panel panel(int rows, int depth, int strip = 1) {
    return {emitter_.shared_array(DType::f32, rows * depth), strip, depth};
  }
  // The widest strip that divides the rows, and whose sums fit in registers.
  Panel strips(int rows, int depth, int most) {
    return panel(rows, depth, std::min({most & -most, lanes_ >= 16 ? 4 * lanes_ : 2 * lanes_}));
  }

  Code read(const Panel& from, Code row, Code along, int lanes = 1) {
    return emitter_.read(
        {DType::f32, lanes},
        {.is_shared = true, .array = from.array, .offset = from.offset(row, along).var, .alignment = 4});
  }
  void write(const Panel& to, Code offset, Code value) {
    emitter_.write(value, {.is_shared = true, .array = to.array, .offset = offset.var, .alignment = 4});
  }

  // Rows are multiplied a few at a time, so those up to a multiple of that must hold numbers too.
  Code padded_rows() { return ceil_quotient(rows_, rows_in_registers) * rows_in_registers; }

  void for_vectors(Code rows, Code length, const std::function<void(Code row, Code along)>& body) {
    emitter_.loop(rows, [&](Code row) {
      emitter_.loop(ceil_quotient(length, lanes_), [&](Code turn) { body(row, turn * lanes_); });
    });
  }

  void fill(const Panel& to, double value) {
    for_vectors(padded_rows(), number(to.depth),
                [&](Code row, Code along) { write(to, to.offset(row, along), real(value).spread(lanes_)); });
  }

  // Reads along the operand's own lines. It goes to the panel's rows from `at` on.
  void pack(std::size_t which, Code row, Code rows, Code depth, Code length, const Panel& to, int at = 0) {
    const bool along_rows = problem_.operands.at(which).along_rows;
    const int step = !along_rows ? to.strip : to.strip == 1 ? to.depth : 1;
    for_vectors(along_rows ? length : rows, along_rows ? rows : length, [&](Code outer, Code inner) {
      const auto [i, k] = along_rows ? std::pair(inner, outer) : std::pair(outer, inner);
      const Code first = to.offset(i + at, k);
      write(to, step == 1 ? first : first + emitter_.lane(lanes_) * step,
            code_
                .elements(which, along_rows ? Patch{.rows = lanes_} : Patch{.depth = lanes_}, DType::f32, batch_,
                          row + i, depth + k)
                .all());
    });
  }

  // Adds a times b to the sums.
  void accumulate(const Panel& a, const Panel& b, Code length, const Panel& sums) {
    emitter_.loop(number(sums.depth / b.strip), [&](Code strip) {
      emitter_.loop(ceil_quotient(rows_, rows_in_registers), [&](Code group) {
        const Code row = group * rows_in_registers;
        const Code column = strip * b.strip;
        std::vector<Code> held;
        for (int i = 0; i < rows_in_registers; ++i) held.push_back(emitter_.copy(real(0).spread(b.strip)));
        emitter_.loop(length, [&](Code k) {
          const Code line = read(b, column, k, b.strip);
          for (int i = 0; const Code sum : held)
            emitter_.update(sum, fma(read(a, row + i++, k), line, emitter_.copy(sum)));
        });
        for (int i = 0; const Code sum : held) {
          const Code own = row + i++;
          write(sums, sums.offset(own, column), read(sums, own, column, b.strip) + emitter_.copy(sum));
        }
      });
    });
  }

  // Moves the sums to their totals, but for what those cannot hold. In a long chain the errors would otherwise add up.
  void settle(const Panel& totals, const Panel& sums) {
    for_vectors(rows_, number(sums.depth), [&](Code row, Code column) {
      const Code total = read(totals, row, column, lanes_);
      const Code sum = read(sums, row, column, lanes_);
      const Code next = total + sum;
      write(totals, totals.offset(row, column), next);
      write(sums, sums.offset(row, column), rounded_away(total, sum, next));
    });
  }

  void finish(const CoreCode::Results& results) {
    code_.epilogue({.loops = tile_.rows}, {.loops = width_ / lanes_, .lanes = lanes_}, {batch_, row_, column_}, true,
                   emitter_.integer(DType::u32, 0), 1, results);
  }

  void multiply() {
    const Panel a = panel(tile_.rows, tile_.depth);
    const int columns = width_ * problem_.products;
    const Panel b = strips(columns, tile_.depth, columns);
    const Panel sums = panel(tile_.rows, columns);
    const Panel totals = panel(tile_.rows, columns);
    const Code depth = size(code_.depth(0));
    fill(sums, 0);
    fill(totals, 0);
    for_own_steps(number(0), ceil_quotient(depth, tile_.depth), [&](Code turn, Code step) {
      const Code start = step * tile_.depth;
      const Code length = least(depth - start, number(tile_.depth));
      pack(0, row_, padded_rows(), start, length, a);
      for (int i = 0; i < problem_.products; ++i) pack(1 + i, column_, number(width_), start, length, b, i * width_);
      accumulate(a, b, length, sums);
      emitter_.branch(equal((turn + 1) % steps_to_settle, 0), [&] { settle(totals, sums); });
    });
    finish([&](int which, Code row, Code column) {
      const Code total = read(totals, row, column + which * width_, lanes_);
      return total + read(sums, row, column + which * width_, lanes_);
    });
  }

  // Turns a row's scores into weights that are relative to its peak so far, and brings its sums to the same measure.
  void weigh(Code row, Code key, const Panel& scores, const Panel& sums, const Panel& peaks, const Panel& totals) {
    const Elementary elementary(false);
    const SoftmaxUse& softmax = use_->softmax.value();
    const double scale = softmax.scale;
    const Code keys = key + emitter_.lane(tile_.depth);
    const Code is_seen =
        (integer(use_->span.first, row_ + row) - 1 < keys) & (keys < integer(use_->span.end, row_ + row));
    const Code given =
        code_.logits(softmax.logit, read(scores, row, number(0), tile_.depth), batch_, row_ + row, key, false);
    const Code logits = select(is_seen, given, real(-INFINITY));
    const Code before = read(peaks, row, number(0));
    const Code peak = greatest(before, join_lanes(Op::max, logits));
    const Code shift = select(equal(peak, -INFINITY), real(0), peak);
    const Code weights = elementary.exp((logits - shift) * scale);
    const Code decay = elementary.exp((before - shift) * scale);
    write(peaks, peaks.offset(row, number(0)), peak);
    write(totals, totals.offset(row, number(0)),
          fma(read(totals, row, number(0)), decay, join_lanes(Op::add, weights)));
    write(scores, scores.offset(row, number(0)), weights);
    emitter_.loop(number(width_ / lanes_), [&](Code turn) {
      write(sums, sums.offset(row, turn * lanes_), read(sums, row, turn * lanes_, lanes_) * decay);
    });
  }

  void attend() {
    const int padded_head = round_up(code_.most_head(), lanes_);
    const Panel queries = panel(tile_.rows, padded_head);
    const Panel keys = strips(tile_.depth, padded_head, tile_.depth);
    const Panel values = strips(width_, tile_.depth, width_);
    const Panel scores = panel(tile_.rows, tile_.depth);
    const Panel sums = panel(tile_.rows, width_);
    const Panel peaks = panel(tile_.rows, lanes_);
    const Panel totals = panel(tile_.rows, lanes_);
    const Code head = size(code_.depth(0));
    const Code count = number(tile_.depth);
    pack(0, row_, padded_rows(), number(0), head, queries);
    fill(sums, 0);
    fill(peaks, -INFINITY);
    fill(totals, 0);

    const auto take_keys = [&](Code key) {
      pack(1, key, count, number(0), head, keys);
      fill(scores, 0);
      accumulate(queries, keys, head, scores);
      emitter_.loop(rows_, [&](Code row) { weigh(row, key, scores, sums, peaks, totals); });
      pack(2, number(0), number(width_), key, count, values);
      accumulate(scores, values, count, sums);
    };
    const Code end = ceil_quotient(integer(use_->span.end, row_ + rows_ - 1), tile_.depth);
    for_own_steps(integer(use_->span.first, row_) / tile_.depth, end, [&](Code /*turn*/, Code step) {
      const Code key = step * tile_.depth;
      if (problem_.mask != MaskUse::by_square) return take_keys(key);
      // A tile lies within one square.
      const Code state = code_.mask_states(1, batch_, row_, key, false);
      emitter_.branch(state > static_cast<int>(MaskState::hidden), [&] { take_keys(key); });
    });
    finish([&](int which, Code row, Code column) {
      return which == 0 ? read(sums, row, column, lanes_) : read(which == 1 ? peaks : totals, row, number(0));
    });
  }

  CoreCode& code_;
  Emitter& emitter_;
  const CoreUse* use_;
  Problem problem_;
  Tile tile_;
  int lanes_;
  int width_;   // the columns of a tile's result
  Code batch_;  // these three are where the block's tile starts
  Code row_;
  Code column_;
  Code rows_;  // of the tile, that exist
};

}  // namespace

const Engine cpu_gemm{
    .name = "loops",
    .tiles =
        [](const Problem& problem, const Machine& machine, bool /*is_frugal*/) {
          return std::vector<Tile>{{.rows = snug(problem.rows, 256, machine),
                                    .columns = snug(problem.columns, 128 / problem.products, machine),
                                    .depth = snug(problem.depth, 128, machine)}};
        },
    .cost = cpu_cost,
    .lower = [](CoreCode& code, const Tile& tile, Code block) { CpuCore(code, tile, block).run_gemm(); }};

const Engine cpu_attention{
    .name = "loops",
    .tiles =
        [](const Problem& problem, const Machine& machine, bool /*is_frugal*/) {
          return std::vector<Tile>{{.rows = snug(problem.rows, mask_granule, machine),
                                    .columns = round_up(problem.columns, vector_lanes(machine)),
                                    .depth = snug(problem.keys, vector_lanes(machine) >= 16 ? 64 : 32, machine)}};
        },
    .cost = cpu_cost,
    .lower = [](CoreCode& code, const Tile& tile, Code block) { CpuCore(code, tile, block).run_attention(); }};

}  // namespace fusible::kernel
