#include "kernel/plan/loop_nest.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

namespace fusible::kernel {
namespace {

// A reduction of at most this many elements may be repeated by every thread that needs it.
constexpr double short_reduction = 8;

// Whether the axis is summed across rows that are reduced too. Unrolling it would change how a row is added up.
bool crosses_rows(const LoopNest& nest, std::size_t axis) {
  AxisSet contiguous = 0;
  for (const ExprId id : nest.needed()) {
    const Expr& load = nest.exprs[id];
    if (load.kind != Expr::Kind::load || !contains(load.axes, axis)) continue;
    for (const Term& term : load.index.terms) contiguous |= term.scale == 1 ? nest.exprs[term.atom].axes : 0;
  }
  const auto binds = [&](AxisSet some, AxisSet none) {
    return std::ranges::any_of(nest.needed(), [&](ExprId id) {
      return nest.exprs[id].reduces() && (nest.exprs[id].number & some) != 0 && (nest.exprs[id].number & none) == 0;
    });
  };
  return binds(contiguous, only(axis)) && binds(only(axis), contiguous);
}

bool is_within_word(const LoopNest& nest, std::size_t axis) {
  const ExprId matrix = nest.largest_load();
  return matrix && !contains(nest.exprs[matrix].axes, axis);
}

// Settles which axes are unrolled, and returns them.
AxisSet unroll_short_axes(LoopNest& nest) {
  Expressions& exprs = nest.exprs;
  const AxisSet stored = nest.stores[0].axes;
  AxisSet unrolled = 0;
  for (const std::size_t axis : members(nest.parallel_axes() | nest.reduction_axes())) {
    Axis& candidate = exprs.axes[axis];
    const bool is_short = candidate.extent.is_constant() && typical(candidate.extent) <= short_reduction;
    const bool repeats =
        is_short && !contains(stored, axis) && (stored & nest.reduction_axes()) != 0 && !crosses_rows(nest, axis);
    // A thread should unpack all the weights that share a word.
    const bool unpacks = is_short && nest.is_product && !contains(stored, axis) && is_within_word(nest, axis);
    candidate.is_unrolled =
        (candidate.is_unrolled || repeats || unpacks) && typical_count(exprs, unrolled | only(axis)) <= most_unrolled;
    if (candidate.is_unrolled) unrolled |= only(axis);
  }
  return unrolled;
}

// The reductions that many threads would repeat, or whose axes do not nest with those of another. A chunk's column
// sums may cross the reductions of its rows.
std::vector<ExprId> misfits(const Graph& graph, LoopNest& nest, const Walk& walk) {
  const AxisSet spread = (nest.parallel_axes() | nest.reduction_axes()) & ~unroll_short_axes(nest);
  const auto may_cross = [&](ValueId value) { return graph.producer(value)->attributes["crossed"] == true; };
  const auto is_product = [&](ValueId value) { return graph.producer(value)->attributes["product"] == true; };
  // Beside a product, a statistic of its rows, such as a norm, costs less to repeat than to launch.
  const auto may_repeat = [&](ExprId id, ValueId value) {
    if (is_product(value)) return graph.producer(value)->attributes["within_chunk"] == true;
    return std::ranges::any_of(walk.reductions(), [&](const auto& other) {
      return is_product(other.second) && nest.exprs[other.first].number == nest.exprs[id].number;
    });
  };
  std::vector<ExprId> found;
  for (const auto& [id, value] : walk.reductions()) {
    const Expr& reduce = nest.exprs[id];
    const AxisSet bound = reduce.number & spread;
    const bool nests = std::ranges::all_of(walk.reductions(), [&, own = value](const auto& other) {
      const AxisSet others = nest.exprs[other.first].number & spread;
      if ((bound & others) == 0 && (may_cross(own) || may_cross(other.second))) return true;
      return includes(bound, others) || includes(others, bound);
    });
    if (bound != 0 && !(nests && (includes(reduce.axes | bound, spread) || may_repeat(id, value)))) found.push_back(id);
  }
  return found;
}

bool run_as_one(const LoopNest& nest, std::span<const ExprId> needed, std::size_t outer, std::size_t inner) {
  const Axis& slow = nest.exprs.axes[outer];
  const Axis& fast = nest.exprs.axes[inner];
  if (outer == inner || slow.extent == 1 || fast.extent == 1 || slow.is_unrolled || fast.is_unrolled) return false;
  const auto in_step = [&](const Index& index) {
    return index.scale_of(slow.coordinate) == index.scale_of(fast.coordinate) * fast.extent;
  };
  const auto agrees = [&](ExprId id) {
    const Expr& expr = nest.exprs[id];
    return in_step(expr.index) && (!expr.binds() || contains(expr.number, outer) == contains(expr.number, inner));
  };
  const auto stores_alike = [&](const Store& store) {
    return contains(store.axes, outer) == contains(store.axes, inner) && in_step(store.offset);
  };
  return std::ranges::all_of(nest.stores, stores_alike) && std::ranges::all_of(needed, agrees);
}

// Two axes that every index treats as one become one: the inner runs on, and the outer stays at 0.
void merge_axes(LoopNest& nest) {
  const std::vector<ExprId> needed = nest.needed();
  std::vector<Axis>& axes = nest.exprs.axes;
  for (std::size_t inner = axes.size(); inner-- > 0;) {
    for (std::size_t outer = axes.size(); outer-- > 0;) {
      if (run_as_one(nest, needed, outer, inner)) {
        axes[inner].extent = axes[inner].extent * std::exchange(axes[outer].extent, 1);
      }
    }
  }
}

// A store that left out a parallel axis would be repeated along it, and lost when it is empty. The
// statistics of an online softmax may: they are stored only beside its values.
Attempt if_stores_agree(LoopNest nest) {
  AxisSet spread = nest.parallel_axes() & ~nest.unrolled_axes();
  if (nest.core && nest.core->parts > 1 && nest.core->softmax) spread &= ~only(nest.core->columns);
  if (!std::ranges::all_of(nest.stores, [&](const Store& store) { return includes(store.axes, spread); })) return {};
  return {.nest = std::move(nest)};
}

Attempt judge(const Graph& graph, LoopNest& nest, const Walk& walk, ValueId first) {
  nest.is_product = std::ranges::any_of(walk.reductions(), [&](const auto& reduction) {
    return graph.producer(reduction.second)->attributes["product"] == true;
  });
  std::vector<ExprId> suspects = misfits(graph, nest, walk);
  if (!suspects.empty()) {
    // The nest's own value cannot be taken out of it, but the reductions that it clashes with can.
    for (const auto& [id, value] : walk.reductions()) suspects.push_back(id);
    for (const ExprId id : suspects) {
      const ValueId value = walk.statistic_of(id);
      if (value != first) return {.lacks = {value, "many threads would repeat its reduction"}};
    }
  }
  return if_stores_agree(std::move(nest));
}

Attempt judge_core(const Graph& graph, const Sources& sources, LoopNest nest, const Walk& walk, ValueId first) {
  for (Axis& axis : nest.exprs.axes) axis.is_unrolled = false;
  merge_axes(nest);
  if (const ValueId value = fit_core(graph, sources, walk, first, nest)) {
    return {.lacks = {value, "a core reads it from memory, or its epilogue is not pointwise"}};
  }
  return if_stores_agree(std::move(nest));
}

bool add_store(const Graph& graph, const Target& target, LoopNest& nest, IndexSpace& space, Walk& walk) {
  const TensorType type{graph.type(target.value).dtype, graph.type(target.value).shape};
  std::optional<Position> position =
      nest.stores.empty() ? Position{} : walk.place(target.value, target.is_materialised);
  if (!position) return false;
  for (std::size_t i = position->size(); i < type.dims().size(); ++i) {
    position->push_back(space.add_axes({target.value, i}, type.dims()[i]));
  }
  Element to = walk.element(type, *position);
  const AxisSet axes = nest.exprs.axes_of(to.offset);
  if (target.scatter != nullptr) {
    const Element updated = walk.updated(*target.scatter, *position);
    to = {updated.offset, nest.exprs.both(to.guard, updated.guard)};
  }
  const ExprId value =
      target.is_materialised ? walk.compute(target.value, *position) : walk.at(target.value, *position);
  nest.stores.push_back({target.buffer, axes, to.offset, to.guard, value});
  return true;
}

}  // namespace

std::vector<ExprId> Store::roots() const {
  std::vector named{value};
  if (guard) named.push_back(guard);
  for (const Term& term : offset.terms) named.push_back(term.atom);
  return named;
}

std::vector<ExprId> LoopNest::roots() const {
  std::vector<ExprId> named;
  for (const Store& store : stores) std::ranges::copy(store.roots(), std::back_inserter(named));
  return named;
}

std::vector<ExprId> LoopNest::needed() const { return exprs.needed(roots()); }

ExprId LoopNest::largest_load() const { return exprs.largest_load(needed()); }

AxisSet LoopNest::reduction_axes() const {
  AxisSet bound = 0;
  for (const ExprId id : needed()) {
    if (exprs[id].reduces()) bound |= exprs[id].number;
  }
  for (const std::size_t axis : members(bound)) {
    if (exprs.axes[axis].extent == 1) bound &= ~only(axis);
  }
  return bound;
}

AxisSet LoopNest::parallel_axes() const {
  AxisSet stored = 0;
  for (const Store& store : stores) stored |= store.axes;
  for (const std::size_t axis : members(stored)) {
    if (exprs.axes[axis].extent == 1) stored &= ~only(axis);
  }
  return stored & ~reduction_axes();
}

AxisSet LoopNest::unrolled_axes() const {
  AxisSet unrolled = 0;
  for (std::size_t axis = 0; axis < exprs.axes.size(); ++axis)
    unrolled |= exprs.axes[axis].is_unrolled ? only(axis) : 0;
  return unrolled;
}

Attempt make_nest(const Graph& graph, const Sources& sources, const Rounding& rounding, std::span<const Target> targets,
                  bool is_plain) {
  for (Factors factors;;) {
    LoopNest nest{.exprs = Expressions(graph.facts)};
    IndexSpace space(nest.exprs, factors);
    Walk walk(graph, sources, rounding, nest.exprs, space);
    const bool placed =
        std::ranges::all_of(targets, [&](const Target& target) { return add_store(graph, target, nest, space, walk); });
    if (space.finer_factors() && !is_plain) {
      factors = *space.finer_factors();
      continue;
    }
    if (!placed) return {};
    if (walk.to_materialise())
      return {.lacks = {walk.to_materialise(), "it is needed at too many places, or out of order"}};
    if (!walk.products().empty()) return judge_core(graph, sources, std::move(nest), walk, targets[0].value);
    Attempt attempt = judge(graph, nest, walk, targets[0].value);
    if (attempt.nest && !is_plain) merge_axes(*attempt.nest);
    return attempt;
  }
}

}  // namespace fusible::kernel
