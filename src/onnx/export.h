#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "fusible/onnx.h"
#include "onnx/proto.h"

namespace fusible::onnx {

class DataWriter;

/// Fills an empty message. External data keeps its locations. A model that has some folds its large weights only if
/// `data` is there to take them.
void export_model(const OnnxModel& model, pb::ModelProto& into, DataWriter* data = nullptr);

/// For a runtime that loads a model from memory, and is told where its external data lies.
struct ModelInMemory {
  std::string bytes;
  std::filesystem::path data_folder;  // empty if it has none
};

ModelInMemory serialize_for_runtime(const OnnxModel& model);

/// An old model lists its initializers as inputs, which in a newer one would let the caller override them.
void raise_ir_version(std::int64_t version, const pb::GraphProto& original, pb::ModelProto& model);

}  // namespace fusible::onnx
