#include "eval/evaluate.h"

#include <algorithm>
#include <unordered_map>

#include <fmt/format.h>

#include "eval/operation.h"
#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "graph/scalar.h"
#include "support/text.h"

namespace fusible {
namespace {

DType held_type(DType dtype, Precision precision) {
  return precision == Precision::f64 && is_float(dtype) ? DType::f64 : dtype;
}

Tensor held(const Tensor& tensor, Precision precision) {
  return converted(tensor, held_type(tensor.dtype(), precision));
}

DType result_type(const Operation& operation) { return operation.graph.type(operation.node.outputs.front()).dtype; }

Tensor of_integers(const Operation& operation, Extents extents, const Extents& integers) {
  Tensor result(result_type(operation), std::move(extents));
  for (std::int64_t i = 0; i < result.count(); ++i) result.set_integer(i, integers[i]);
  return converted(result, operation.held);
}

Tensor load_weight(const Operation& operation) {
  if (!operation.node.weight || !*operation.node.weight) throw Error("the graph holds no data for this weight");
  return converted((*operation.node.weight)(), operation.held);
}

Tensor run_generator(const Operation& operation) {
  switch (operation.node.primitive) {
    case Primitive::full:
      return filled(operation, operation.extents("shape"), operation.node.attributes["value"]);
    case Primitive::sizes:
      return of_integers(operation, operation.extents("shape"), operation.extents("values"));
    case Primitive::iota: {
      const Extents extents = operation.extents("length");
      return of_integers(operation, extents, extents[0] > 0 ? strided_offsets(extents, Extents{1}) : Extents());
    }
    default:
      return load_weight(operation);
  }
}

Tensor run_primitive(const Operation& operation) {
  switch (info(operation.node.primitive).family) {
    case Family::generator:
      return run_generator(operation);
    case Family::view:
      return run_movement(operation);
    case Family::indexed:
      return operation.node.primitive == Primitive::cumsum ? run_arithmetic(operation) : run_movement(operation);
    case Family::collective:
      if (operation.node.attributes["world_size"] != 1) throw Error("a collective runs only at a world size of 1");
      return operation.operands[0];
    default:
      return run_arithmetic(operation);
  }
}

/// Holds the tensors of a run, each until its last reader has taken it.
class Workspace {
 public:
  void expect_read(ValueId id) { ++slots_[id.index].reads; }

  void put(std::span<const ValueId> ids, std::span<const Tensor> tensors) {
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto slot = slots_.find(ids[i].index);
      if (slot != slots_.end()) slot->second.tensor = tensors[i];
    }
  }

  std::vector<Tensor> take(std::span<const ValueId> ids) {
    std::vector<Tensor> tensors;
    tensors.reserve(ids.size());
    for (const ValueId id : ids) {
      Slot& slot = slots_.at(id.index);
      tensors.push_back(slot.tensor);
      if (--slot.reads == 0) slots_.erase(id.index);
    }
    return tensors;
  }

 private:
  struct Slot {
    Tensor tensor;
    std::size_t reads = 0;
  };
  std::unordered_map<std::uint32_t, Slot> slots_;
};

using NodeRunner = std::function<std::vector<Tensor>(std::size_t, std::span<const Tensor>)>;

/// Runs nodes in order, each by `run`, which gets its position.
std::vector<Tensor> run_nodes(std::span<const Node* const> nodes, std::span<const ValueId> inputs,
                              std::span<const Tensor> tensors, std::span<const ValueId> outputs,
                              const NodeRunner& run) {
  Workspace workspace;
  for (const Node* node : nodes) {
    for (const ValueId input : node->inputs) workspace.expect_read(input);
  }
  for (const ValueId output : outputs) workspace.expect_read(output);
  workspace.put(inputs, tensors);
  for (std::size_t i = 0; i < nodes.size(); ++i)
    workspace.put(nodes[i]->outputs, run(i, workspace.take(nodes[i]->inputs)));
  return workspace.take(outputs);
}

std::vector<Tensor> evaluate_region(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                                    const SizeValues& sizes, Precision precision) {
  std::vector<const Node*> members;
  for (const Node& member : node.region->nodes) members.push_back(&member);
  return run_nodes(members, node.inputs, inputs, node.outputs, [&](std::size_t i, std::span<const Tensor> operands) {
    return evaluate_node(graph, *members[i], operands, sizes, precision);
  });
}

[[noreturn]] void throw_opaque(const Graph& graph, const Node& node) {
  throw Error(fmt::format("cannot evaluate '{}': the operator {} has no known meaning",
                          printable(display_name(graph, node)), printable(node.op)));
}

}  // namespace

