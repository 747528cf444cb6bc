#include "kernel/cores/problem.h"

#include <algorithm>
#include <cmath>

#include "kernel/ir/types.h"
#include "kernel/schedule/profile.h"

namespace fusible::kernel {
namespace {

Size stride_on(const Expressions& exprs, ExprId load, std::size_t axis) {
  return exprs[load].index.scale_of(exprs.axes[axis].coordinate);
}

bool is_strided(const Expressions& exprs, const Operand& operand) {
  const std::optional<Lines> lines = lines_of(exprs, operand);
  const int vector = 16 / element_bytes(exprs[operand.value].dtype);
  const auto may_align = [&](const Size& distance) { return exprs.facts().divides(vector, distance) != Truth::no; };
  return lines && std::ranges::all_of(lines->distances, may_align);
}

OperandProfile profile_of(const Expressions& exprs, const Operand& operand, DType arithmetic) {
  const bool is_load = exprs[operand.value].kind == Expr::Kind::load;
  OperandProfile profile{.stored = is_load ? exprs[operand.value].dtype : arithmetic,
                         .along_rows = contiguous_axis(exprs, operand) == operand.rows,
                         .is_load = is_load,
                         .is_strided = is_strided(exprs, operand)};
  AxisSet own = only(operand.rows);
  for (const std::size_t axis : operand.depth) own |= only(axis);
  for (const ExprId id : exprs.needed({operand.value})) {
    const Expr& expr = exprs[id];
    const double share = typical_count(exprs, expr.axes & own) / std::max(typical_count(exprs, own), 1.0);
    if (expr.kind == Expr::Kind::load) profile.bytes += share * element_bytes(expr.dtype);
    profile.instructions += share * instructions_of(exprs, expr);
  }
  if (is_load && profile.stored == arithmetic) profile.instructions = 0;
  return profile;
}

// The loads that the logit makes beside its scores.
void add_loads(const Expressions& exprs, ExprId id, std::vector<ExprId>& loads) {
  if (exprs[id].kind == Expr::Kind::load) return loads.push_back(id);
  if (exprs[id].binds()) return;
  for (const ExprId operand : exprs[id].operands) add_loads(exprs, operand, loads);
}

void describe_softmax(const Expressions& exprs, const CoreUse& use, Problem& problem) {
  const SoftmaxUse& softmax = use.softmax.value();
  const auto most = [&](std::size_t axis) {
    return static_cast<double>(std::max<std::int64_t>(exprs.facts().range(exprs.axes[axis].extent).most.value(), 1));
  };
  problem.columns = most(use.columns);
  problem.depth = 1;
  for (const std::size_t axis : use.operands[0].depth) problem.depth *= most(axis);
  problem.products = 1;
  problem.is_banded = contains(exprs[use.span.first].axes | exprs[use.span.end].axes, use.rows);
  std::vector<ExprId> loads;
  add_loads(exprs, softmax.logit, loads);
  for (const ExprId id : loads) {
    if (!contains(exprs[id].axes, softmax.keys)) continue;
    problem.mask = MaskUse::by_logit;
    const auto varies = [&](std::size_t axis) { return contains(exprs[id].axes | exprs[use.part].axes, axis); };
    problem.has_bias |= is_float(exprs[id].dtype) && !use.batch.empty() && std::ranges::all_of(use.batch, varies);
  }
  if (softmax.mask_state) problem.mask = softmax.granule > 1 ? MaskUse::by_square : MaskUse::by_logit;
}

}  // namespace

double Problem::streamed_bytes() const {
  if (keys == 0) return matrices * columns * products * depth * operands[1].bytes;
  return matrices * keys * (depth * operands[1].bytes + columns * operands[2].bytes);
}

double Problem::moved_bytes() const {
  const double result_bytes = columns * products * bit_width(parts > 1 ? DType::f32 : result) / 8;
  return streamed_bytes() + batches * rows * (depth * operands[0].bytes / (keys > 0 ? 1 : parts) + result_bytes);
}

double Problem::partial_microseconds(const Speed& speed) const {
  constexpr double share_of_copy_speed = 0.6;  // all blocks write at once, at their end
  return parts == 1 ? 0 : 4 * batches * rows * columns * products / (share_of_copy_speed * speed.bytes_per_microsecond);
}

double Problem::visible_share() const {
  if (is_banded) return 0.5;
  return mask == MaskUse::by_square && !has_bias ? 0.75 : 1;
}

std::optional<std::size_t> contiguous_axis(const Expressions& exprs, const Operand& operand) {
  const ExprId load = exprs.largest_load(exprs.needed({operand.value}));
  std::vector<std::size_t> axes = operand.depth;
  axes.push_back(operand.rows);
  const auto found =
      std::ranges::find_if(axes, [&](std::size_t axis) { return load && stride_on(exprs, load, axis) == 1; });
  return found == axes.end() ? std::nullopt : std::optional(*found);
}

std::optional<Lines> lines_of(const Expressions& exprs, const Operand& operand) {
  const std::optional<std::size_t> inner = contiguous_axis(exprs, operand);
  if (!operand.offset || !inner) return std::nullopt;
  Lines lines{*inner, *inner == operand.rows ? operand.depth[0] : operand.rows};
  lines.stride = exprs.axes[lines.outer].extent == 1 ? 16 : stride_on(exprs, operand.value, lines.outer);
  if (typical(lines.stride) <= 0) return std::nullopt;
  lines.distances = {lines.stride, exprs[operand.offset].index.constant};
  for (const Term& term : exprs[operand.offset].index.terms) lines.distances.push_back(term.scale);
  return lines;
}

Problem problem_of(const LoopNest& nest, const Magnitude& magnitude) {
  const Expressions& exprs = nest.exprs;
  const CoreUse& use = nest.core.value();
  const auto extent = [&](std::size_t axis) { return std::max(magnitude(exprs.axes[axis].extent), 1.0); };
  Problem problem{.rows = extent(use.rows),
                  .columns = extent(use.columns),
                  .keys = use.softmax ? extent(use.softmax->keys) : 0,
                  .parts = use.parts,
                  .products = static_cast<int>(use.results.size()),
                  .most_rows = exprs.axes[use.rows].most(),
                  .arithmetic = use.arithmetic,
                  .result = exprs[use.results[0]].dtype,
                  .has_groups = use.has_groups};
  for (const std::size_t axis : use.operands[0].depth) problem.depth *= extent(axis);
  problem.is_coarse =
      std::ranges::all_of(nest.stores, [&](const Store& store) { return bit_width(exprs[store.value].dtype) <= 16; });
  for (const std::size_t axis : use.batch) {
    problem.batches *= extent(axis);
    if (contains(exprs[use.operands[1].value].axes, axis)) problem.matrices *= extent(axis);
  }
  // Rows fall into groups at random, so some groups have none.
  if (use.has_groups) problem.matrices *= 1 - std::pow(1 - 1 / problem.matrices, problem.rows);
  for (std::size_t i = 0; i < problem.operands.size(); ++i)
    problem.operands.at(i) = profile_of(exprs, use.operands[std::min(i, use.operands.size() - 1)], use.arithmetic);
  if (use.softmax) describe_softmax(exprs, use, problem);
  return problem;
}

}  // namespace fusible::kernel
