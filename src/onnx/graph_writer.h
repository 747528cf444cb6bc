#pragma once

#include "fusible/graph.h"
#include "onnx/origin.h"

namespace fusible::onnx {

/// Adds to `model`, which has the graph's inputs and outputs already, the nodes that the outputs need, with their
/// initializers, types, functions and opsets.
void write_graph(const Graph& graph, const OnnxOrigin& origin, pb::ModelProto& model);

}  // namespace fusible::onnx
