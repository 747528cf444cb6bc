#include "plant.h"

#include <algorithm>
#include <map>

#include "fusible/diagnostic.h"
#include "graph/builder.h"
#include "graph/primitives.h"
#include "match/signature.h"

namespace fusible {
namespace {

bool is_looked_through(const Node* node) { return node != nullptr && (bit(node->primitive) & skippable) != 0; }

ValueId source_of(const Graph& graph, ValueId value) {
  while (is_looked_through(graph.producer(value))) value = graph.producer(value)->inputs[0];
  return value;
}

std::optional<Primitive> other_operator(const Node& node) {
  using enum Primitive;
  if (info(node.primitive).family == Family::reduction) return node.primitive == reduce_min ? reduce_max : reduce_min;
  if (info(node.primitive).family != Family::pointwise || !node.attributes.empty()) return std::nullopt;
  if (node.inputs.size() == 1) return node.primitive == sin ? cos : sin;
  if (node.inputs.size() == 2) return node.primitive == sub ? add : sub;
  return std::nullopt;
}

/// Changes the node, whose operands are already those of the new graph.
void change(Node& node, const Plant& plant, Builder& builder) {
  Graph& graph = builder.graph();
  ValueId& operand = node.inputs[plant.operand];
  TensorType type = graph.type(operand);
  if (plant.cause == "operator") {
    node.primitive = *other_operator(node);
  } else if (plant.cause == "axis") {
    node.attributes.set("axis", node.attributes["axis"] == Datum(-1) ? -2 : -1);
  } else if (plant.cause == "type") {
    node.attributes = {{"to", DType::i32}};
  } else if (plant.cause == "constant") {
    operand = builder.scalar(std::stod(planted_number), type.dtype);
  } else if (plant.cause == "extra_node") {
    builder.begin_source({.name = planted_node});
    operand = builder.add(Primitive::sin, {operand});
    builder.end_source({operand});
  } else {
    // A scalar or a row becomes as large as the other operand.
    if (plant.cause == "shape") type.shape = graph.type(node.inputs[1 - plant.operand]).shape;
    operand = graph.add_input(planted_input, type);
  }
}

}  // namespace

std::vector<Plant> plants_in(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::map<ValueId, int> reads;
  for (const NodeId id : nodes) {
    for (const ValueId input : graph[id].inputs)
      reads[source_of(graph, input)] += is_looked_through(&graph[id]) ? 0 : 1;
  }
  std::vector<Plant> plants;
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    if (node.primitive == Primitive::cast && bit_width(graph.type(node.outputs[0]).dtype) <= 8)
      plants.push_back({"type", id});
    if (is_looked_through(&node) || node.primitive == Primitive::opaque) continue;
    if (other_operator(node)) plants.push_back({"operator", id});
    if (node.attributes.find("axis") != nullptr) plants.push_back({"axis", id});
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const TensorType& type = graph.type(node.inputs[i]);
      const ValueId source = source_of(graph, node.inputs[i]);
      if (!is_float(type.dtype)) continue;
      if (splat_value(graph, node.inputs[i]) != nullptr) {
        plants.push_back({"constant", id, i});
        continue;
      }
      plants.push_back({"extra_node", id, i});
      if (reads[source] > 1) {
        plants.push_back({"repeated_name", id, i});
      } else if (!graph[source].producer && node.inputs.size() == 2 &&
                 type.rank() < graph.type(node.inputs[1 - i]).rank()) {
        plants.push_back({"shape", id, i});
      }
    }
  }
  return plants;
}

std::optional<Graph> with_plant(const Graph& graph, const Plant& plant) {
  Graph planted;
  planted.facts = graph.facts;
  Builder builder(planted);
  std::map<ValueId, ValueId> copies{{ValueId{}, ValueId{}}};
  for (const GraphInput& input : graph.inputs())
    copies[input.value] = planted.add_input(graph[input.value].name, graph.type(input.value));
  try {
    for (const NodeId id : graph.nodes()) {
      Node node = graph[id];
      for (ValueId& input : node.inputs) input = copies.at(input);
      if (id == plant.node) change(node, plant, builder);
      std::vector<TensorType> types;
      for (const ValueId output : node.outputs) types.push_back(graph.type(output));
      builder.begin_source({.name = id == plant.node && plant.cause != "extra_node" ? planted_node : ""});
      const std::vector<ValueId> results = node.primitive == Primitive::opaque
                                               ? builder.add_opaque(node.op, node.inputs, node.attributes, types)
                                           : node.primitive == Primitive::weight
                                               ? std::vector{builder.weight(types[0], node.weight)}
                                               : std::vector{builder.add(node.primitive, node.inputs, node.attributes)};
      builder.end_source(results);
      for (std::size_t i = 0; i < results.size(); ++i) copies[node.outputs[i]] = results[i];
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  for (const GraphOutput& output : graph.outputs()) planted.add_output(output.name, copies.at(output.value));
  planted.remove_unused();
  return planted;
}

}  // namespace fusible
