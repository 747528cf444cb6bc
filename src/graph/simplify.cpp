#include "graph/simplify.h"

#include <algorithm>

#include "graph/primitives.h"
#include "graph/scalar.h"
#include "graph/shapes.h"

namespace fusible {
namespace {

/// Whether operand `constant` is the one number `neutral`, and the other operand has the result's shape.
bool is_neutral(const Graph& graph, const Node& node, const TensorType& type, std::size_t constant, double neutral) {
  const Datum* splat = splat_value(graph, node.inputs[constant]);
  return splat != nullptr && constant_number(*splat) == neutral && graph.type(node.inputs[constant]).count() == 1 &&
         graph.type(node.inputs[1 - constant]).shape == type.shape;
}

std::optional<std::size_t> beside_neutral(const Graph& graph, const Node& node, const TensorType& type,
                                          double neutral) {
  if (is_neutral(graph, node, type, 1, neutral)) return 0;
  if (info(node.primitive).commutative && is_neutral(graph, node, type, 0, neutral)) return 1;
  return std::nullopt;
}

bool is_whole_slice(const Attributes& attributes, const TensorType& x) {
  return attributes["step"] == 1 && attributes["start"] == 0 &&
         attributes["stop"].size() == x.dim(attributes["axis"].integer());
}

/// Whether the node is `select(i < 0, _, i)`, a host's handling of negative indices, on the result of an `argsort`.
/// Such indices are never negative, so it is just `i`.
bool checks_sorted_indices(const Graph& graph, const Node& select, const TensorType& type) {
  const Node* test = graph.producer(select.inputs[0]);
  if (test == nullptr || test->primitive != Primitive::less || test->inputs[0] != select.inputs[2] ||
      !equals_literal(graph, test->inputs[1], 0) || graph.type(select.inputs[2]).shape != type.shape) {
    return false;
  }
  const Node* origin = graph.producer(select.inputs[2]);
  return origin != nullptr && origin->primitive == Primitive::argsort;
}

/// If the node is an identity, such as `x + 0`, the index of the operand that it equals.
std::optional<std::size_t> identity_operand(const Graph& graph, const Node& node, const TensorType& type) {
  const TensorType& x = graph.type(node.inputs.front());
  const Attributes& attributes = node.attributes;
  const auto first_if = [](bool condition) { return condition ? std::optional<std::size_t>(0) : std::nullopt; };
  switch (node.primitive) {
    case Primitive::add:
    case Primitive::sub:
      return beside_neutral(graph, node, type, 0);
    case Primitive::mul:
    case Primitive::div:
    case Primitive::pow:
      return beside_neutral(graph, node, type, 1);
    case Primitive::cast:  // saturating clamps an infinity, in the one small type that has it
      return first_if(x.dtype == type.dtype && !(x.dtype == DType::f8e5m2 && attributes["saturate"] == true));
    case Primitive::select:
      return checks_sorted_indices(graph, node, type) ? std::optional<std::size_t>(2) : std::nullopt;
    case Primitive::bitcast:
      return first_if(x.dtype == type.dtype);
    case Primitive::sum:
    case Primitive::mean:
    case Primitive::reduce_max:
    case Primitive::reduce_min:
    case Primitive::prod:
      return first_if(attributes["axis"] == Datum::List());
    case Primitive::reshape:
    case Primitive::broadcast:
      return first_if(x.shape == type.shape);
    case Primitive::transpose:
      return first_if(std::ranges::is_sorted(attributes["perm"].integers()));
    case Primitive::slice:
      return first_if(is_whole_slice(attributes, x));
    case Primitive::concat:
      return first_if(node.inputs.size() == 1);
    case Primitive::pad:
      return first_if(attributes["before"] == 0 && attributes["after"] == 0);
    case Primitive::slice_scatter:
      return is_whole_slice(attributes, x) ? std::optional<std::size_t>(1) : std::nullopt;
    default:
      return std::nullopt;
  }
}

/// Whether `cast(cast(x, wide), to)` equals `cast(x, to)` for `x` of the type `narrow`.
bool can_skip_widening(DType narrow, DType wide, DType to) {
  const bool clamps_where_it_would_wrap =
      is_integer(narrow) && is_float(wide) && is_integer(to) && !converts_exactly(narrow, to);
  return narrow != wide && converts_exactly(narrow, wide) && !clamps_where_it_would_wrap;
}

Shape kept_shape(const Graph& graph, const Node& reduction) {
  Shape shape = graph.type(reduction.inputs.front()).dims();
  for (const std::int64_t axis : reduction.attributes["axis"].integers()) shape[axis_index(axis, shape.size())] = 1;
  return shape;
}

/// Collapses a node and the producer of its first operand into one, such as two transposes.
std::optional<ValueId> merge(Builder& builder, const Node& node, const Node& inner, const TensorType& type) {
  const Graph& graph = builder.graph();
  const auto is_pair = [&](Primitive outer, Primitive first) {
    return node.primitive == outer && inner.primitive == first;
  };
  if (is_pair(Primitive::reshape, Primitive::reshape) ||
      (is_pair(Primitive::cast, Primitive::cast) &&
       can_skip_widening(graph.type(inner.inputs[0]).dtype, graph.type(node.inputs[0]).dtype, type.dtype))) {
    return builder.add(node.primitive, inner.inputs, node.attributes);
  }
  if (is_pair(Primitive::transpose, Primitive::transpose)) {
    const Extents first = inner.attributes["perm"].integers();
    Extents perm = node.attributes["perm"].integers();
    for (std::int64_t& axis : perm) axis = first[axis];
    return builder.add(Primitive::transpose, inner.inputs, {{"perm", perm}});
  }
  if (node.primitive == Primitive::reshape && info(inner.primitive).family == Family::reduction &&
      kept_shape(graph, inner) == type.dims()) {
    return builder.add(inner.primitive, inner.inputs, {{"axis", inner.attributes["axis"]}, {"keep", true}});
  }
  if (is_pair(Primitive::slice, Primitive::slice_scatter) && node.attributes == inner.attributes)
    return inner.inputs[1];
  return std::nullopt;
}

std::optional<ValueId> sizes_as_splat(Builder& builder, const Node& node, const TensorType& type) {
  const Datum::List& values = node.attributes["values"].list();
  if (values.empty() || std::ranges::count(values, values.front()) != std::ssize(values)) return std::nullopt;
  return builder.add(Primitive::full, {}, {{"dtype", type.dtype}, {"shape", type.dims()}, {"value", values.front()}});
}

}  // namespace

std::optional<ValueId> simplify(Builder& builder, const Node& node, const TensorType& type, NodeId barrier) {
  const Graph& graph = builder.graph();
  if (node.primitive == Primitive::sizes) return sizes_as_splat(builder, node, type);
  if (node.inputs.empty()) return std::nullopt;
  if (const std::optional<std::size_t> operand = identity_operand(graph, node, type)) return node.inputs[*operand];

  const NodeId inner = graph[node.inputs.front()].producer;
  if (!inner || (barrier && graph.position(inner) < graph.position(barrier))) return std::nullopt;
  return merge(builder, node, graph[inner], type);
}

}  // namespace fusible