void check_evaluable(const Graph& graph) {
  for (const NodeId id : graph.nodes()) {
    if (graph[id].primitive == Primitive::opaque) throw_opaque(graph, graph[id]);
  }
}

std::vector<Tensor> with_defaults(const Graph& graph, std::span<const Tensor> given) {
  std::vector<Tensor> inputs(given.begin(), given.end());
  inputs.resize(std::max(inputs.size(), graph.inputs().size()));
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    const auto& fallback = graph.inputs()[i].fallback;
    if (inputs[i].dtype() == DType::unknown && fallback) inputs[i] = (*fallback)();
  }
  return inputs;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : Tensor::of(dtype, tensor.shape(), tensor.elements());
}

Tensor filled(const Operation& operation, Extents extents, const Datum& value) {
  const Size* size = value.get_if<Size>();
  const Datum element = as_element(size != nullptr ? size->evaluate(operation.sizes) : value, result_type(operation));
  const Size* integer = element.get_if<Size>();
  Tensor result(operation.held, std::move(extents));
  for (std::int64_t i = 0; i < result.count(); ++i) {
    if (integer != nullptr) {
      result.set_integer(i, integer->offset());
    } else {
      result.set(i, element.number());
    }
  }
  return result;
}

std::vector<Tensor> evaluate_node(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                                  const SizeValues& sizes, Precision precision) {
  if (node.primitive == Primitive::opaque) throw_opaque(graph, node);
  if (node.primitive == Primitive::region) return evaluate_region(graph, node, inputs, sizes, precision);
  std::vector<Tensor> operands;
  operands.reserve(inputs.size());
  for (const Tensor& input : inputs) operands.push_back(held(input, precision));
  try {
    return {
        run_primitive({graph, node, operands, sizes, held_type(graph.type(node.outputs.front()).dtype, precision)})};
  } catch (const Error& error) {
    throw Error(fmt::format("cannot evaluate '{}' ({}): {}", printable(display_name(graph, node)),
                            to_string(node.primitive), error.what()));
  }
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const EvaluateOptions& options) {
  check_evaluable(graph);  // before any long work
  const std::vector<NodeId> order = graph.nodes();
  std::vector<const Node*> nodes;
  for (const NodeId id : order) nodes.push_back(&graph[id]);
  const std::vector<Tensor> tensors = with_defaults(graph, inputs);
  const SizeValues sizes = bind_sizes(graph, tensors, options.sizes);
  std::vector<ValueId> input_ids;
  std::vector<ValueId> output_ids;
  for (const GraphInput& input : graph.inputs()) input_ids.push_back(input.value);
  for (const GraphOutput& output : graph.outputs()) output_ids.push_back(output.value);

  std::vector<Tensor> outputs =
      run_nodes(nodes, input_ids, tensors, output_ids, [&](std::size_t i, std::span<const Tensor> operands) {
        if (nodes[i]->primitive == Primitive::region && options.run_region) {
          return options.run_region(order[i], operands, sizes);
        }
        return evaluate_node(graph, *nodes[i], operands, sizes, options.precision);
      });
  for (Tensor& output : outputs) output = held(output, options.precision);
  return outputs;
}

}  // namespace fusible
