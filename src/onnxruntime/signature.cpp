#include "onnxruntime/signature.h"

#include <cstddef>
#include <map>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/builder.h"
#include "support/text.h"

namespace fusible::ort {
namespace {

void check_element_type(DType given, DType own, std::string_view role, std::size_t index) {
  if (given == own || (given == DType::f32 && (own == DType::f16 || own == DType::bf16))) return;
  throw Error(
      fmt::format("its {} {} is {}, but that of its region is {}", role, index, to_string(given), to_string(own)));
}

ValueId cast_to(DType dtype, ValueId value, Graph& graph) {
  return graph.type(value).dtype == dtype ? value : Builder(graph).add(Primitive::cast, {value}, {{"to", dtype}});
}

}  // namespace

Graph with_signature(const Graph& region, const Signature& signature) {
  if (signature.inputs.size() != region.inputs().size() || signature.outputs.size() != region.outputs().size()) {
    throw Error(fmt::format("it has {} and {}, but its region has {} and {}", counted(signature.inputs.size(), "input"),
                            counted(signature.outputs.size(), "output"), region.inputs().size(),
                            region.outputs().size()));
  }
  Graph graph;
  graph.name = region.name;
  graph.facts = region.facts;
  std::map<ValueId, ValueId> copies;
  for (std::size_t index = 0; index < region.inputs().size(); ++index) {
    const ValueId input = region.inputs()[index].value;
    TensorType type = region.type(input);
    const DType own = std::exchange(type.dtype, signature.inputs[index]);
    check_element_type(type.dtype, own, "input", index);
    copies[input] = cast_to(own, graph.add_input(region[input].name, type), graph);
  }
  for (const NodeId id : region.nodes()) {
    Node node = region[id];
    node.source = {};
    for (ValueId& input : node.inputs) input = copies.at(input);
    for (ValueId& output : node.outputs)
      output = copies.emplace(output, graph.add_value(region.type(output))).first->second;
    graph.insert(std::move(node));
  }
  for (std::size_t index = 0; index < region.outputs().size(); ++index) {
    const auto& [name, output] = region.outputs()[index];
    check_element_type(signature.outputs[index], region.type(output).dtype, "output", index);
    graph.add_output(name, cast_to(signature.outputs[index], copies.at(output), graph));
  }
  return graph;
}

}  // namespace fusible::ort
