#pragma once

#include <cstdint>
#include <filesystem>

#include "fusible/graph.h"
#include "onnx/proto.h"

namespace fusible::onnx {

TensorType declared_type(const pb::TensorProto& proto);

/// Throws `Error` if the sizes are absurd or the data, external or not, is not there in full. It reads no data.
/// `model_file` is the file that holds the message.
TensorType checked_type(const pb::TensorProto& proto, const std::filesystem::path& model_file);

Tensor read_tensor(const pb::TensorProto& proto, const std::filesystem::path& model_file);

void write_tensor(const Tensor& tensor, pb::TensorProto& proto);

/// Moves the elements to the typed field, which is all that ONNX's text can show.
void spell_out(pb::TensorProto& proto);

}  // namespace fusible::onnx
