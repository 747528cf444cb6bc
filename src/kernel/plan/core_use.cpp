#include "kernel/plan/core_use.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "kernel/plan/decompose.h"
#include "kernel/plan/key_range.h"
#include "kernel/plan/loop_nest.h"

namespace fusible::kernel {
namespace {

constexpr std::size_t most_products = 2;

// Each step returns the value to materialise, or none to go on.
class CoreFitter {
 public:
  CoreFitter(const Graph& graph, const Sources& sources, const Walk& walk, ValueId first_target, LoopNest& nest)
      : graph_(&graph),
        sources_(&sources),
        walk_(&walk),
        first_target_(first_target),
        nest_(&nest),
        exprs_(&nest.exprs) {}

  ValueId run() && {
    if (const ValueId cut = gather_results()) return cut;
    const ExprId result = use_.results[0];
    if (!is_attention(result) && !statistics_.empty()) return value(statistics_[0]);
    if (const ValueId cut = is_attention(result) ? fit_attention(result) : fit_products()) return cut;
    if (const ValueId cut = fit_groups(met(result).group)) return cut;

    for (Operand& operand : use_.operands) {
      operand.offset = first_offset(operand);
      formats_.push_back(format_of(operand.value));
    }
    for (const DType narrow : {DType::bf16, DType::f16}) {
      const auto fits = [&](DType format) { return converts_exactly(format, narrow); };
      if (std::ranges::all_of(formats_, fits)) use_.arithmetic = narrow;
    }
    const Index part = expr(result).index;
    use_.part = exprs_->add({.kind = Expr::Kind::index, .index = part});
    if (!part.terms.empty()) use_.parts = static_cast<int>(met(result).node->attributes["parts"].integer());
    use_.batch = members(nest_->parallel_axes() & ~only(use_.rows) & ~only(use_.columns));
    nest_->core = std::move(use_);
    return {};
  }

 private:
  [[nodiscard]] const Expr& expr(ExprId id) const { return (*exprs_)[id]; }
  [[nodiscard]] const Product& met(ExprId id) const { return walk_->products().at(id); }
  [[nodiscard]] ValueId value(ExprId id) const { return met(id).result; }
  [[nodiscard]] bool is_attention(ExprId id) const { return expr(id).kind == Expr::Kind::online; }
  [[nodiscard]] bool is_statistic(ExprId id) const {
    return is_attention(id) && expr(id).primitive != Primitive::matmul;
  }
  [[nodiscard]] AxisSet operand_axes(ExprId id, std::size_t side) const { return expr(expr(id).operands[side]).axes; }
  ExprId integer(const Size& size) { return exprs_->add({.kind = Expr::Kind::index, .index = {size}}); }

  [[nodiscard]] AxisSet live(AxisSet axes) const {
    for (const std::size_t axis : members(axes)) {
      if (exprs_->axes[axis].extent == 1) axes &= ~only(axis);
    }
    return axes;
  }

  std::size_t longest(AxisSet axes) {
    const std::vector<std::size_t> choices = members(live(axes));
    if (choices.empty()) return exprs_->add_axis(1);
    return std::ranges::max(choices, {}, [&](std::size_t axis) { return typical(exprs_->axes[axis].extent); });
  }

  [[nodiscard]] bool needs_core(ExprId id) const {
    return !expr(id).reduces() ||
           std::ranges::any_of(exprs_->binders(expr(id).children()), [&](ExprId inner) { return needs_core(inner); });
  }

  // The epilogue is pointwise, and all its products are read where they lie, from one first operand.
  ValueId gather_results() {
    std::vector<ExprId> binders = exprs_->binders(nest_->roots());
    std::ranges::copy_if(binders, std::back_inserter(statistics_), [&](ExprId id) { return is_statistic(id); });
    std::erase_if(binders, [&](ExprId id) { return is_statistic(id); });
    std::vector<ValueId> cuts;  // the best first
    for (const auto& [id, reduced] : walk_->reductions()) {
      if (std::ranges::count(binders, id) == 0 || reduced == first_target_) continue;
      if (!needs_core(id)) return reduced;
      cuts.push_back(reduced);
    }
    for (const ExprId id : binders) {
      if (!expr(id).reduces()) use_.results.push_back(id);
    }
    if (use_.results.empty()) return value(statistics_.empty() ? walk_->products().begin()->first : statistics_[0]);
    const ExprId first = use_.results[0];
    bool all_fit = true;
    for (const ExprId id : use_.results) {
      const bool goes_along = !is_attention(first) && !is_attention(id) && use_.results.size() <= most_products &&
                              expr(id).operands[0] == expr(first).operands[0] &&
                              expr(id).number == expr(first).number && expr(id).index == expr(first).index &&
                              operand_axes(id, 1) == operand_axes(first, 1) && met(id).group == met(first).group;
      const bool fits = met(id).is_direct && binders.size() == use_.results.size() && (id == first || goes_along);
      if (!fits && value(id) != first_target_) return value(id);
      use_.values.push_back(value(id));
      if (value(id) != first_target_) cuts.push_back(value(id));
      all_fit &= fits;
    }
    if (all_fit || binders.size() == 1) return {};
    // Failing all else, the first target, which a later one then reads at other places.
    return cuts.empty() ? first_target_ : cuts.front();
  }

