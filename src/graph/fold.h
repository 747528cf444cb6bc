#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "graph/builder.h"

// Constant folding, of splats and of small tensors of sizes. Weights are never read.
namespace fusible {

/// The number of elements of a shape, if it is constant and small enough for the elements to be listed.
std::optional<std::int64_t> small_count(const Shape& shape);

/// An integer or boolean element as a size.
Size element_size(const Datum& element);

/// One element of a pointwise node's result, of the type `result`, from elements of its operands.
std::optional<Datum> fold_element(const Graph& graph, const Node& node, std::span<const Datum> operands, DType result);

/// Constant-folds a node that is type-checked but not yet added. Gives nothing if it does not fold.
std::optional<ValueId> fold(Builder& builder, const Node& node, const TensorType& type);

}  // namespace fusible
