#include "kernel/index/walk.h"

#include <algorithm>
#include <cmath>
#include <numeric>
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

// The even and the odd places, or all before and all after some place.
bool write_all_between_them(const Graph& graph, const Node& first, const Node& second) {
  const Attributes& a = first.attributes;
  const Attributes& b = second.attributes;
  if (first.primitive != Primitive::slice_scatter || a["axis"] != b["axis"] || a["step"] != b["step"]) return false;
  const auto length = [&](ValueId value) { return graph.type(value).dim(a["axis"].integer()); };
  if (length(first.inputs[1]) + length(second.inputs[1]) != length(second.outputs[0])) return false;
  if (a["step"] == 2) return a["start"].size() + b["start"].size() == 1;
  return a["step"] == 1 && (a["stop"] == b["start"] || a["start"] == b["stop"]);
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

ExprId Walk::choose(const Index& index, const Size& boundary, ExprId before, ExprId after) {
  const ExprId below =
      exprs_->add({.kind = Expr::Kind::below, .dtype = DType::boolean, .index = index, .size = boundary});
  return exprs_->apply(Primitive::select, (*exprs_)[before].dtype, {below, before, after});
}

ExprId Walk::concat(const Node& node, Position position) {
  const std::size_t axis = axis_of(node, position.size());
  const Index along = position[axis];
  std::vector<std::pair<Size, ExprId>> pieces;  // each with its end
  Size end = 0;
  std::int64_t unit = 0;
  for (const ValueId input : node.inputs) {
    const Size start = end;
    const Size& length = graph_->type(input).dims()[axis];
    end = start + length;
    unit = std::gcd(unit, length.constant().value_or(1));
    if (length == 0 || exprs_->is_below(along, start) == Truth::yes) continue;
    if (exprs_->is_below(along, end) == Truth::no) continue;
    position[axis] = length == 1 ? Index{} : along + -start;
    pieces.emplace_back(end, at(input, position));
  }
  if (pieces.empty()) return scalar(0, graph_->type(node.outputs[0]).dtype);

  const std::int64_t most = node.attributes["unrolled"] == true ? most_unrolled : most_cases;
  if (pieces.size() > 1 && end.is_constant() && end.offset() / unit <= most) {
    space_->unroll(space_->divide(along, unit).first, most);
  }
  // In pairs, so that the depth of the choice is logarithmic.
  while (pieces.size() > 1) {
    for (std::size_t i = 0; i + 1 < pieces.size(); ++i) {
      pieces[i] = {pieces[i + 1].first, choose(along, pieces[i].first, pieces[i].second, pieces[i + 1].second)};
      pieces.erase(pieces.begin() + static_cast<std::ptrdiff_t>(i + 1));
    }
  }
  return pieces[0].second;
}

ExprId Walk::pad(const Node& node, Position position) {
  const std::size_t axis = axis_of(node, position.size());
  const TensorType& type = graph_->type(node.inputs[0]);
  const Index along = position[axis] + -node.attributes["before"].size();
  position[axis] = type.dims()[axis] == 1 ? Index{} : along;
  const ExprId element = at(node.inputs[0], position);
  const ExprId inside = exprs_->within(along, type.dims()[axis]);
  if (!inside || node.attributes["value"].is_none()) return element;  // none: whoever reads the padding masks it
  return exprs_->apply(Primitive::select, type.dtype, {inside, element, scalar(node.attributes["value"], type.dtype)});
}

// A thread takes all of a short window, so that neighbouring threads read neighbouring elements.
ExprId Walk::unfold(const Node& node, Position position) {
  const Index within = position.back();
  position.pop_back();
  space_->unroll(within);
  Index& along = position[axis_of(node, position.size())];
  along = along * node.attributes["step"].size() + within * node.attributes["dilation"].size();
  return at(node.inputs[0], position);
}

// A position outside the indices, as under a `concat`, has no index to check.
Walk::Lookup Walk::look_up(const Node& node, const Position& position) {
  const TensorType& indexed = graph_->type(node.inputs[0]);
  const Size& extent = indexed.dims()[axis_of(node, indexed.dims().size())];
  ExprId index = exprs_->cast(at(node.inputs[1], position), DType::i64);
  if (node.attributes["drop"] != true) {
    const ExprId from_end = integer(Index::of(index) + extent, DType::i64);
    index = choose(Index::of(index), 0, from_end, index);
  }
  const ExprId is_in_range = exprs_->within(Index::of(index), extent);
  return {index, is_in_range, element(graph_->type(node.inputs[1]), position).guard};
}

ExprId Walk::checked(ExprId value, const Lookup& lookup) {
  std::vector operands{value, lookup.is_in_range};
  if (lookup.exists) operands.push_back(lookup.exists);
  return exprs_->add({.kind = Expr::Kind::checked, .dtype = (*exprs_)[value].dtype, .operands = std::move(operands)});
}

Index Walk::clamped(const Index& index, const Size& extent) {
  return extent == 1 ? Index{} : Index::of(exprs_->add({.kind = Expr::Kind::clamped, .index = index, .size = extent}));
}

// The check goes on the index, which leaves a load a load for a core. The clamp keeps a failing launch inside its
// buffers.
ExprId Walk::read_at(const Node& node, Position position, const Lookup& lookup) {
  const std::size_t axis = axis_of(node, position.size());
  const ExprId index = checked(lookup.index, lookup);
  position[axis] = clamped(Index::of(index), graph_->type(node.inputs[0]).dims()[axis]);
  const ExprId element = at(node.inputs[0], position);
  return exprs_->needs(element, index) ? element : checked(element, lookup);
}

// Looks up the index that a position of a gather or a scatter has, and puts it in place of the indices' dimensions.
Walk::Lookup Walk::replace_indices(const Node& node, Position& position) {
  const auto first = position.begin() + static_cast<std::ptrdiff_t>(axis_of(node, graph_->type(node.inputs[0]).rank()));
  const auto last = first + graph_->type(node.inputs[1]).rank();
  const Lookup lookup = look_up(node, Position(first, last));
  position.insert(position.erase(first, last), Index::of(lookup.index));
  return lookup;
}

ExprId Walk::gather(const Node& node, Position position) {
  const Lookup lookup = replace_indices(node, position);
  return read_at(node, std::move(position), lookup);
}

Element Walk::updated(const Node& scatter, Position position) {
  const Lookup lookup = replace_indices(scatter, position);
  const bool drops = scatter.attributes["drop"] == true;
  const Element to = element(graph_->type(scatter.outputs[0]), position);
  return {to.offset, exprs_->both(to.guard, drops ? lookup.is_in_range : checked(lookup.is_in_range, lookup))};
}

// Two writes that fill a tensor between them leave nothing of it to read, as of one that was made empty for them.
ExprId Walk::slice_scatter(const Node& node, const Position& position, bool is_hit) {
  const std::size_t axis = axis_of(node, position.size());
  const Size& length = graph_->type(node.inputs[1]).dims()[axis];
  const std::int64_t step = node.attributes["step"].integer();
  const Size& start = node.attributes["start"].size();
  // A short step picks among cases, as where the even and the odd places are written in turn.
  const std::int64_t phase = step > 1 && start.is_constant() ? start.offset() % step : 0;
  const Index distance = (position[axis] + (phase - start)) * (step < 0 ? -1 : 1);
  const auto [count, excess] = space_->divide(distance, std::abs(step));
  space_->unroll(excess);

  Position source = position;
  source[axis] = length == 1 ? Index{} : count;
  const ExprId update = at(node.inputs[1], source);
  const ExprId in_range = exprs_->within(distance, length * std::abs(step));
  const ExprId hit = exprs_->both(in_range, exprs_->within(excess + Size(-phase), 1));
  if (!hit || is_hit) return update;
  const Node* before = sources_->contains(node.inputs[0]) ? nullptr : graph_->producer(node.inputs[0]);
  const bool is_filled = before != nullptr && write_all_between_them(*graph_, *before, node);
  const ExprId kept = is_filled ? slice_scatter(*before, position, true) : at(node.inputs[0], position);
  return exprs_->apply(Primitive::select, (*exprs_)[kept].dtype, {hit, update, kept});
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
