#pragma once

#include <string>

#include "onnx/node_writer.h"

namespace fusible::onnx {

/// Writes a primitive as operators of the writer's opset, and gives the name of the result. If it adds nodes, the
/// result is the last one's. Throws `Error` if that opset cannot express it.
std::string lower(const Node& node, NodeWriter& writer);

}  // namespace fusible::onnx
