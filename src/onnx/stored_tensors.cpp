#include "onnx/stored_tensors.h"

#include <algorithm>
#include <cstdint>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "onnx/about_file.h"
#include "onnx/external_data.h"
#include "onnx/tensor_proto.h"
#include "support/text.h"

namespace fusible::onnx {
namespace {

// Tensors up to these counts may be shapes, axes or literals of a formula. Some exporters make even those external.
constexpr std::int64_t largest_read = 4096;
constexpr std::int64_t largest_external_read = 16;

template <class Elements>
Tensor numbers(DType dtype, std::vector<std::int64_t> shape, const Elements& elements) {
  Tensor tensor(dtype, std::move(shape));
  std::ranges::copy(std::as_bytes(std::span(elements.data(), static_cast<std::size_t>(tensor.count()))),
                    tensor.bytes().begin());
  return tensor;
}

}  // namespace

TensorType stored_type(const pb::TensorProto& tensor, const ModelFile& file) {
  return file.supplied.contains(&tensor) ? declared_type(tensor) : checked_type(tensor, file.path);
}

std::shared_ptr<const TensorLoader> loader_of(const pb::TensorProto& tensor, const SharedFile& file) {
  if (const auto supplied = file->supplied.find(&tensor); supplied != file->supplied.end()) return supplied->second;
  // The tensor of an inlined node does not live as long as the file.
  const auto copy = tensor.GetArena() == nullptr ? std::make_shared<const pb::TensorProto>(tensor) : nullptr;
  return std::make_shared<const TensorLoader>([held = copy ? copy.get() : &tensor, copy, file] {
    return about(file->path, [&] { return read_tensor(*held, file->path); });
  });
}

ValueId add_stored(const pb::TensorProto& tensor, const SharedFile& file, Builder& builder) {
  TensorType type = stored_type(tensor, *file);
  if (type.is_known() && type.count().offset() <= (is_external(tensor) ? largest_external_read : largest_read)) {
    return builder.constant(file->supplied.contains(&tensor) ? (*file->supplied.at(&tensor))()
                                                             : read_tensor(tensor, file->path));
  }
  return builder.weight(std::move(type), loader_of(tensor, file));
}

ValueId add_stored(const pb::SparseTensorProto& sparse, const SharedFile& file, Builder& builder) {
  const TensorType type{.dtype = checked_type(sparse.values(), file->path).dtype,
                        .shape = Shape(sparse.dims().begin(), sparse.dims().end())};
  const std::string message =
      fmt::format("{}: tensor {}: sparse tensors are not read", file->path.string(), quote(sparse.values().name()));
  return builder.weight(type, std::make_shared<const TensorLoader>([message]() -> Tensor { throw Error(message); }));
}

ValueId add_constant_node(const pb::NodeProto& node, const SharedFile& file, Builder& builder) {
  if (node.op_type() != "Constant" || !plain_domain(node.domain()).empty()) return {};
  if (node.attribute_size() != 1 || node.output_size() != 1) return {};
  const pb::AttributeProto& value = node.attribute(0);
  switch (value.type()) {
    case pb::AttributeProto::TENSOR:
      return add_stored(value.t(), file, builder);
    case pb::AttributeProto::FLOAT:
      return builder.scalar(static_cast<double>(value.f()), DType::f32);
    case pb::AttributeProto::INT:
      return builder.scalar(value.i(), DType::i64);
    case pb::AttributeProto::FLOATS:
      return builder.constant(numbers(DType::f32, {value.floats_size()}, value.floats()));
    case pb::AttributeProto::INTS:
      return builder.constant(numbers(DType::i64, {value.ints_size()}, value.ints()));
    default:
      return {};
  }
}

}  // namespace fusible::onnx
