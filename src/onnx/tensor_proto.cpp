#include "onnx/tensor_proto.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <span>

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include "fusible/diagnostic.h"
#include "onnx/element_type.h"
#include "onnx/external_data.h"
#include "support/text.h"

namespace fusible::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

/// A typed field. The low bytes of an entry are one element, or two if they have 4 bits.
struct Entries {
  std::span<const std::byte> bytes;
  std::size_t width;

  template <class T>
  explicit Entries(const google::protobuf::RepeatedField<T>& field)
      : bytes(std::as_bytes(std::span(field.data(), static_cast<std::size_t>(field.size())))), width(sizeof(T)) {}
};

Entries entries(const pb::TensorProto& proto, DType dtype) {
  if (dtype == DType::f32) return Entries(proto.float_data());
  if (dtype == DType::f64) return Entries(proto.double_data());
  if (dtype == DType::i64) return Entries(proto.int64_data());
  if (dtype == DType::u32 || dtype == DType::u64) return Entries(proto.uint64_data());
  return Entries(proto.int32_data());
}

std::size_t unit_bytes(DType dtype) { return static_cast<std::size_t>(std::max(bit_width(dtype) / 8, 1)); }

std::uint64_t stored_bytes(const pb::TensorProto& proto, DType dtype, const std::filesystem::path& model_file) {
  if (is_external(proto)) return locate_data(proto, model_file).length;
  if (proto.has_raw_data()) return proto.raw_data().size();
  const Entries held = entries(proto, dtype);
  return held.bytes.size() / held.width * unit_bytes(dtype);
}

}  // namespace

TensorType declared_type(const pb::TensorProto& proto) {
  if (std::ranges::any_of(proto.dims(), [](std::int64_t dim) { return dim < 0; })) throw Error("a size is negative");
  if (proto.data_type() == pb::TensorProto::UNDEFINED) throw Error("it has no element type");
  return {.dtype = dtype_of_code(proto.data_type()), .shape = Shape(proto.dims().begin(), proto.dims().end())};
}

TensorType checked_type(const pb::TensorProto& proto, const std::filesystem::path& model_file) try {
  TensorType type = declared_type(proto);
  const auto needed = static_cast<std::uint64_t>(type.bytes().offset());
  const std::uint64_t stored = stored_bytes(proto, type.dtype, model_file);
  if (type.dtype != DType::unknown && (is_external(proto) ? stored < needed : stored != needed)) {
    throw Error(fmt::format("{} needs {}, but the file has {}", to_string(type), counted(needed, "byte"), stored));
  }
  return type;
} catch (const Error& error) {
  throw Error(fmt::format("tensor {}: {}", quote(proto.name()), error.what()));
}

Tensor read_tensor(const pb::TensorProto& proto, const std::filesystem::path& model_file) {
  const DType dtype = checked_type(proto, model_file).dtype;
  if (dtype == DType::unknown) {
    throw Error(fmt::format("tensor {}: its type, {}, is not supported", quote(proto.name()),
                            pb::TensorProto::DataType_Name(proto.data_type())));
  }
  Tensor tensor(dtype, {proto.dims().begin(), proto.dims().end()});
  const std::span<std::byte> bytes = tensor.bytes();
  if (is_external(proto)) {
    read_data(locate_data(proto, model_file), bytes);
  } else if (proto.has_raw_data()) {
    std::ranges::copy(std::as_bytes(std::span(proto.raw_data())), bytes.begin());
  } else {
    const Entries held = entries(proto, dtype);
    const std::size_t unit = unit_bytes(dtype);
    for (std::size_t i = 0; i * unit < bytes.size(); ++i)
      std::memcpy(&bytes[i * unit], &held.bytes[i * held.width], unit);
  }
  return tensor;
}

void write_tensor(const Tensor& tensor, pb::TensorProto& proto) {
  proto.set_data_type(code_of(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  proto.set_raw_data(tensor.bytes().data(), tensor.bytes().size());
}

void spell_out(pb::TensorProto& proto) {
  if (!proto.has_raw_data()) return;
  const Tensor tensor = read_tensor(proto, {});
  const DType dtype = tensor.dtype();
  const std::size_t unit = unit_bytes(dtype);
  proto.clear_raw_data();
  for (std::int64_t i = 0; static_cast<std::size_t>(i) * unit < tensor.bytes().size(); ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &tensor.bytes()[static_cast<std::size_t>(i) * unit], unit);
    if (dtype == DType::f32) {
      proto.add_float_data(static_cast<float>(tensor.at(i)));
    } else if (dtype == DType::f64) {
      proto.add_double_data(tensor.at(i));
    } else if (dtype == DType::i64) {
      proto.add_int64_data(tensor.integer_at(i));
    } else if (dtype == DType::u32 || dtype == DType::u64) {
      proto.add_uint64_data(bits);
    } else {
      proto.add_int32_data(
          static_cast<int>(is_integer(dtype) ? tensor.integer_at(i) : static_cast<std::int64_t>(bits)));
    }
  }
}

}  // namespace fusible::onnx
