#pragma once

#include <filesystem>

#include "fusible/datum.h"
#include "onnx/proto.h"

namespace fusible::onnx {

/// A tensor of one element becomes the list `[dtype, element]`. What rules cannot look into, such as a subgraph,
/// becomes `[unknown]`.
Attributes read_attributes(const pb::NodeProto& node, const std::filesystem::path& model_file);

/// Leaves out those that are none. Throws `Error` on one that ONNX cannot hold, such as a symbolic size.
void write_attributes(const Attributes& attributes, pb::NodeProto& node);

}  // namespace fusible::onnx
