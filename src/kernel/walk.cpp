#include "kernel/walk.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "graph/primitives.h"
#include "graph/scalar.h"

namespace fusible::kernel {
namespace {

// Beyond this many positions, a value is cheaper to store than to compute again.
constexpr std::size_t most_positions = 32;
// Leaves room in an `AxisSet` for the axes of one more reduction.
constexpr std::size_t most_axes = 34;
constexpr std::int64_t most_cases = 8;

std::size_t from_front(std::int64_t axis, std::size_t rank) {
  return static_cast<std::size_t>(axis < 0 ? axis + static_cast<std::int64_t>(rank) : axis);
}

std::size_t axis_of(const Node& node, std::size_t rank) { return from_front(node.attributes["axis"].integer(), rank); }

std::vector<bool> reduced_dimensions(const Node& node, std::size_t rank) {
  std::vector<bool> reduced(rank);
  for (const std::int64_t axis : node.attributes["axis"].integers()) reduced[from_front(axis, rank)] = true;
  return reduced;
}

Primitive join_of(Primitive reduction) {
  if (reduction == Primitive::reduce_max) return Primitive::max;
  return reduction == Primitive::reduce_min ? Primitive::min : Primitive::add;
}

// The operand and the bound, if this is a `min` or `max` with a constant.
std::optional<std::pair<ExprId, double>> limited(const Expressions& exprs, ExprId id, Primitive limit) {
  if (!exprs[id].applies(limit)) return std::nullopt;
  const std::vector<ExprId>& operands = exprs[id].operands;
  if (const auto bound = exprs[operands[1]].constant()) return std::pair(operands[0], *bound);
  if (const auto bound = exprs[operands[0]].constant()) return std::pair(operands[1], *bound);
  return std::nullopt;
}

}  // namespace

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
  if (exprs_->axes.size() > most_axes && family == Family::reduction) return give_up(value);
  return compute(value, position);
}

ExprId Walk::give_up(ValueId value) {
  if (!wanted_cut_) wanted_cut_ = value;
  return scalar(0, graph_->type(value).dtype);
}

ExprId Walk::compute(ValueId value, const Position& position) {
  const Node* node = graph_->producer(value);
  if (node == nullptr) return load(value, position);

  ExprId expr = expand(*node, position);
  // Whoever reads an output later sees it rounded, so the rest of the region does too.
  const DType dtype = graph_->type(value).dtype;
  const bool rounds = numerics_ == Numerics::exact || (*graph_)[value].output_count > 0;
  if (rounds && is_float(dtype) && bit_width(dtype) < 32 && !(*exprs_)[expr].constant()) {
    expr = exprs_->cast(expr, dtype);
  }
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
  return element;
}

ExprId Walk::load(ValueId value, const Position& position) {
  TensorType type = graph_->type(value);
  if (graph_->producer(value) != nullptr) type.strides.clear();
  const Element from = element(type, position);
  return exprs_->add({.kind = Expr::Kind::load,
                      .dtype = type.dtype,
                      .operands = from.guard ? std::vector{from.guard} : std::vector<ExprId>{},
                      .index = from.offset,
                      .number = sources_->at(value)});
}

