#include "kernel/lower/lower.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "kernel/lower/accesses.h"
#include "kernel/lower/staging.h"
#include "kernel/lower/sweep.h"

namespace fusible::kernel {
namespace {

// Only the first blocks of a grid start before the last kernel ends, and a later prefetch just gets in a read's way.
// Measured, fewer gain from one where blocks wait at barriers.
constexpr int prefetched_bytes = 8 << 20;
constexpr int prefetched_bytes_with_barriers = 4 << 20;

// Ties the expressions of a nest to its buffers.
class Lowering {
 public:
  Lowering(const LoopNest& nest, const Schedule& schedule, Assumptions& assumptions, const LoweringOptions& options)
      : nest_(&nest),
        schedule_(&schedule),
        options_(&options),
        emitter_(options.block.emitter),
        all_(accesses_of(nest, options.buffers)),
        coordinates_(nest, schedule, *emitter_, assumptions, options.block, options.window, options.threads,
                     [this](ExprId atom) { return values_.value(atom); }),
        accesses_(options.buffers, nest.exprs, schedule, *emitter_, coordinates_, assumptions),
        values_(nest, options.buffers, options.numerics, options.window != nullptr, options.innermost_axis, *emitter_,
                coordinates_, std::bind_front(&Lowering::read, this), options.from_core) {
    for (const std::size_t index : schedule.staged) {
      const Access& access = all_[index];
      tiles_.try_emplace(&access, access, options.buffers[access.buffer].type, nest.exprs, schedule, *emitter_,
                         coordinates_, assumptions);
    }
    if (!emitter_->machine().is_cpu() && options.window == nullptr) emitter_->limit_prefetching(early_blocks());
  }

  void store_all() {
    if (has_tiles(true)) {
      copy_tiles(true);
      emitter_->barrier();
    }
    sweep(*nest_, *schedule_, options_->threads, *emitter_, coordinates_, values_,
          std::bind_front(&Lowering::write, this));
    if (has_tiles(false)) {
      emitter_->barrier();
      copy_tiles(false);
    }
  }

  // A load is 0 outside its own axes already.
  void each_value(ExprId id, DType dtype, const std::function<void(Code, const Coordinates&)>& use) {
    const Expr& own = nest_->exprs[id];
    const AxisSet zeroed = options_->window->zeroed & ~(own.kind == Expr::Kind::load ? own.axes : 0);
    coordinates_.for_each(~AxisSet{0}, [&] {
      Code held = values_.value(id);
      if (const Code inside = coordinates_.inside(zeroed)) held = select(inside, held, held.like(0));
      use(values_.stored_form(held, dtype).value_or(held).spread(schedule_->lanes()), coordinates_);
    });
  }

 private:
  [[nodiscard]] int early_blocks() const {
    const int joined = std::transform_reduce(
        schedule_->order.begin(), schedule_->order.end(), 1, std::multiplies(), [&](std::size_t axis) {
          return contains(nest_->reduction_axes(), axis) ? schedule_->splits[axis].threads : 1;
        });
    int bytes = 1;
    for (const Access& access : all_) {
      const Runs runs = runs_of(access, *schedule_, nest_->exprs, emitter_->machine());
      if (access.load && includes(access.axes, nest_->parallel_axes() & ~nest_->unrolled_axes()))
        bytes += runs.count * runs.length * access.bytes;
    }
    return (joined > emitter_->machine().wave_size ? prefetched_bytes_with_barriers : prefetched_bytes) / bytes;
  }

  // Of blocks that read the same elements one asks for them. What an earlier launch touched is cached already.
  Code prefetches(const Access& access) {
    if (emitter_->machine().is_cpu() || options_->cached.contains(access.buffer)) return {};
    if (options_->window != nullptr)
      return options_->window->prefetches ? emitter_->integer(DType::boolean, 1) : Code{};
    return both(emitter_->integer(DType::boolean, 1), coordinates_.leads_grid(nest_->exprs[access.load].axes));
  }

  [[nodiscard]] bool has_tiles(bool of_loads) const {
    return std::ranges::any_of(tiles_,
                               [&](const auto& tile) { return static_cast<bool>(tile.first->load) == of_loads; });
  }

  void copy_tiles(bool of_loads) {
    for (auto& [access, tile] : tiles_) {
      if (static_cast<bool>(access->load) == of_loads)
        tile.copy(options_->threads, of_loads ? prefetches(*access) : Code{});
    }
  }

  Code read(ExprId load, Code guard) {
    const Access& access = *std::ranges::find(all_, load, &Access::load);
    if (const auto tile = tiles_.find(&access); tile != tiles_.end()) return tile->second.read(guard);
    const Code asks = prefetches(access);
    return accesses_.read(access, guard, asks ? both(asks, guard) : Code{});
  }

  void write(const Store& store) {
    const Access& access = *std::ranges::find(all_, &store, &Access::store);
    const Code value = values_.to_store(store.value, options_->buffers[store.buffer].type.dtype);
    Code guard = both(coordinates_.leads(store.axes), coordinates_.inside(store.axes));
    if (store.guard) guard = both(guard, values_.value(store.guard));
    if (const auto tile = tiles_.find(&access); tile != tiles_.end()) return tile->second.write(guard, value);
    accesses_.write(access, guard, value);
  }

  const LoopNest* nest_;
  const Schedule* schedule_;
  const LoweringOptions* options_;
  Emitter* emitter_;
  std::vector<Access> all_;
  Coordinates coordinates_;
  Accesses accesses_;
  Values values_;
  std::map<const Access*, StagedTile> tiles_;  // in the order of `all_`
};

}  // namespace

void lower(const LoopNest& nest, const Schedule& schedule, Assumptions& assumptions, const LoweringOptions& options) {
  Lowering(nest, schedule, assumptions, options).store_all();
}

void lower_values(const LoopNest& nest, ExprId id, DType dtype, const Schedule& schedule, Assumptions& assumptions,
                  const LoweringOptions& options, const std::function<void(Code, const Coordinates&)>& use) {
  Lowering(nest, schedule, assumptions, options).each_value(id, dtype, use);
}

}  // namespace fusible::kernel
