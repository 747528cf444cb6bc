// How the walk passes the matmuls and online softmaxes that are left to cores.
#include <algorithm>

#include "kernel/index/walk.h"

namespace fusible::kernel {
namespace {

// Of an operand: the result's batch dimensions, then its own two.
Shape with_batch_of(const TensorType& result, const TensorType& operand) {
  Shape shape = result.dims();
  std::ranges::copy(std::span(operand.dims()).last(2), shape.end() - 2);
  return shape;
}

Position with_last_two(Position position, Index row, Index column) {
  position.end()[-2] = std::move(row);
  position.back() = std::move(column);
  return position;
}

Index part_at(const Node& node, const Position& position) {
  return node.attributes["parts"].is_none() || node.attributes["parts"] == 1 ? Index{} : position[0];
}

}  // namespace

// Takes off the casts that change nothing, and the factors that are the same all along the sum.
ExprId Walk::bare(ExprId operand, AxisSet depth, Scaling& scaling) const {
  const Expr& own = (*exprs_)[operand];
  if (own.applies(Primitive::cast)) {
    const Expr& source = (*exprs_)[own.operands[0]];
    const bool is_rounded = source.kind == Expr::Kind::load || source.applies(Primitive::cast);
    const bool is_exact = is_float(source.dtype) && converts_exactly(is_rounded ? source.dtype : DType::f32, own.dtype);
    return is_exact && own.number == 0 ? bare(own.operands[0], depth, scaling) : operand;
  }
  if (!own.applies(Primitive::mul) && !own.applies(Primitive::div)) return operand;
  const auto is_factor = [&](ExprId id) { return ((*exprs_)[id].axes & depth) == 0 && exprs_->binders({id}).empty(); };
  const std::size_t side = own.primitive == Primitive::mul && !is_factor(own.operands[1]) ? 0 : 1;
  if (!is_factor(own.operands[side])) return operand;
  scaling.emplace_back(own.primitive, own.operands[side]);
  return bare(own.operands[1 - side], depth, scaling);
}

// A row belongs to one matrix of the second operand. Those that have none go with the nearest, and are zeroed.
const Group& Walk::group(const Node& node, const Index& row) {
  const ValueId offsets = node.inputs[2];
  const Size count = graph_->type(node.inputs[1]).dim(0);
  const auto [known, is_new] = groups_.try_emplace({node.inputs[0], offsets, to_string(count)});
  Group& group = known->second;
  if (!is_new) return group;

  const Size stated = graph_->type(offsets).dim(0);
  const ExprId rows = scalar(graph_->type(node.inputs[0]).dim(0), DType::i64);
  group.matrix = space_->add_axes({node.outputs[0], 3}, count);
  group.row = row;
  const auto offset = [&](const Index& index) {
    return exprs_->cast(at(offsets, {clamped(index, stated)}), DType::i64);
  };
  const auto from_to = [&](ExprId first, ExprId end) {
    const ExprId here = integer(row, DType::i64);
    const ExprId has_begun = exprs_->apply(Primitive::less_equal, DType::boolean, {first, here});
    return exprs_->both(has_begun, exprs_->apply(Primitive::less, DType::boolean, {here, end}));
  };
  const Index next = group.matrix + Size(1);
  const ExprId start = offset(group.matrix);
  const ExprId stop = choose(next, stated, offset(next), rows);
  group.first_row = choose(group.matrix, 1, scalar(0, DType::i64), start);
  group.end_row = choose(next, count, stop, rows);
  group.owns = from_to(group.first_row, group.end_row);
  group.multiplies = from_to(start, stop);
  return group;
}

Product Walk::meet(const Node& node, const Position& position) {
  const TensorType& type = graph_->type(node.outputs[0]);
  const auto is_axis = [&](const Term& term) { return (*exprs_)[term.atom].kind == Expr::Kind::axis; };
  Product met{.node = &node, .result = node.outputs[0], .row = position.end()[-2], .is_direct = true};
  for (const int i : {-2, -1}) {
    met.is_direct &= std::ranges::all_of(position.end()[i].terms, is_axis);
    met.is_direct &= !exprs_->within(position.end()[i], type.dim(i));
  }
  return met;
}

ExprId Walk::second_operand(const Node& node, const Position& position, const Index& depth) {
  const ValueId b = node.inputs[1];
  const Shape shape = with_batch_of(graph_->type(node.outputs[0]), graph_->type(b));
  return stretched(b, shape, with_last_two(position, depth, position.back()));
}

ExprId Walk::scaled(ExprId result, const Scaling& scaling) {
  for (const auto& [primitive, factor] : scaling)
    result = exprs_->apply(primitive, (*exprs_)[result].dtype, {result, factor});
  return result;
}

ExprId Walk::product(const Node& node, const Position& position) {
  const ValueId a = node.inputs[0];
  const TensorType& type = graph_->type(node.outputs[0]);
  // Products of one operand run along the same axes, so that a core reads it once.
  if (!depths_.contains(a)) depths_[a] = space_->add_axes({node.outputs[0], position.size()}, graph_->type(a).dim(-1));
  const Index depth = depths_.at(a);
  const AxisSet bound = exprs_->axes_of(depth);

  Product met = meet(node, position);
  if (node.inputs.size() > 2) {
    met.group = &group(node, met.row);
    met.is_direct &= met.group->row == met.row;
  }
  const Position in_a = broadcast_position(graph_->type(a).dims(), with_batch_of(type, graph_->type(a)),
                                           with_last_two(position, met.row, depth));
  Scaling scaling;
  const ExprId left = bare(at(a, in_a), bound, scaling);
  const ExprId right = met.group != nullptr ? at(node.inputs[1], {met.group->matrix, depth, position.back()})
                                            : second_operand(node, position, depth);
  const ExprId sum = exprs_->add({.kind = Expr::Kind::product,
                                  .dtype = type.dtype,
                                  .operands = {left, bare(right, bound, scaling)},
                                  .index = part_at(node, position),
                                  .number = bound});
  products_.emplace(sum, met);
  if (met.group == nullptr) return scaled(sum, scaling);
  return exprs_->apply(Primitive::select, type.dtype,
                       {met.group->multiplies, scaled(sum, scaling), scalar(0, type.dtype)});
}

ExprId Walk::online(const Node& node, const Position& position) {
  const ValueId logits = node.inputs[0];
  if (!depths_.contains(logits)) {
    depths_[logits] = space_->add_axes({logits, position.size()}, graph_->type(logits).dim(-1));
    // A core walks the keys along one axis, whatever table they come through.
    space_->claim_axis(depths_.at(logits));
  }
  const Index key = depths_.at(logits);
  Product met = meet(node, position);
  if (attention_) met.result = attention_;
  Expr expr{.kind = Expr::Kind::online,
            .dtype = DType::f32,
            .primitive = node.primitive,
            .operands = {at(logits, with_last_two(position, met.row, key))},
            .index = part_at(node, position),
            .number = exprs_->axes_of(key),
            .scale = node.attributes["online"].number()};
  Scaling scaling;
  const bool weighs_values = node.primitive == Primitive::matmul;
  if (weighs_values) expr.operands.push_back(bare(second_operand(node, position, key), expr.number, scaling));
  if (weighs_values && node.inputs.size() > 2) {
    const Size granule = node.attributes["granule"].size();
    const auto square = [&](const Index& index) {
      if (granule == 1) return index;
      return Index::of(exprs_->add({.kind = Expr::Kind::quotient, .index = index, .size = granule}));
    };
    expr.operands.push_back(at(node.inputs[2], with_last_two(position, square(met.row), square(key))));
    expr.operands.push_back(at(node.inputs[3], with_last_two(position, met.row, key)));
  }
  const ExprId result = exprs_->add(std::move(expr));
  products_.emplace(result, met);
  return scaled(result, scaling);
}

}  // namespace fusible::kernel
