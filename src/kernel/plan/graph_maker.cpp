#include "kernel/plan/graph_maker.h"

#include <cmath>

#include "graph/primitives.h"
#include "graph/scalar.h"
#include "graph/shapes.h"

namespace fusible::kernel {

ValueId GraphMaker::insert(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes, TensorType type) {
  type.strides.clear();
  const ValueId result = graph.add_value(std::move(type));
  graph.insert(
      {.primitive = primitive, .inputs = std::move(inputs), .outputs = {result}, .attributes = std::move(attributes)});
  return result;
}

ValueId GraphMaker::make(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes) {
  std::vector<const TensorType*> operands;
  for (const ValueId input : inputs) operands.push_back(&graph.type(input));
  TensorType type = info(primitive).infer(operands, attributes, graph.facts);
  return insert(primitive, std::move(inputs), std::move(attributes), std::move(type));
}

ValueId GraphMaker::scalar(const Datum& value, DType type) {
  return make(Primitive::full, {}, {{"value", value}, {"dtype", type}});
}

ValueId GraphMaker::as(DType type, ValueId x) {
  return dtype(x) == type ? x : make(Primitive::cast, {x}, {{"to", type}});
}

ValueId GraphMaker::shaped(ValueId x, const Shape& shape) {
  return dims(x) == shape ? x : insert(Primitive::reshape, {x}, {}, {dtype(x), shape});
}

ValueId GraphMaker::resized(ValueId x, std::int64_t axis, const Size& length, const Datum& padding) {
  Shape shape = dims(x);
  const Size before = std::exchange(shape[axis_index(axis, shape.size())], length);
  if (before == length) return x;
  return insert(Primitive::pad, {x}, {{"axis", axis}, {"before", 0}, {"after", length - before}, {"value", padding}},
                {dtype(x), shape});
}

ValueId GraphMaker::repeated(ValueId x, int parts) {
  Shape shape = dims(x);
  shape.insert(shape.begin(), parts);
  return parts == 1 ? x : insert(Primitive::broadcast, {x}, {}, {dtype(x), shape});
}

ValueId GraphMaker::stored(ValueId x, std::string_view reason) {
  return insert(Primitive::reshape, {x}, {{"stored", std::string(reason)}}, graph.type(x));
}

bool is_made_by(const Graph& graph, ValueId value, Primitive primitive) {
  return graph.producer(value) != nullptr && graph.producer(value)->primitive == primitive;
}

bool only_rounds(const Graph& graph, ValueId value) {
  const auto is_usual = [&](ValueId each) {
    const DType dtype = graph.type(each).dtype;
    return dtype == DType::f32 || (is_float(dtype) && bit_width(dtype) == 16);
  };
  return is_made_by(graph, value, Primitive::cast) && is_usual(value) && is_usual(graph.producer(value)->inputs[0]);
}

std::optional<double> constant_in(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (node == nullptr) return std::nullopt;
  std::optional<double> number;
  if (node->primitive == Primitive::full) number = constant_number(node->attributes["value"]);
  if (node->primitive == Primitive::broadcast || only_rounds(graph, value))
    number = constant_in(graph, node->inputs[0]);
  return number ? std::optional(round_to(*number, graph.type(value).dtype)) : std::nullopt;
}

Primitive reduction_by(Primitive join) {
  using enum Primitive;
  return join == add ? sum : join == mul ? prod : join == min ? reduce_min : reduce_max;
}

Datum identity_of(Primitive join, DType dtype) {
  if (join == Primitive::add || join == Primitive::mul) return join == Primitive::mul ? 1 : 0;
  const double extreme = join == Primitive::min ? INFINITY : -INFINITY;
  if (dtype == DType::boolean) return extreme > 0;
  return is_float(dtype) ? Datum(extreme) : Datum(truncate_to(extreme, dtype));
}

ValueId before_widening(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const bool widens = node != nullptr && node->primitive == Primitive::cast &&
                      converts_exactly(graph.type(node->inputs[0]).dtype, graph.type(value).dtype);
  return widens ? before_widening(graph, node->inputs[0]) : value;
}

}  // namespace fusible::kernel
