#pragma once

// ONNX's messages are slow to compile, so headers only declare them.
namespace onnx {
class AttributeProto;
class FunctionProto;
class GraphProto;
class ModelProto;
class NodeProto;
class TensorProto;
class TypeProto;
}  // namespace onnx

namespace fusible::onnx {
namespace pb = ::onnx;
}
