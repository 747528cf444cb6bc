#include "onnxruntime/signature.h"

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/builder.h"
#include "graph/copy_nodes.h"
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
  std::vector<ValueId> inputs;
  for (std::size_t index = 0; index < region.inputs().size(); ++index) {
    const ValueId input = region.inputs()[index].value;
    TensorType type = region.type(input);
    const DType own = std::exchange(type.dtype, signature.inputs[index]);
    check_element_type(type.dtype, own, "input", index);
    inputs.push_back(cast_to(own, graph.add_input(region[input].name, type), graph));
  }
  const std::vector<ValueId> outputs = copy_nodes(region, graph, inputs);
  for (std::size_t index = 0; index < region.outputs().size(); ++index) {
    const auto& [name, output] = region.outputs()[index];
    check_element_type(signature.outputs[index], region.type(output).dtype, "output", index);
    graph.add_output(name, cast_to(signature.outputs[index], outputs[index], graph));
  }
  return graph;
}

}  // namespace fusible::ort
