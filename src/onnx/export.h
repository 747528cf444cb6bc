#pragma once

#include "fusible/onnx.h"
#include "onnx/proto.h"

namespace fusible::onnx {

/// Fills an empty message. External data keeps its locations.
void export_model(const OnnxModel& model, pb::ModelProto& into);

}  // namespace fusible::onnx
