#pragma once

#include <span>
#include <string>

#include "fusible/graph.h"

namespace fusible::onnx {

/// Makes one region of the graph's last nodes, which are the body of `call`. They stay as they are if they cannot be
/// one: if an operator is opaque, or if the call's outputs are not distinct values of theirs.
void regroup(Graph& graph, std::span<const NodeId> body, std::string rule, Source call);

}  // namespace fusible::onnx
