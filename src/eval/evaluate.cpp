#include "eval/evaluate.h"

#include <algorithm>
#include <unordered_map>

#include <fmt/format.h>

#include "eval/operation.h"
#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "graph/scalar.h"
#include "support/interrupt.h"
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
    case Family::indexed: {
      const Primitive primitive = operation.node.primitive;
      const bool computes = primitive == Primitive::put_along || primitive == Primitive::argsort;
      return computes ? run_arithmetic(operation) : run_movement(operation);
    }
    case Family::collective:
      return run_collective(operation).front();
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

[[noreturn]] void throw_opaque(const Graph& graph, const Node& node) {
  throw Error(fmt::format("cannot evaluate '{}': the operator {} has no known meaning",
                          printable(display_name(graph, node)), printable(node.op)));
}

bool spans_ranks(const Node& node) {
  return info(node.primitive).family == Family::collective ||
         (node.region && std::ranges::any_of(node.region->nodes, spans_ranks));
}

/// One evaluation, of all ranks in step.
class Evaluation {
 public:
  Evaluation(const Graph& graph, const SizeValues& sizes, const EvaluateOptions& options)
      : graph_(graph), sizes_(sizes), options_(options) {}

  struct Step {
    const Node* node;
    NodeId id;  // none inside a region
  };

  [[nodiscard]] Ranks run_steps(std::span<const Step> steps, std::span<const ValueId> inputs, const Ranks& tensors,
                                std::span<const ValueId> outputs) const {
    Workspace blank;
    for (const Step& step : steps) {
      for (const ValueId input : step.node->inputs) blank.expect_read(input);
    }
    for (const ValueId output : outputs) blank.expect_read(output);
    std::vector<Workspace> workspaces(tensors.size(), blank);
    const auto put = [&](std::span<const ValueId> ids, const Ranks& values) {
      for (std::size_t rank = 0; rank < values.size(); ++rank) workspaces[rank].put(ids, values[rank]);
    };
    const auto take = [&](std::span<const ValueId> ids) {
      Ranks values;
      for (Workspace& workspace : workspaces) values.push_back(workspace.take(ids));
      return values;
    };
    put(inputs, tensors);
    for (const Step& step : steps) put(step.node->outputs, run_step(step, take(step.node->inputs)));
    return take(outputs);
  }

  [[nodiscard]] Ranks run_step(Step step, const Ranks& operands) const {
    const Node& node = *step.node;
    if (node.primitive == Primitive::opaque) throw_opaque(graph_, node);
    Ranks results;
    const bool is_joint = operands.size() > 1 && spans_ranks(node);
    if (node.region && (is_joint || !options_.run_region)) {
      std::vector<Step> members;
      for (const Node& member : node.region->nodes) members.push_back({&member});
      results = run_steps(members, node.inputs, operands, node.outputs);
    } else if (is_joint) {
      std::vector<Tensor> parts;
      for (const std::vector<Tensor>& of_rank : operands) parts.push_back(of_rank.front());
      for (const Tensor& result : run_on(node, parts, run_collective)) results.push_back({result});
    } else {
      for (const std::vector<Tensor>& of_rank : operands) results.push_back(run_alone(step, of_rank));
    }
    return results;
  }

 private:
  [[nodiscard]] std::vector<Tensor> run_alone(Step step, std::span<const Tensor> operands) const {
    allow_interrupt();
    if (step.node->region) return options_.run_region(step.id, operands, sizes_);
    if (options_.run_primitive) return {options_.run_primitive(*step.node, operands, sizes_)};
    return {run_on(*step.node, operands, run_primitive)};
  }

  template <class Result>
  Result run_on(const Node& node, std::span<const Tensor> given, Result (*run)(const Operation&)) const {
    std::vector<Tensor> operands;
    operands.reserve(given.size());
    for (const Tensor& operand : given) operands.push_back(held(operand, options_.precision));
    try {
      return run({graph_, node, operands, sizes_, held_type(graph_.type(node.outputs[0]).dtype, options_.precision)});
    } catch (const Error& error) {
      throw Error(fmt::format("cannot evaluate '{}' ({}): {}", printable(display_name(graph_, node)),
                              to_string(node.primitive), error.what()));
    }
  }

  const Graph& graph_;
  const SizeValues& sizes_;
  const EvaluateOptions& options_;
};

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
  const EvaluateOptions options{.precision = precision};
  return Evaluation(graph, sizes, options).run_step({&node}, {{inputs.begin(), inputs.end()}}).front();
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const EvaluateOptions& options) {
  return evaluate_ranks(graph, {{inputs.begin(), inputs.end()}}, options).front();
}

Ranks evaluate_ranks(const Graph& graph, const Ranks& inputs, const EvaluateOptions& options) {
  check_evaluable(graph);  // before any long work
  Ranks tensors;
  SizeValues sizes = options.sizes;
  for (const std::vector<Tensor>& given : inputs) {
    sizes = bind_sizes(graph, tensors.emplace_back(with_defaults(graph, given)), std::move(sizes));
  }
  std::vector<Evaluation::Step> steps;
  std::vector<ValueId> input_ids;
  std::vector<ValueId> output_ids;
  for (const NodeId id : graph.nodes()) steps.push_back({&graph[id], id});
  for (const GraphInput& input : graph.inputs()) input_ids.push_back(input.value);
  for (const GraphOutput& output : graph.outputs()) output_ids.push_back(output.value);

  Ranks outputs = Evaluation(graph, sizes, options).run_steps(steps, input_ids, tensors, output_ids);
  for (std::vector<Tensor>& of_rank : outputs) {
    for (Tensor& output : of_rank) output = held(output, options.precision);
  }
  return outputs;
}

}  // namespace fusible