ExprId Walk::expand(const Node& node, const Position& position) {
  const TensorType& type = graph_->type(node.outputs[0]);
  if (info(node.primitive).family == Family::pointwise) return pointwise(node, position);
  if (info(node.primitive).family == Family::reduction) return reduction(node, position);

  switch (node.primitive) {
    case Primitive::reshape:
      return at(node.inputs[0], space_->reshape(position, type.dims(), graph_->type(node.inputs[0]).dims()));
    case Primitive::transpose: {
      const std::vector<std::int64_t> perm = node.attributes["perm"].integers();
      Position source(position.size());
      for (std::size_t i = 0; i < perm.size(); ++i) source[from_front(perm[i], perm.size())] = position[i];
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
    case Primitive::concat:
      return concat(node, position);
    case Primitive::pad:
      return pad(node, position);
    case Primitive::gather:
      return gather(node, position);
    case Primitive::take_along:
      return take_along(node, position);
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

ExprId Walk::stretched(ValueId operand, const Shape& shape, const Position& position) {
  const Shape& dims = graph_->type(operand).dims();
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
  return at(operand, source);
}

ExprId Walk::pointwise(const Node& node, const Position& position) {
  const TensorType& type = graph_->type(node.outputs[0]);
  std::vector<ExprId> operands;
  operands.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) operands.push_back(stretched(input, type.dims(), position));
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

  // Reusing axes makes an element inside the reduction and the same element after it one expression.
  AxisSet bound = 0;
  Size count = 1;
  ExprId inside;
  for (std::size_t i = dims.size(); i-- > 0;) {
    if (!reduced[i] || dims[i] == 1) continue;
    const Size extent = dims[i] == 0 ? 2 : dims[i];
    const std::optional<Index> reused = space_->reuse_axes(~(taken | bound), extent);
    source[i] = reused ? *reused : space_->add_axes({value, i + position.size()}, extent);
    bound |= exprs_->axes_of(source[i]);
    count = count * dims[i];
    inside = exprs_->both(inside, exprs_->within(source[i], dims[i]));
  }

  ExprId body = at(node.inputs[0], source);
  if (bound == 0) return body;
  // A mean's total and count may not fit the value's own type.
  const bool is_mean = node.primitive == Primitive::mean;
  const DType wide = !is_mean || dtype == DType::f64 ? dtype : is_float(dtype) ? DType::f32 : DType::i64;
  if (wide != dtype) body = exprs_->cast(body, wide);
  const ExprId total = exprs_->add({.kind = Expr::Kind::reduce,
                                    .dtype = wide,
                                    .primitive = join_of(node.primitive),
                                    .operands = inside ? std::vector{body, inside} : std::vector{body},
                                    .number = bound});
  reductions_.emplace_back(total, value);
  return is_mean ? exprs_->apply(Primitive::div, dtype, {total, scalar(count, wide)}) : total;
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

  if (pieces.size() > 1 && end.is_constant() && end.offset() / unit <= most_cases) {
    const Index which = space_->divide(along, unit).first;
    for (const Term& term : which.terms) {
      const Expr& atom = (*exprs_)[term.atom];
      if (atom.kind != Expr::Kind::axis) continue;
      Axis& picker = exprs_->axes[atom.number];
      picker.written_out |= picker.extent.is_constant() && picker.extent.offset() <= most_cases;
    }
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
  if (!inside) return element;
  return exprs_->apply(Primitive::select, type.dtype, {inside, element, scalar(node.attributes["value"], type.dtype)});
}

// An index that is out of range reads the nearest element.
Index Walk::looked_up(ExprId index, const Size& extent) {
  if (extent == 1) return {};
  const ExprId wide = exprs_->cast(index, DType::i64);
  const ExprId from_end = integer(Index::of(wide) + extent, DType::i64);
  const ExprId counted = choose(Index::of(wide), 0, from_end, wide);
  return Index::of(exprs_->add({.kind = Expr::Kind::clamped, .index = Index::of(counted), .size = extent}));
}

ExprId Walk::gather(const Node& node, const Position& position) {
  const Shape& dims = graph_->type(node.inputs[0]).dims();
  const std::size_t axis = axis_of(node, dims.size());
  const auto first = position.begin() + static_cast<std::ptrdiff_t>(axis);
  const auto last = first + graph_->type(node.inputs[1]).rank();
  Position source(position.begin(), first);
  source.push_back(looked_up(at(node.inputs[1], Position(first, last)), dims[axis]));
  source.insert(source.end(), last, position.end());
  return at(node.inputs[0], source);
}

ExprId Walk::take_along(const Node& node, Position position) {
  const Shape& dims = graph_->type(node.inputs[0]).dims();
  const std::size_t axis = axis_of(node, dims.size());
  position[axis] = looked_up(at(node.inputs[1], position), dims[axis]);
  return at(node.inputs[0], position);
}

ExprId Walk::slice_scatter(const Node& node, const Position& position) {
  const std::size_t axis = axis_of(node, position.size());
  const Size& length = graph_->type(node.inputs[1]).dims()[axis];
  const std::int64_t step = node.attributes["step"].integer();
  const Index distance = (position[axis] + -node.attributes["start"].size()) * (step < 0 ? -1 : 1);
  const auto [count, excess] = space_->divide(distance, std::abs(step));

  Position source = position;
  source[axis] = length == 1 ? Index{} : count;
  const ExprId update = at(node.inputs[1], source);
  const ExprId in_range = exprs_->within(distance, length * std::abs(step));
  const ExprId hit = exprs_->both(in_range, exprs_->within(excess, 1));
  if (!hit) return update;
  const ExprId kept = at(node.inputs[0], position);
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

std::optional<Position> Walk::place(ValueId value) {
  const Shape& shape = graph_->type(value).dims();
  for (const auto& [position, expr] : met_[value]) {
    if (space_->covers(position, shape)) return position;
  }
  if (sources_->contains(value) || !unplaced_.insert(value).second) return std::nullopt;
  const Node& node = *graph_->producer(value);
  for (const ValueId operand : node.inputs) {
    const std::optional<Position> position = place_after(node, operand);
    if (!position || !space_->covers(*position, shape)) continue;
    unplaced_.erase(value);
    return position;
  }
  return std::nullopt;
}

std::optional<Position> Walk::place_after(const Node& node, ValueId operand) {
  const TensorType& from = graph_->type(operand);
  const TensorType& to = graph_->type(node.outputs[0]);
  const bool reduces = info(node.primitive).family == Family::reduction;
  if (!reduces && (from.count() != to.count() || to.count() == 0)) return std::nullopt;
  const std::optional<Position> source = place(operand);
  if (!source) return std::nullopt;

  Position position;
  if (reduces) {
    const std::vector<bool> reduced = reduced_dimensions(node, source->size());
    for (std::size_t i = 0; i < source->size(); ++i) {
      if (!reduced[i] || from.rank() == to.rank()) position.push_back(reduced[i] ? Index{} : (*source)[i]);
    }
  } else if (node.primitive == Primitive::transpose) {
    for (const std::int64_t axis : node.attributes["perm"].integers()) {
      position.push_back((*source)[from_front(axis, source->size())]);
    }
  } else {
    position = space_->reshape(*source, from.dims(), to.dims());
  }
  return position;
}

}  // namespace fusible::kernel
