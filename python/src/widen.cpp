#include "widen.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "graph/builder.h"
#include "graph/primitives.h"
#include "kernel/plan/mark_rounding.h"
#include "support/function_ref.h"

namespace fusible::python {
namespace {

bool is_narrow(DType dtype) { return is_float(dtype) && bit_width(dtype) < 32; }

bool is_arithmetic(Primitive primitive) {
  const Family family = info(primitive).family;
  const bool converts = primitive == Primitive::cast || primitive == Primitive::bitcast;
  return (family == Family::pointwise && !converts) || family == Family::reduction || family == Family::scan;
}

bool takes_unrounded(Primitive primitive) {
  return is_arithmetic(primitive) || info(primitive).family == Family::view || primitive == Primitive::cast ||
         primitive == Primitive::take_along;
}

/// A copy in which the nodes that `starts` picks give f32, and so do those that can go on from there.
Graph widen_from(const Graph& from, FunctionRef<bool(const Node&)> starts) {
  Graph to;
  to.name = from.name;
  to.facts = from.facts;
  Builder builder(to);
  const auto cast = [&](ValueId x, DType dtype) { return builder.add(Primitive::cast, {x}, {{"to", dtype}}); };
  std::vector<ValueId> copies(from.value_slots());
  std::vector<ValueId> unrounded(from.value_slots());
  for (const GraphInput& input : from.inputs()) {
    copies[input.value.index] = to.add_input(from[input.value].name, from.type(input.value));
  }
  const std::set<ValueId> masked_scores = kernel::masked_scores(from);
  for (const NodeId id : from.nodes()) {
    Node node = from[id];
    node.source = {};
    const ValueId result = node.outputs.front();
    const TensorType& type = from.type(result);
    const auto is_unrounded = [&](ValueId input) { return input && unrounded[input.index]; };
    const bool is_start = starts(node);
    const bool is_wide =
        is_start || (takes_unrounded(node.primitive) && std::ranges::any_of(node.inputs, is_unrounded));
    for (ValueId& input : node.inputs) {
      if (!input) continue;
      input = is_wide && is_unrounded(input) ? unrounded[input.index] : copies[input.index];
      if (is_wide && is_narrow(to.type(input).dtype)) input = cast(input, DType::f32);
    }
    const bool is_cast = node.primitive == Primitive::cast;
    const bool gives_f32 = is_wide && is_narrow(type.dtype) && (is_start || !is_cast);
    const bool passes_on = is_cast && is_wide && (gives_f32 || type.dtype == DType::f32);
    ValueId copy = passes_on ? node.inputs.front() : ValueId{};
    if (!copy) {
      copy = node.outputs.front() = to.add_value({gives_f32 ? DType::f32 : type.dtype, type.shape});
      to.insert(std::move(node));
    }
    copies[result.index] = gives_f32 ? cast(copy, type.dtype) : copy;
    if (gives_f32 && from[result].output_count == 0 && !masked_scores.contains(result)) unrounded[result.index] = copy;
  }
  for (const GraphOutput& output : from.outputs()) to.add_output(output.name, copies[output.value.index]);
  to.remove_unused();
  return to;
}

}  // namespace

Graph without_roundings(const Graph& graph, const std::set<ValueId>& roundings) {
  return widen_from(graph, [&](const Node& node) {
    return node.primitive == Primitive::cast && roundings.contains(node.outputs.front());
  });
}

Graph widened(const Graph& graph) {
  return widen_from(graph, [&](const Node& node) {
    // A product of bf16 has the range of f32, and is many times as fast as one of f32.
    const bool may_overflow = node.primitive == Primitive::matmul && node.inputs.size() == 2 &&
                              graph.type(node.outputs.front()).dtype != DType::bf16;
    return is_arithmetic(node.primitive) || may_overflow;
  });
}

}  // namespace fusible::python
