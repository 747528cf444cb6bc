#include "kernel/cores/core_code.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "kernel/ir/types.h"
#include "kernel/math/conversions.h"

namespace fusible::kernel {
namespace {

constexpr std::int64_t most_patch_depth = 32;

// A cast that only rounds to the wanted type is left until the lanes are in their order, where it costs nothing.
ExprId before_rounding(const Expressions& exprs, ExprId id, DType dtype) {
  const Expr& own = exprs[id];
  const bool rounds = own.applies(Primitive::cast) && own.dtype == dtype && own.number == 0;
  return rounds && exprs[own.operands[0]].dtype == DType::f32 ? own.operands[0] : id;
}

}  // namespace

Code Elements::take(const std::vector<int>& rows, int first, int count) const {
  std::vector<int> lanes;
  for (const int row : rows) {
    for (int depth = first; depth < first + count; ++depth) lanes.push_back(lanes_[row * depth_ + depth]);
  }
  const Code picked = pieces_[0].emitter->regroup(pieces_, std::move(lanes));
  return picked.dtype() == stored_type(dtype_) ? picked : narrow(picked, dtype_);
}

Code Elements::all() const {
  std::vector<int> rows(lanes_.size() / depth_);
  std::iota(rows.begin(), rows.end(), 0);
  return take(rows, 0, depth_);
}

Size CoreCode::batches() const {
  Size count = 1;
  for (const std::size_t axis : use().batch) count = count * extent(axis);
  return count;
}

Shape CoreCode::padded_depths(const Operand& operand) const {
  Shape padded;
  std::int64_t room = most_patch_depth;
  for (const std::size_t axis : operand.depth) {
    const Size& own = extent(axis);
    const bool is_short = own.is_constant() && own.offset() < room;
    const std::int64_t unit = is_short ? static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(own.offset())) : room;
    padded.push_back(axis == operand.depth.back() ? own : ceil_div(own, unit) * unit);
    room /= unit;
  }
  return padded;
}

Size CoreCode::depth(std::size_t operand) const { return product(padded_depths(use().operands[operand])); }

Size CoreCode::row_tiles(const Tile& tile) const {
  const Size& rows = extent(use().rows);
  return tile.loops_over_rows ? min(rows, 1) : ceil_div(rows, tile.rows * tile.cluster) * tile.cluster;
}

Size CoreCode::blocks(const Tile& tile) const {
  return batches() * row_tiles(tile) * ceil_div(extent(use().columns), tile.columns);
}

Place CoreCode::place(const Tile& tile, Code block) const {
  block = block.to(DType::u32);
  const auto next = [&](const Size& count, int unit) {
    if (count == 1) return size(0);
    const Code divisor = emitter_->size(count).to(DType::u32);
    return (std::exchange(block, block / divisor) % divisor).to(DType::i32) * unit;
  };
  const Code row = next(row_tiles(tile), tile.rows);
  const Code column = next(ceil_div(extent(use().columns), tile.columns), tile.columns);
  return {block.to(DType::i32), row, column};
}

Window CoreCode::window_at(Code batch) const {
  Window window{.thread = emitter_->integer(DType::u32, 0)};
  batch = batch.to(DType::u32);
  for (const std::size_t axis : use().batch | std::views::reverse) {
    const Code count = emitter_->size(extent(axis)).to(DType::u32);
    window.starts[axis] = axis == use().batch.front() ? batch : batch % count;
    batch = batch / count;
  }
  return window;
}

Schedule CoreCode::schedule(std::size_t inner, const Split& split) const {
  Schedule made{.splits = std::vector<Split>(exprs().axes.size()), .order = {inner}};
  made.splits[inner] = split;
  if (split.lanes > 1) made.vector_axis = inner;
  made.order.insert(made.order.end(), use().batch.begin(), use().batch.end());
  return made;
}

LoweringOptions CoreCode::options(const Window& window) const {
  return {.buffers = program_->buffers, .block = window.thread, .window = &window};
}

Code CoreCode::value(ExprId id, DType dtype, const Schedule& schedule, const LoweringOptions& options) {
  Code made;
  emitter_->in_place([&] {
    lower_values(*nest_, id, dtype, schedule, *assumptions_, options,
                 [&](Code code, const Coordinates&) { made = code; });
  });
  return made.dtype() == stored_type(dtype) ? made : narrow(made, dtype);
}

Code CoreCode::integer(ExprId id, Code batch, Code row, DType dtype) {
  Window window = window_at(batch);
  if (row) window.starts[use().rows] = row;
  return value(id, DType::i64, schedule(use().rows, {}), options(window)).to(dtype);
}

