#include "kernel/index/walk.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <stdexcept>

#include "graph/primitives.h"
#include "graph/scalar.h"
#include "graph/shapes.h"
#include "kernel/ir/types.h"

namespace fusible::kernel {
namespace {

// Beyond this many positions, a value is cheaper to store than to compute again.
constexpr std::size_t most_positions = 32;
// Leaves room in an `AxisSet` for the axes of one more reduction.
constexpr std::size_t most_axes = 34;

// An exact sum rounds once, and a mean's total and count may not fit the value's own type.
DType total_type(Primitive reduction, DType dtype, bool in_f64) {
  const Primitive join = joining_primitive(reduction);
  if (join == Primitive::min || join == Primitive::max) return dtype;
  if (dtype == DType::f64 || (is_float(dtype) && in_f64)) return DType::f64;
  return reduction != Primitive::mean ? dtype : is_float(dtype) ? DType::f32 : DType::i64;
}

// The operand and the bound, if this is a `min` or `max` with a constant.
std::optional<std::pair<ExprId, double>> limited(const Expressions& exprs, ExprId id, Primitive limit) {
  if (!exprs[id].applies(limit)) return std::nullopt;
  const std::vector<ExprId>& operands = exprs[id].operands;
  if (const auto bound = exprs[operands[1]].constant()) return std::pair(operands[0], *bound);
  if (const auto bound = exprs[operands[0]].constant()) return std::pair(operands[1], *bound);
  return std::nullopt;
}

// Adding such a mask leaves a score as it is, or hides it in any type.
bool is_zero_or_infinite(const Expressions& exprs, ExprId id) {
  const Expr& own = exprs[id];
  if (const auto number = own.constant()) return *number == 0 || std::isinf(*number);
  if (own.applies(Primitive::cast)) return is_zero_or_infinite(exprs, own.operands[0]);
  return own.applies(Primitive::select) && is_zero_or_infinite(exprs, own.operands[1]) &&
         is_zero_or_infinite(exprs, own.operands[2]);
}

}  // namespace

std::size_t axis_of(const Node& node, std::size_t rank) { return axis_index(node.attributes["axis"].integer(), rank); }

std::vector<bool> reduced_dimensions(const Node& node, std::size_t rank) {
  std::vector<bool> reduced(rank);
  for (const std::int64_t axis : node.attributes["axis"].integers()) reduced[axis_index(axis, rank)] = true;
  return reduced;
}

Walk::Walk(const Graph& graph, const Sources& sources, const Rounding& rounding, Expressions& exprs, IndexSpace& space)
    : graph_(&graph), sources_(&sources), rounding_(&rounding), exprs_(&exprs), space_(&space) {}

ExprId Walk::at(ValueId value, const Position& position) {
  const TensorType& type = graph_->type(value);
  if (type.count() == 0) return scalar(0, type.dtype);
  const auto& met = met_[value];
  for (const auto& [where, expr] : met) {
    if (where == position) return expr;
  }
  if (sources_->contains(value)) return met_[value].emplace_back(position, load(value, position)).second;

  const Node& node = *graph_->producer(value);
  const Family family = info(node.primitive).family;
  if (met.size() >= most_positions && family != Family::generator) return give_up(value);
  if (exprs_->axes.size() > most_axes && (family == Family::reduction || node.primitive == Primitive::matmul)) {
    return give_up(value);
  }
  return compute(value, position);
}

ExprId Walk::give_up(ValueId value) {
  if (!to_materialise_) to_materialise_ = value;
  return scalar(0, graph_->type(value).dtype);
}

ExprId Walk::compute(ValueId value, const Position& position) {
  const Node& node = *graph_->producer(value);
  const ValueId outer = std::exchange(attention_, node.attributes["ends_attention"] == true ? value : attention_);
  ExprId expr = expand(node, position);
  attention_ = outer;
  const auto is_harmless = [&](ExprId term) { return is_zero_or_infinite(*exprs_, term); };
  const bool rounds =
      rounding_->rounded.contains(value) ||
      (rounding_->masked_scores.contains(value) && std::ranges::none_of((*exprs_)[expr].operands, is_harmless));
  if (rounds && !(*exprs_)[expr].constant()) expr = exprs_->cast(expr, graph_->type(value).dtype);
  met_[value].emplace_back(position, expr);
  return expr;
}

Element Walk::element(const TensorType& type, const Position& position) {
  Element element;
  for (std::size_t i = 0; i < position.size(); ++i) {
    if (type.dims()[i] == 1) continue;
    element.offset = element.offset + position[i] * type.stride(static_cast<std::int64_t>(i));
    element.guard = exprs_->both(element.guard, exprs_->within(position[i], type.dims()[i]));
  }
  element.offset = exprs_->rejoined(element.offset);
  return element;
}

ExprId Walk::load(ValueId value, const Position& position) {
  const TensorType& type = graph_->type(value);
  const Element from = element(type, position);
  return exprs_->add({.kind = Expr::Kind::load,
                      .dtype = type.dtype,
                      .operands = from.guard ? std::vector{from.guard} : std::vector<ExprId>{},
                      .index = from.offset,
                      .number = sources_->at(value)});
}

ExprId Walk::expand(const Node& node, const Position& position) {
  const TensorType& type = graph_->type(node.outputs[0]);
  if (is_online(node)) return online(node, position);
  if (info(node.primitive).family == Family::pointwise) return pointwise(node, position);
  if (info(node.primitive).family == Family::reduction) return reduction(node, position);
  if (info(node.primitive).family == Family::scan) return scan(node, position);

  switch (node.primitive) {
    case Primitive::reshape:
      return at(node.inputs[0], space_->reshape(position, type.dims(), graph_->type(node.inputs[0]).dims()));
    case Primitive::transpose: {
      const std::vector<std::int64_t> perm = node.attributes["perm"].integers();
      Position source(position.size());
      for (std::size_t i = 0; i < perm.size(); ++i) source[axis_index(perm[i], perm.size())] = position[i];
      return at(node.inputs[0], source);
    }
    case Primitive::slice: {
      Position source = position;
      Index& along = source[axis_of(node, source.size())];
      along = along * node.attributes["step"].size() + node.attributes["start"].size();
      return at(node.inputs[0], source);
    }
    case Primitive::broadcast:
      return stretched(node.inputs[0], type.dims(), position);
    case Primitive::matmul:
      return product(node, position);
    case Primitive::unfold:
      return unfold(node, position);
    case Primitive::concat:
      return concat(node, position);
    case Primitive::pad:
      return pad(node, position);
    case Primitive::gather:
      return gather(node, position);
    case Primitive::take_along:
      return read_at(node, position, look_up(node, position));
    case Primitive::slice_scatter:
      return slice_scatter(node, position);
    case Primitive::full:
      return scalar(node.attributes["value"], type.dtype);
    case Primitive::sizes:
      return sizes(node, position);
    case Primitive::iota:
      return integer(position[0], type.dtype);
    default:
      throw std::logic_error("the generator walked into a node that it should have declined");
  }
}

Position Walk::broadcast_position(const Shape& dims, const Shape& shape, const Position& position) {
  const std::size_t skipped = shape.size() - dims.size();
  Position source(dims.size());
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const Size& full = shape[skipped + i];
    const Index& index = position[skipped + i];
    if (dims[i] == 1) continue;
    const bool same = graph_->facts.equal(dims[i], full) == Truth::yes || graph_->facts.equal(dims[i], 1) == Truth::no;
    source[i] =
        same ? index
             : Index::of(exprs_->add({.kind = Expr::Kind::stretched, .index = index, .size = dims[i], .full = full}));
  }
  return source;
}

