#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace fusible::onnx {

/// Marks an opaque node that meant something else at its opset. No signature has it, so none gives the node a meaning.
inline constexpr const char* opset_attribute = "opset";

/// Rules call the default domain this.
constexpr std::string_view default_domain = "onnx";

/// The domain of the functions that regions become. Its opset is the version of their format.
constexpr std::string_view region_domain = "fusible";
constexpr std::int64_t region_format = 1;

/// Of the default domain, where no file says which.
constexpr int usual_opset = 21;

/// Versions by domain. The default domain is the empty string, as in a file.
using Opsets = std::map<std::string, std::int64_t, std::less<>>;

inline std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

/// "onnx::Gemm", "com.microsoft::MatMulNBits".
inline std::string operator_name(std::string_view domain, std::string_view op_type) {
  return std::string(plain_domain(domain).empty() ? default_domain : domain).append("::").append(op_type);
}

}  // namespace fusible::onnx