Elements CoreCode::elements(std::size_t which, const Patch& patch, DType dtype, Code batch, Code row, Code depth) {
  const Operand& operand = use().operands[which];
  Window window = window_at(batch);
  window.starts[operand.rows] = row;
  window.overhanging = patch.may_pass_rows ? only(operand.rows) : 0;
  window.prefetches = patch.prefetches;
  Schedule dealt = schedule(operand.rows, {.lanes = patch.rows});
  std::map<std::size_t, int> strides{{operand.rows, patch.depth}};  // among the patch's elements

  const Shape padded = padded_depths(operand);
  Code rest = depth.to(DType::u32);
  for (int i = 0, taken = 1; const std::size_t axis : operand.depth) {
    const Size& own = padded[i++];
    const bool is_outermost = axis == operand.depth.back();
    const bool is_whole = !is_outermost && own.is_constant() && own.offset() * taken <= patch.depth;
    dealt.splits[axis].lanes = is_whole ? static_cast<int>(own.offset()) : patch.depth / taken;
    dealt.order.push_back(axis);
    strides[axis] = std::exchange(taken, taken * dealt.splits[axis].lanes);
    const Code count = emitter_->size(own).to(DType::u32);
    window.starts[axis] = is_outermost ? rest : is_whole ? rest.like(0) : rest % count;
    rest = rest / count;
    if (is_outermost ? patch.may_pass_depth : own != extent(axis)) window.overhanging |= only(axis);
    window.zeroed |= only(axis);
  }

  // A few adjacent elements are better read as the unrolled lanes of a longer vector.
  const auto lanes = [&](std::size_t axis) { return dealt.splits[axis].lanes; };
  const std::optional<std::size_t> contiguous = contiguous_axis(exprs(), operand);
  const std::size_t longest = std::ranges::max(operand.depth, {}, lanes);
  const std::size_t vector = contiguous && lanes(*contiguous) >= std::min(4, lanes(longest)) && lanes(*contiguous) > 1
                                 ? *contiguous
                             : lanes(longest) > 1 ? longest
                                                  : operand.rows;
  dealt.vector_axis = lanes(vector) > 1 ? std::optional(vector) : std::nullopt;

  Elements made(dtype, patch.depth);
  made.lanes_.resize(static_cast<std::size_t>(patch.rows) * patch.depth);
  const auto add_piece = [&](Code piece, const Coordinates& coordinates) {
    int first = 0;
    for (const auto& [axis, stride] : strides) first += coordinates.unrolled_lane(axis) * stride;
    for (int lane = 0; lane < piece.lanes(); ++lane)
      made.lanes_[first + lane * strides.at(vector)] = static_cast<int>(made.pieces_.size()) * piece.lanes() + lane;
    made.pieces_.push_back(piece);
  };
  emitter_->in_place([&] {
    lower_values(*nest_, before_rounding(exprs(), operand.value, dtype), dtype, dealt, *assumptions_, options(window),
                 add_piece);
  });
  if (std::ranges::any_of(made.pieces_, [&](Code piece) { return piece.dtype() != made.pieces_[0].dtype(); })) {
    for (Code& piece : made.pieces_) piece = piece.dtype() == stored_type(dtype) ? piece : narrow(piece, dtype);
  }
  return made;
}

Code CoreCode::along_keys(ExprId id, DType dtype, Code scores, int lanes, const Place& at, bool may_pass_keys,
                          bool prefetches) {
  const std::size_t keys = use().softmax.value().keys;
  Window window = window_at(at.batch);
  window.starts[use().rows] = at.row;
  window.starts[keys] = at.column;
  window.overhanging = may_pass_keys ? only(keys) : 0;
  window.prefetches = prefetches;
  Schedule along = schedule(keys, {.lanes = lanes});
  along.order.push_back(use().rows);
  LoweringOptions given = options(window);
  given.from_core = [&](ExprId /*id*/, const Coordinates& /*coordinates*/) { return scores; };
  return value(id, dtype, along, given);
}

Code CoreCode::logits(ExprId logit, Code scores, Code batch, Code row, Code key, bool may_pass_keys, bool prefetches) {
  return along_keys(logit, DType::f32, scores, scores.lanes(), {batch, row, key}, may_pass_keys, prefetches);
}

Code CoreCode::mask_states(int lanes, Code batch, Code row, Code key, bool may_pass_keys) {
  return along_keys(use().softmax.value().mask_state, DType::i32, {}, lanes, {batch, row, key}, may_pass_keys, false);
}

void CoreCode::epilogue(Split rows, Split columns, const Place& at, bool is_aligned, Code thread, int threads,
                        const Results& results) {
  const CoreUse& own = use();
  Window window = window_at(at.batch);
  window.starts[own.rows] = at.row;
  window.starts[own.columns] = at.column;
  window.thread = thread;
  window.overhanging = is_aligned ? 0 : only(own.rows);
  rows.thread_stride = columns.threads;
  rows.blocks = ceil_div(extent(own.rows), rows.loops * rows.tile());
  columns.blocks = ceil_div(extent(own.columns), columns.loops * columns.tile());
  Schedule dealt = schedule(own.columns, columns);
  dealt.order.insert(dealt.order.begin() + 1, own.rows);
  dealt.splits[own.rows] = rows;
  dealt.threads = rows.threads * columns.threads;

  LoweringOptions given = options(window);
  given.threads = threads;
  given.from_core = [&](ExprId id, const Coordinates& coordinates) {
    const auto which = static_cast<int>(std::ranges::find(own.results, id) - own.results.begin());
    const Code result = results(which, coordinates.from_start(own.rows), coordinates.from_start(own.columns));
    return own.softmax && which == 1 ? result * own.softmax->logit_scale : result;
  };
  emitter_->in_place([&] { lower(*nest_, dealt, *assumptions_, given); });
}

}  // namespace fusible::kernel