ExprId Walk::stretched(ValueId operand, const Shape& shape, const Position& position) {
  const Shape& dims = graph_->type(operand).dims();
  const std::size_t outer = spread_over_.size();
  for (std::size_t i = 0, skipped = shape.size() - dims.size(); i < dims.size(); ++i) {
    if (dims[i] == 1 && shape[skipped + i] != 1) spread_over_.push_back(position[skipped + i]);
  }
  const ExprId element = at(operand, broadcast_position(dims, shape, position));
  spread_over_.resize(outer);
  if (graph_->type(operand).count() != fusible::product(shape)) broadcasts_.emplace_back(element, operand);
  return element;
}

ValueId Walk::statistic_of(ExprId reduction) const {
  const ValueId own = std::ranges::find(reductions_, reduction, &std::pair<ExprId, ValueId>::first)->second;
  // Storing `max(x) * 2` in 16 bits would round it, and not the `x * 2` that it is taken from.
  const int least_width = (*exprs_)[reduction].primitive == Primitive::add ? 16 : 32;
  for (const auto& [id, value] : broadcasts_ | std::views::reverse) {
    const TensorType& type = graph_->type(value);
    const bool is_no_larger = typical(type.count()) <= typical(graph_->type(own).count());
    if (is_no_larger && bit_width(type.dtype) >= least_width && !sources_->contains(value) &&
        exprs_->needs(id, reduction)) {
      return value;
    }
  }
  return own;
}

