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

/// Pointwise primitives, reductions, scans, `put_along`, `argsort` and `matmul`.
Tensor run_arithmetic(const Operation& operation);
/// Views, `take_along` and the scatters.
Tensor run_movement(const Operation& operation);
/// The result for each rank of a collective, whose operands here are those of all the ranks.
std::vector<Tensor> run_collective(const Operation& operation);

/// The offset in a tensor of these extents that each of the indices of a `take_along` stands for.
Extents offsets_along(const Extents& whole, const Tensor& indices, std::size_t axis);
Tensor concatenated(std::span<const Tensor> parts, std::size_t axis);
Tensor sliced(const Tensor& x, std::size_t axis, std::int64_t start, std::int64_t stop);

/// A tensor whose every element is a number from an attribute, in the type of the result.
Tensor filled(const Operation& operation, Extents extents, const Datum& value);

}  // namespace fusible
