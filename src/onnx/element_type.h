#pragma once

#include <cstdint>

#include "fusible/dtype.h"

namespace fusible::onnx {

/// From a `TensorProto.DataType`. It is `unknown` for strings, complex numbers and integers under 8 bits.
DType dtype_of_code(std::int64_t code);
/// 0, which is ONNX's `UNDEFINED`, for `unknown`.
int code_of(DType dtype);
/// The first opset that has the type.
int first_opset(DType dtype);

}  // namespace fusible::onnx
