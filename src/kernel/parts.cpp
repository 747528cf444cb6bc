#include "kernel/parts.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "kernel/walk.h"

namespace fusible::kernel {
namespace {

// Bounds the recursion of everything that follows expressions.
constexpr int most_depth = 64;
// A reduction of at most this many elements may be repeated by every thread that needs it.
constexpr double short_reduction = 8;
// Bounds the code that is written out case by case.
constexpr double most_written_out = 16;

struct Target {
  ValueId value;
  std::size_t buffer = 0;
};

// A part, or else the value at which to cut. Neither, if the targets do not belong together.
struct Attempt {
  std::optional<Part> part;
  ValueId cut;
};

double typical_count(const Expressions& exprs, AxisSet axes) {
  double count = 1;
  for (const std::size_t axis : members(axes)) count *= typical(exprs.axes[axis].extent);
  return count;
}

// Settles which axes are written out, and returns them.
AxisSet write_out_short_axes(Part& part) {
  Expressions& exprs = part.exprs;
  const AxisSet stored = exprs.axes_of(part.stores[0].offset);
  AxisSet written_out = 0;
  for (const std::size_t axis : members(part.rows() | part.columns())) {
    Axis& candidate = exprs.axes[axis];
    const bool is_short = candidate.extent.is_constant() && typical(candidate.extent) <= short_reduction;
    const bool repeats = is_short && !contains(stored, axis) && (stored & part.columns()) != 0;
    candidate.written_out =
        (candidate.written_out || repeats) && typical_count(exprs, written_out | only(axis)) <= most_written_out;
    if (candidate.written_out) written_out |= only(axis);
  }
  return written_out;
}

// The reductions that many threads would repeat, or whose axes do not nest with those of another.
std::vector<ValueId> misfits(Part& part, const Walk& walk) {
  const AxisSet spread = (part.rows() | part.columns()) & ~write_out_short_axes(part);
  std::vector<ValueId> found;
  for (const auto& [id, value] : walk.reductions()) {
    const Expr& reduce = part.exprs[id];
    const AxisSet bound = reduce.number & spread;
    const bool nests = std::ranges::all_of(walk.reductions(), [&](const auto& other) {
      const AxisSet others = part.exprs[other.first].number & spread;
      return includes(bound, others) || includes(others, bound);
    });
    if (bound != 0 && !(nests && includes(reduce.axes | bound, spread))) found.push_back(value);
  }
  return found;
}

bool run_as_one(const Part& part, std::span<const ExprId> needed, std::size_t outer, std::size_t inner) {
  const Axis& slow = part.exprs.axes[outer];
  const Axis& fast = part.exprs.axes[inner];
  if (outer == inner || slow.extent == 1 || fast.extent == 1 || slow.written_out || fast.written_out) return false;
  const auto in_step = [&](const Index& index) {
    return index.scale_of(slow.coordinate) == index.scale_of(fast.coordinate) * fast.extent;
  };
  const auto agrees = [&](ExprId id) {
    const Expr& expr = part.exprs[id];
    if (expr.kind == Expr::Kind::reduce) return contains(expr.number, outer) == contains(expr.number, inner);
    return in_step(expr.index);
  };
  return std::ranges::all_of(part.stores, in_step, &Store::offset) && std::ranges::all_of(needed, agrees);
}

// Two axes that every index treats as one become one: the inner runs on, and the outer stays at 0.
void merge_axes(Part& part) {
  const std::vector<ExprId> needed = part.needed();
  std::vector<Axis>& axes = part.exprs.axes;
  for (std::size_t inner = axes.size(); inner-- > 0;) {
    for (std::size_t outer = axes.size(); outer-- > 0;) {
      if (run_as_one(part, needed, outer, inner)) {
        axes[inner].extent = axes[inner].extent * std::exchange(axes[outer].extent, 1);
      }
    }
  }
}

class Planner {
 public:
  Planner(const Graph& graph, const GenerateOptions& options) : graph_(&graph), options_(options) {
    for (const GraphInput& input : graph.inputs()) {
      sources_[input.value] = plan_.buffers.size();
      plan_.buffers.push_back({.role = Buffer::Role::input, .type = graph.type(input.value)});
    }
    for (const GraphOutput& output : graph.outputs()) add_target(output.value, Buffer::Role::output);
  }