// A short sum is repeated where it is needed. Its copies may differ in their last bit if they run along different axes,
// which those of an earlier launch may have.
bool Walk::may_sum_in_two_orders(const Shift& shift) const {
  if (sources_->contains(shift.value) || !met_.contains(shift.value)) return false;
  const bool is_in_earlier_launch =
      std::ranges::any_of(shift.picks, [&](ValueId pick) { return sources_->contains(pick); });
  const auto position = [&](ValueId value) { return graph_->position((*graph_)[value].producer); };
  std::map<ValueId, AxisSet> first_axes;
  for (const auto& [id, value] : reductions_) {
    const Expr& total = (*exprs_)[id];
    const bool only_picks = total.primitive == Primitive::min || total.primitive == Primitive::max;
    if (only_picks || !is_float(total.dtype) || position(value) > position(shift.value)) continue;
    if (is_in_earlier_launch || first_axes.try_emplace(value, total.number).first->second != total.number) return true;
  }
  return false;
}

ExprId Walk::pointwise(const Node& node, const Position& position) {
  const TensorType& type = graph_->type(node.outputs[0]);
  std::vector<ExprId> operands;
  operands.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) operands.push_back(stretched(input, type.dims(), position));
  for (const Shift& shift : rounding_->shifts) {
    if (shift.difference != node.outputs[0]) continue;
    if (may_sum_in_two_orders(shift)) return give_up(shift.value);
    // The extreme is one of rounded products, so this keeps the product from being contracted.
    for (ExprId& operand : operands) {
      if ((*exprs_)[operand].applies(Primitive::mul)) operand = exprs_->cast(operand, held_type(type.dtype));
    }
  }
  if (node.primitive != Primitive::cast) return exprs_->apply(node.primitive, type.dtype, std::move(operands));
  const Datum& saturate = node.attributes["saturate"];
  return cast(operands[0], type.dtype, !saturate.is_none() && saturate.boolean());
}

// A clamp to the range of an 8-bit float makes a cast saturate, which is the kind that hardware has.
ExprId Walk::cast(ExprId operand, DType to, bool saturate) {
  if (!is_f8(to) || to == DType::f8e8m0) return exprs_->cast(operand, to, saturate);
  for (const auto& [first, second] : {std::pair(Primitive::min, Primitive::max), {Primitive::max, Primitive::min}}) {
    const auto outer = limited(*exprs_, operand, first);
    const auto inner = outer ? limited(*exprs_, outer->first, second) : std::nullopt;
    if (!inner || std::abs(outer->second) > largest(to) || std::abs(inner->second) > largest(to)) continue;
    const double top = first == Primitive::min ? largest(to) : -largest(to);
    return exprs_->cast(outer->second == top && inner->second == -top ? inner->first : operand, to, true);
  }
  return exprs_->cast(operand, to, saturate);
}

// Reusing axes makes an element inside the reduction and the same element after it one expression.
Index Walk::column(Origin origin, AxisSet free, const Size& extent) {
  const AxisSet depth = exprs_->axes_of(summed_);
  if (depth != 0 && includes(free, depth) && exprs_->most(summed_) == extent - 1) return summed_;
  for (const Index& reader : spread_over_ | std::views::reverse) {
    if (const std::optional<Index> completed = space_->complete_axes(reader, free, extent)) return *completed;
  }
  const std::optional<Index> reused = space_->reuse_axes(free, extent);
  return reused ? *reused : space_->add_axes(origin, extent);
}