  // What is stored is then no larger or wider than it need be.
  [[nodiscard]] ValueId before_views(ValueId value) const {
    if (sources_->contains(value)) return value;
    const Node& node = *graph_->producer(value);
    const bool widens = node.primitive == Primitive::cast && is_float(graph_->type(node.inputs[0]).dtype) &&
                        converts_exactly(graph_->type(node.inputs[0]).dtype, graph_->type(value).dtype);
    const bool moves = node.primitive == Primitive::reshape || node.primitive == Primitive::transpose ||
                       node.primitive == Primitive::broadcast;
    return widens || moves ? before_views(node.inputs[0]) : value;
  }

  // An integer that a cast only widens is as exact in a narrower float.
  [[nodiscard]] DType format_of(ExprId id) const {
    const Expr& own = expr(id);
    const DType source = own.applies(Primitive::cast) ? expr(own.operands[0]).dtype : own.dtype;
    return is_integer(source) && converts_exactly(source, own.dtype) ? source : own.dtype;
  }

  // Of the operands from `first_side` on, one that is not inlined must be a load, and summed along one axis.
  [[nodiscard]] ValueId check_operands(ExprId id, std::size_t first_side, Inlined inlined) const {
    const std::vector<ValueId>& operands = met(id).node->inputs;
    for (std::size_t side = 2; side-- > first_side;) {
      const ExprId own = expr(id).operands[side];
      const bool may_inline = inlined == Inlined::both || (inlined == Inlined::weights && side == 1);
      if ((may_inline || expr(own).kind == Expr::Kind::load) && exprs_->binders({own}).empty()) continue;
      if (!sources_->contains(before_views(operands[side]))) return before_views(operands[side]);
      if (!sources_->contains(operands[side])) return operands[side];
    }
    if (inlined != Inlined::neither || members(live(expr(id).number)).size() <= 1) return {};
    for (std::size_t side = first_side; side < 2; ++side) {
      if (!sources_->contains(operands[side])) return operands[side];
    }
    // Only a product that shares its axes with another is left.
    return value(id);
  }

  [[nodiscard]] Inlined inlined_in(ExprId product) const {
    return static_cast<Inlined>(met(product).node->attributes["inlined"].integer());
  }

  // The fields of a word come first, and then the axis along which words are adjacent.
  std::vector<std::size_t> depth_of(ExprId product) {
    std::vector<std::size_t> axes = members(live(expr(product).number));
    if (axes.empty()) return {exprs_->add_axis(1)};
    std::ranges::reverse(axes);
    if (const ExprId matrix = exprs_->largest_load(exprs_->needed({expr(product).operands[1]}))) {
      const Index& offset = expr(matrix).index;
      std::ranges::stable_sort(axes, {},
                               [&](std::size_t axis) { return std::abs(typical_stride(*exprs_, offset, axis)); });
    }
    return axes;
  }

  ValueId fit_products() {
    for (const ExprId id : use_.results) {
      if (const ValueId cut = check_operands(id, 0, inlined_in(id))) return cut;
    }
    const ExprId first = use_.results[0];
    const std::vector<std::size_t> depth = depth_of(first);
    const AxisSet kept = ~expr(first).number;
    use_.rows = longest(operand_axes(first, 0) & ~operand_axes(first, 1) & kept);
    const AxisSet matrices = met(first).group != nullptr ? exprs_->axes_of(met(first).group->matrix) : 0;
    use_.columns = longest(operand_axes(first, 1) & ~operand_axes(first, 0) & kept & ~matrices);
    use_.operands = {{expr(first).operands[0], use_.rows, depth}};
    for (const ExprId id : use_.results) use_.operands.push_back({expr(id).operands[1], use_.columns, depth});
    use_.span = {integer(0), integer(exprs_->axes[use_.rows].extent)};
    return {};
  }

  ValueId fit_groups(const Group* group) {
    if (group == nullptr) return {};
    const bool is_aligned = group->row.constant == 0 && includes(only(use_.rows), live(exprs_->axes_of(group->row))) &&
                            exprs_->most(group->row) == exprs_->axes[use_.rows].extent - 1;
    if (!is_aligned) return use_.values[0] != first_target_ ? use_.values[0] : met(use_.results[0]).node->inputs[0];
    for (Store& store : nest_->stores) {
      store.axes |= exprs_->axes_of(group->matrix);
      store.guard = exprs_->both(store.guard, group->owns);
    }
    use_.span = {group->first_row, group->end_row};
    use_.has_groups = true;
    return {};
  }