  Plan run() && {
    cut_long_chains();
    while (const ValueId value = next_cut()) cut(value);
    for (std::vector<Target>& targets : launches()) {
      if (!targets.empty()) plan_.launches.push_back(group(std::move(targets)));
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool is_plain() const { return options_.strategy == Strategy::plain; }

  std::size_t add_target(ValueId value, Buffer::Role role) {
    const TensorType& type = graph_->type(value);
    const std::size_t buffer = plan_.buffers.size();
    plan_.buffers.push_back({.role = role, .type = {.dtype = type.dtype, .shape = type.shape}});
    if (type.count() != 0) targets_.push_back({value, buffer});
    return buffer;
  }

  void cut(ValueId value) {
    const auto stored = std::ranges::find(targets_, value, &Target::value);
    sources_[value] = stored == targets_.end() ? add_target(value, Buffer::Role::scratch) : stored->buffer;
  }

  void cut_long_chains() {
    std::vector<int> depth(graph_->value_slots());
    for (const NodeId id : graph_->nodes()) {
      const Node& node = (*graph_)[id];
      const ValueId value = node.outputs[0];
      int longest = 0;
      for (const ValueId input : node.inputs) longest = std::max(longest, depth[input.index]);
      if (longest + 1 < (is_plain() ? 1 : most_depth)) {
        depth[value.index] = longest + 1;
      } else if (!(*graph_)[value].users.empty()) {
        cut(value);
      }
    }
  }

  [[nodiscard]] ValueId next_cut() const {
    for (const Target& target : targets_) {
      if (const ValueId value = attempt({&target, 1}).cut) return value;
    }
    return {};
  }

  // Each target goes in the first launch after those of the cuts that it reads.
  [[nodiscard]] std::vector<std::vector<Target>> launches() const {
    std::vector<std::size_t> launch(graph_->value_slots());
    for (const NodeId id : graph_->nodes()) {
      std::size_t& own = launch[(*graph_)[id].outputs[0].index];
      for (const ValueId input : (*graph_)[id].inputs) {
        const bool is_cut = sources_.contains(input) && graph_->producer(input) != nullptr;
        own = std::max(own, launch[input.index] + (is_cut ? 1 : 0));
      }
    }
    std::vector<std::vector<Target>> all;
    for (const Target& target : targets_) {
      all.resize(std::max(all.size(), launch[target.value.index] + 1));
      all[launch[target.value.index]].push_back(target);
    }
    return all;
  }

  // The largest target starts a part, and takes along all that fit.
  [[nodiscard]] std::vector<Part> group(std::vector<Target> targets) const {
    std::ranges::stable_sort(targets, std::greater{},
                             [&](const Target& target) { return typical(graph_->type(target.value).count()); });
    std::vector<Part> parts;
    while (!targets.empty()) {
      std::vector<Target> together{targets[0]};
      std::vector<Target> left;
      Part part = attempt(together).part.value();
      for (const Target& target : std::span(targets).subspan(1)) {
        together.push_back(target);
        if (std::optional<Part> joined = is_plain() ? std::nullopt : attempt(together).part) {
          part = std::move(*joined);
        } else {
          together.pop_back();
          left.push_back(target);
        }
      }
      if (!is_plain()) merge_axes(part);
      parts.push_back(std::move(part));
      targets = std::move(left);
    }
    return parts;
  }

  [[nodiscard]] Attempt attempt(std::span<const Target> targets) const {
    for (Factors factors;;) {
      Part part{.exprs = Expressions(graph_->facts)};
      IndexSpace space(part.exprs, factors);
      Walk walk(*graph_, sources_, options_.numerics, part.exprs, space);
      const bool placed = add_stores(targets, part, space, walk);
      if (space.finer_factors() && !is_plain()) {
        factors = *space.finer_factors();
      } else {
        return placed ? judge(std::move(part), walk, targets[0].value) : Attempt{};
      }
    }
  }

  bool add_stores(std::span<const Target> targets, Part& part, IndexSpace& space, Walk& walk) const {
    for (const auto& [value, buffer] : targets) {
      const TensorType& type = plan_.buffers[buffer].type;
      std::optional<Position> position = part.stores.empty() ? Position{} : walk.place(value);
      if (!position) return false;
      for (std::size_t i = position->size(); i < type.dims().size(); ++i) {
        position->push_back(space.add_axes({value, i}, type.dims()[i]));
      }
      const Element to = walk.element(type, *position);
      part.stores.push_back({buffer, to.offset, to.guard, walk.compute(value, *position)});
    }
    return true;
  }

  static Attempt judge(Part part, const Walk& walk, ValueId first) {
    if (walk.wanted_cut()) return {.cut = walk.wanted_cut()};
    std::vector<ValueId> suspects = misfits(part, walk);
    if (!suspects.empty()) {
      // The part's own value cannot be cut from it, but the reductions that it clashes with can.
      for (const auto& [id, value] : walk.reductions()) suspects.push_back(value);
      std::erase(suspects, first);
      if (!suspects.empty()) return {.cut = suspects[0]};
    }
    // A store that left out a row axis would be lost when that axis is empty.
    const AxisSet rows = part.rows();
    const auto spans_rows = [&](const Store& store) { return includes(part.exprs.axes_of(store.offset), rows); };
    if (part.stores.size() > 1 && !std::ranges::all_of(part.stores, spans_rows)) return {};
    return {.part = std::move(part)};
  }

  const Graph* graph_;
  GenerateOptions options_;
  Sources sources_;
  std::vector<Target> targets_;
  Plan plan_;
};

}  // namespace

std::vector<ExprId> Part::needed() const {
  std::vector<bool> marked(exprs.size());
  for (const Store& store : stores) {
    marked[store.value.index] = true;
    if (store.guard) marked[store.guard.index] = true;
    for (const Term& term : store.offset.terms) marked[term.atom.index] = true;
  }
  std::vector<ExprId> found;
  for (auto index = static_cast<std::uint32_t>(exprs.size()); index-- > 0;) {
    if (!marked[index]) continue;
    found.push_back({index});
    for (const ExprId child : exprs[{index}].children()) marked[child.index] = true;
  }
  std::ranges::reverse(found);
  return found;
}

AxisSet Part::columns() const {
  AxisSet bound = 0;
  for (const ExprId id : needed()) {
    if (exprs[id].kind == Expr::Kind::reduce) bound |= exprs[id].number;
  }
  for (const std::size_t axis : members(bound)) {
    if (exprs.axes[axis].extent == 1) bound &= ~only(axis);
  }
  return bound;
}

AxisSet Part::rows() const {
  AxisSet stored = 0;
  for (const Store& store : stores) stored |= exprs.axes_of(store.offset);
  for (const std::size_t axis : members(stored)) {
    if (exprs.axes[axis].extent == 1) stored &= ~only(axis);
  }
  return stored & ~columns();
}

Plan plan_parts(const Graph& region, const GenerateOptions& options) { return Planner(region, options).run(); }

}  // namespace fusible::kernel
