#include "kernel/schedule/access.h"

#include <algorithm>

#include "kernel/ir/types.h"

namespace fusible::kernel {
namespace {

Access describe(Access access, ExprId guard, const Expressions& exprs, AxisSet live) {
  access.axes = exprs.axes_of(*access.offset) & live;
  access.guarded = guard ? exprs[guard].axes & live : 0;
  for (const Term& term : access.offset->terms) {
    if (exprs[term.atom].kind == Expr::Kind::axis) continue;
    access.is_affine = false;
    access.irregular |= exprs[term.atom].axes & live;
  }
  AxisSet left = access.axes & ~access.irregular;
  for (Size reach = 1; reach.is_constant();) {
    const std::vector<std::size_t> axes = members(left);
    const auto next = std::ranges::find(
        axes, reach, [&](std::size_t axis) { return access.offset->scale_of(exprs.axes[axis].coordinate); });
    if (next == axes.end()) break;
    access.contiguous.push_back(*next);
    left &= ~only(*next);
    reach = reach * exprs.axes[*next].extent;
  }
  return access;
}

}  // namespace

std::vector<Access> accesses_of(const LoopNest& nest, std::span<const Buffer> buffers) {
  AxisSet live = nest.parallel_axes() | nest.reduction_axes();
  for (std::size_t i = 0; nest.core && i < nest.core->operands.size(); ++i) {
    for (const std::size_t axis : nest.core->operands[i].depth)
      live |= nest.exprs.axes[axis].extent != 1 ? only(axis) : 0;
  }
  std::vector<Access> all;
  for (const ExprId id : nest.needed()) {
    const Expr& load = nest.exprs[id];
    if (load.kind != Expr::Kind::load) continue;
    const Access access{.buffer = load.number, .bytes = element_bytes(load.dtype), .offset = &load.index, .load = id};
    all.push_back(describe(access, load.operands.empty() ? ExprId{} : load.operands[0], nest.exprs, live));
  }
  for (const Store& store : nest.stores) {
    const Access access{.buffer = store.buffer,
                        .bytes = element_bytes(buffers[store.buffer].type.dtype),
                        .offset = &store.offset,
                        .store = &store};
    all.push_back(describe(access, store.guard, nest.exprs, live));
  }
  return all;
}

int tile_within_extent(const Schedule& schedule, const Expressions& exprs, std::size_t axis) {
  return static_cast<int>(
      std::clamp<std::int64_t>(exprs.axes[axis].most().value_or(INT64_MAX), 1, schedule.splits[axis].tile()));
}

Runs runs_of(const Access& access, const Schedule& schedule, const Expressions& exprs, const Machine& machine) {
  Runs runs;
  AxisSet outer = access.axes;
  for (const std::size_t axis : access.contiguous) {
    const int tile = tile_within_extent(schedule, exprs, axis);
    ++runs.inner_axes;
    runs.length *= tile;
    outer &= ~only(axis);
    if (exprs.axes[axis].extent != tile) break;
  }
  for (const std::size_t axis : schedule.order)
    runs.count *= contains(outer, axis) ? tile_within_extent(schedule, exprs, axis) : 1;
  // An odd number of vectors spreads the runs over the banks.
  const int vector = machine.vector_bytes / access.bytes;
  runs.pitch = ((runs.length + 2 * vector - 2) / vector | 1) * vector;
  return runs;
}

std::optional<std::size_t> transposing_axis(const Access& access, const Schedule& schedule) {
  if (access.contiguous.empty()) return {};
  const std::size_t axis = access.contiguous[0];
  const AxisSet own = only(axis) | (schedule.vector_axis ? only(*schedule.vector_axis) : 0);
  const bool is_regular = ((access.irregular | access.guarded) & own) == 0;
  return is_regular && axis != schedule.vector_axis && schedule.splits[axis].lanes > 1 ? std::optional(axis)
                                                                                       : std::nullopt;
}

}  // namespace fusible::kernel
