#pragma once

#include <optional>

#include "graph/builder.h"

namespace fusible {

/// A simpler value that is exactly what a node, checked but not yet added, would give; nothing if there is none.
/// It does not look at nodes before `barrier`, whose operands may have been mutated since.
std::optional<ValueId> simplify(Builder& builder, const Node& node, const TensorType& type, NodeId barrier);

}  // namespace fusible
