#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusible/onnx.h"

// The safetensors format: the length of a JSON header, the header, then the tensors' bytes.
namespace fusible::onnx {

/// In the order of their bytes.
std::vector<NamedTensor> parse_safetensors(std::string_view bytes);
std::string serialize_safetensors(std::span<const NamedTensor> tensors);

}  // namespace fusible::onnx
