#pragma once

#include "onnx/call.h"

namespace fusible::onnx {

/// An `Einsum` as matmuls from left to right, with transposes and sums between them.
ValueId einsum(Call& call);

}  // namespace fusible::onnx
