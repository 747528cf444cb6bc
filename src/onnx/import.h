#pragma once

#include <memory>

#include "fusible/onnx.h"
#include "onnx/origin.h"

namespace fusible::onnx {

/// Throws `Error` with the cause, but not the file's name.
OnnxModel import_model(const std::shared_ptr<const ModelFile>& file, const RuleSet& rules);

}  // namespace fusible::onnx
