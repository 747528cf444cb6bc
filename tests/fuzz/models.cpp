// Any bytes are refused with an `Error`, or else are read as an ONNX model, rewritten and written.

#include <cstdint>
#include <string_view>

#include "fusible/onnx.h"
#include "fusible/rewrite.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace fusible;
  static const Context context;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const OnnxFormat format = bytes.starts_with('<') || bytes.starts_with('#') ? OnnxFormat::text : OnnxFormat::binary;
  try {
    const OnnxModel model = parse_onnx(context, bytes, format);
    serialize_onnx({rewrite(model.graph, context.rules()).graph, model.origin});
  } catch (const Error&) {  // refused, as it should be
  }
  return 0;
}
