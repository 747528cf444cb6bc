#pragma once

#include <optional>

#include "graph/builder.h"

namespace fusible {

/// Exact algebraic simplification of a node that is type-checked but not yet added, such as `x * 1` to `x`. Nothing if
/// none applies. It does not look at nodes before `barrier`, whose operands may have been mutated since.
std::optional<ValueId> simplify(Builder& builder, const Node& node, const TensorType& type, NodeId barrier);

}  // namespace fusible