  [[nodiscard]] bool is_head(std::size_t axis) const {
    return exprs_->facts().less_equal(exprs_->axes[axis].extent, most_head_size) == Truth::yes;
  }

  ValueId gather_statistics(ExprId weighted) {
    use_.results.resize(3);
    for (const ExprId id : statistics_) {
      if (expr(id).operands[0] != expr(weighted).operands[0] || expr(id).index != expr(weighted).index)
        return value(id);
      use_.results[expr(id).primitive == Primitive::reduce_max ? 1 : 2] = id;
    }
    return {};
  }

  // Where no core fits, it asks for the attention itself to be stored. That does not help, so the plan fails.
  ValueId fit_attention(ExprId id) {
    if (const ValueId cut = gather_statistics(id)) return cut;
    const std::vector<ExprId> operands = expr(id).operands;
    const std::vector<ExprId> inner = exprs_->binders({operands[0]});
    for (const auto& [reduction, reduced] : walk_->reductions()) {
      if (std::ranges::count(inner, reduction) > 0) return reduced;
    }
    if (inner.size() != 1 || expr(inner[0]).kind != Expr::Kind::product) return value(id);
    const ExprId scores = inner[0];
    if (!met(scores).is_direct || met(scores).group != nullptr) return value(id);
    if (const ValueId cut = check_operands(id, 1, inlined_in(scores))) return cut;
    if (const ValueId cut = check_operands(scores, 0, inlined_in(scores))) return cut;

    const std::size_t keys = longest(expr(id).number);
    const std::vector<std::size_t> head = depth_of(scores);
    const AxisSet in_queries = operand_axes(scores, 0);
    use_.rows = longest(in_queries & ~operand_axes(scores, 1) & ~operand_axes(id, 1) & ~expr(scores).number);
    use_.columns = longest(operand_axes(id, 1) & ~expr(operands[0]).axes & ~only(keys));
    if (contains(live(in_queries), keys) || !is_head(use_.columns) ||
        !std::ranges::all_of(head, [&](std::size_t axis) { return is_head(axis); }))
      return value(id);

    use_.operands = {{expr(scores).operands[0], use_.rows, head},
                     {expr(scores).operands[1], keys, head},
                     {operands[1], use_.columns, {keys}}};
    use_.values.push_back(value(scores));
    const Attributes& attributes = met(id).node->attributes;
    formats_.push_back(attributes["weights"].dtype());
    const KeyRange range = find_key_range(*exprs_, operands[0], use_.rows, keys);
    use_.span = range.keys;
    use_.softmax = {keys, range.logit, range.scale, range.scale * attributes["online"].number()};
    if (operands.size() > 2) fit_mask(id, static_cast<int>(attributes["granule"].integer()), *use_.softmax);
    return {};
  }

  void fit_mask(ExprId id, int granule, SoftmaxUse& softmax) {
    const std::vector<ExprId> operands = expr(id).operands;
    const bool follows_rows = met(id).row == Index::of(exprs_->axes[use_.rows].coordinate);
    if (granule > 1 && contains(expr(operands[2]).axes, use_.rows) && !follows_rows) return;
    const KeyRange unmasked = find_key_range(*exprs_, operands[3], use_.rows, softmax.keys);
    const ExprId ratio = exprs_->constant(unmasked.scale / softmax.logit_scale, DType::f32);
    const bool has_same_keys = unmasked.keys.first == use_.span.first && unmasked.keys.end == use_.span.end;
    softmax.unmasked =
        has_same_keys ? exprs_->apply(Primitive::mul, DType::f32, {unmasked.logit, ratio}) : softmax.logit;
    softmax.mask_state = operands[2];
    softmax.granule = granule;
  }

  ExprId first_offset(const Operand& operand) {
    const Expr load = expr(operand.value);
    if (load.kind != Expr::Kind::load || !load.operands.empty() || operand.depth.size() > 1) return {};
    const AxisSet own = only(operand.rows) | only(operand.depth[0]);
    Index offset = load.index;
    std::erase_if(offset.terms, [&](const Term& term) {
      return expr(term.atom).kind == Expr::Kind::axis && contains(own, expr(term.atom).number);
    });
    return (exprs_->axes_of(offset) & own) != 0 ? ExprId{} : exprs_->add({.kind = Expr::Kind::index, .index = offset});
  }

  const Graph* graph_;
  const Sources* sources_;
  const Walk* walk_;
  ValueId first_target_;
  LoopNest* nest_;
  Expressions* exprs_;
  CoreUse use_;
  std::vector<ExprId> statistics_;  // of online softmaxes
  std::vector<DType> formats_;      // of all that is multiplied
};

}  // namespace

ValueId fit_core(const Graph& graph, const Sources& sources, const Walk& walk, ValueId first_target, LoopNest& nest) {
  return CoreFitter(graph, sources, walk, first_target, nest).run();
}

}  // namespace fusible::kernel
