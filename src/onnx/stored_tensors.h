#pragma once

#include <memory>

#include "graph/builder.h"
#include "onnx/origin.h"

// Initializers and `Constant` nodes as values. Only the small ones are read.
namespace fusible::onnx {

using SharedFile = std::shared_ptr<const ModelFile>;

/// Throws `Error` if its data should be in a file, and is not there in full.
TensorType stored_type(const pb::TensorProto& tensor, const ModelFile& file);
std::shared_ptr<const TensorLoader> loader_of(const pb::TensorProto& tensor, const SharedFile& file);

ValueId add_stored(const pb::TensorProto& tensor, const SharedFile& file, Builder& builder);
ValueId add_stored(const pb::SparseTensorProto& sparse, const SharedFile& file, Builder& builder);

/// None if the node is no `Constant` of numbers.
ValueId add_constant_node(const pb::NodeProto& node, const SharedFile& file, Builder& builder);

}  // namespace fusible::onnx