ExprId Walk::reduction(const Node& node, const Position& position) {
  const ValueId value = node.outputs[0];
  const DType dtype = graph_->type(value).dtype;
  const Shape& dims = graph_->type(node.inputs[0]).dims();
  const std::vector<bool> reduced = reduced_dimensions(node, dims.size());

  Position source(dims.size());
  AxisSet taken = 0;
  for (std::size_t i = 0, kept = 0; i < dims.size(); ++i) {
    if (!reduced[i]) source[i] = position[kept];
    if (!reduced[i] || position.size() == dims.size()) ++kept;
    taken |= exprs_->axes_of(source[i]);
  }

  AxisSet bound = 0;
  Size count = 1;
  ExprId inside;
  for (std::size_t i = dims.size(); i-- > 0;) {
    if (!reduced[i] || dims[i] == 1) continue;
    source[i] = column({value, i + position.size()}, ~(taken | bound), dims[i] == 0 ? 2 : dims[i]);
    bound |= exprs_->axes_of(source[i]);
    count = count * dims[i];
    inside = exprs_->both(inside, exprs_->within(source[i], dims[i]));
  }

  const Index outer = summed_;
  if (node.attributes["product"] == true && node.attributes["axis"].get_if<Size>() != nullptr)
    summed_ = source[axis_of(node, dims.size())];
  ExprId body = at(node.inputs[0], source);
  summed_ = outer;
  if (node.inputs.size() > 1) inside = exprs_->both(inside, stretched(node.inputs[1], dims, source));
  if (bound == 0) return body;
  const DType wide = total_type(node.primitive, dtype, rounding_->sums_in_f64);
  if (wide != dtype) body = exprs_->cast(body, wide);
  const ExprId total = exprs_->add({.kind = Expr::Kind::reduce,
                                    .dtype = wide,
                                    .primitive = joining_primitive(node.primitive),
                                    .operands = inside ? std::vector{body, inside} : std::vector{body},
                                    .number = bound});
  reductions_.emplace_back(total, value);
  const bool rounds = wide != dtype && (rounding_->sums_in_f64 || !is_float(dtype));
  const ExprId result = node.primitive != Primitive::mean
                            ? total
                            : exprs_->apply(Primitive::div, rounds ? wide : dtype, {total, scalar(count, wide)});
  return rounds ? exprs_->cast(result, dtype) : result;
}

// The position must run along the scan's dimension on an axis of its own. That axis is then never split.
ExprId Walk::scan(const Node& node, const Position& position) {
  const ValueId value = node.outputs[0];
  const TensorType& type = graph_->type(value);
  const std::size_t dimension = axis_of(node, position.size());
  if (type.dims()[dimension] == 1) return at(node.inputs[0], position);
  AxisSet others = 0;
  for (std::size_t i = 0; i < position.size(); ++i) others |= i == dimension ? 0 : exprs_->axes_of(position[i]);
  const std::optional<std::size_t> axis = space_->claim_axis(position[dimension]);
  if (!axis || contains(others, *axis)) return give_up(value);

  const DType wide = total_type(node.primitive, type.dtype, rounding_->sums_in_f64);
  const ExprId term = at(node.inputs[0], position);
  const ExprId sum = exprs_->add({.kind = Expr::Kind::scan,
                                  .dtype = wide,
                                  .primitive = joining_primitive(node.primitive),
                                  .operands = {wide == type.dtype ? term : exprs_->cast(term, wide)},
                                  .number = only(*axis)});
  reductions_.emplace_back(sum, value);
  return wide == type.dtype ? sum : exprs_->cast(sum, type.dtype);
}

ExprId Walk::sizes(const Node& node, const Position& position) {
  const TensorType& type = graph_->type(node.outputs[0]);
  const Shape values = node.attributes["values"].sizes();
  const Index flat = space_->reshape(position, type.dims(), {type.count()})[0];
  ExprId chosen = scalar(values.back(), type.dtype);
  for (std::size_t i = values.size() - 1; i > 0; --i) {
    chosen = choose(flat, static_cast<std::int64_t>(i), scalar(values[i - 1], type.dtype), chosen);
  }
  return chosen;
}

ExprId Walk::scalar(const Datum& value, DType dtype) {
  const Size* size = value.get_if<Size>();
  if (size != nullptr && !(size->is_constant() && is_float(dtype))) return integer({*size}, dtype);
  if (is_float(dtype)) return exprs_->constant(round_to(value.number(), dtype), dtype);
  return integer({truncate_to(value.number(), dtype)}, dtype);
}

ExprId Walk::integer(const Index& index, DType dtype) {
  const ExprId wide = exprs_->add({.kind = Expr::Kind::index, .index = index});
  return dtype == DType::i64 ? wide : exprs_->cast(wide, dtype);
}

}  // namespace fusible::kernel
