#pragma once

#include <span>

#include "fusible/graph.h"
#include "graph/shapes.h"

namespace fusible {

/// One node with its operands at hand. Shapes come from the operands, not from the graph's types, so that a fault in
/// those shows as a difference.
struct Operation {
  const Graph& graph;
  const Node& node;
  std::span<const Tensor> operands;
  const SizeValues& sizes;
  DType held;  // the type in which the result is held

  [[nodiscard]] std::int64_t integer(std::string_view attribute) const {
    return node.attributes[attribute].size().evaluate(sizes);
  }
  [[nodiscard]] Extents extents(std::string_view attribute) const {
    return extents_of(node.attributes[attribute].sizes(), sizes);
  }
  /// The position of the `axis` attribute in the first operand.
  [[nodiscard]] std::size_t axis() const { return axis_index(integer("axis"), operands.front().shape().size()); }
};

/// Pointwise primitives, reductions, `cumsum` and `matmul`.
Tensor run_arithmetic(const Operation& operation);
/// Views, `take_along` and the scatters.
Tensor run_movement(const Operation& operation);

/// A tensor whose every element is a number from an attribute, in the type of the result.
Tensor filled(const Operation& operation, Extents extents, const Datum& value);

}  // namespace fusible
