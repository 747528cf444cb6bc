#include "tensor_exchange.h"

#include <array>
#include <cstddef>

namespace fusible::python {

/// `DLTensor`.
struct PackedTensor {
  std::byte* data;
  TensorDevice device;
  std::int32_t rank;
  std::uint8_t type_code;
  std::uint8_t type_bits;
  std::uint16_t type_lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;
  std::uint64_t byte_offset;
};

namespace {

constexpr std::uint32_t dlpack_major_version = 1;

DType packed_dtype(const PackedTensor& tensor) {
  using enum DType;
  constexpr std::array<std::pair<DType, int>, 18> codes{{{f32, 2},
                                                         {bf16, 4},
                                                         {f16, 2},
                                                         {f64, 2},
                                                         {i64, 0},
                                                         {i32, 0},
                                                         {i16, 0},
                                                         {i8, 0},
                                                         {u64, 1},
                                                         {u32, 1},
                                                         {u16, 1},
                                                         {u8, 1},
                                                         {boolean, 6},
                                                         {f8e4m3, 10},
                                                         {f8e4m3fnuz, 11},
                                                         {f8e5m2, 12},
                                                         {f8e5m2fnuz, 13},
                                                         {f8e8m0, 14}}};
  for (const auto& [dtype, code] : codes) {
    if (code == tensor.type_code && bit_width(dtype) == tensor.type_bits && tensor.type_lanes == 1) return dtype;
  }
  return unknown;
}

}  // namespace

/// `DLPackExchangeAPI`. The functions set a Python error when they fail.
struct TensorExchange::Functions {
  std::uint32_t major;
  std::uint32_t minor;
  std::array<void*, 4> unused;
  int (*borrow)(PyObject* tensor, PackedTensor* out);
  int (*current_stream)(DeviceKind kind, std::int32_t index, void** out);
};

TensorExchange::TensorExchange(nb::handle tensor_type) {
  const auto capsule = nb::cast<nb::capsule>(tensor_type.attr("__dlpack_c_exchange_api__"));
  functions_ = static_cast<const Functions*>(capsule.data());
  if (functions_->major != dlpack_major_version) throw Error("these tensors need another version of DLPack");
}

std::optional<BorrowedTensor> TensorExchange::borrow(nb::handle tensor) const {
  PackedTensor packed{};
  if (functions_->borrow(tensor.ptr(), &packed) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const DeviceKind kind = packed.device.kind;
  if (kind != DeviceKind::cpu && kind != DeviceKind::cuda && kind != DeviceKind::rocm) return std::nullopt;
  const auto rank = static_cast<std::size_t>(packed.rank);
  return BorrowedTensor{
      {packed.data + packed.byte_offset, packed_dtype(packed), {packed.shape, rank}, {packed.strides, rank}},
      packed.device};
}

Queue TensorExchange::current_queue(TensorDevice device) const {
  if (device.kind == DeviceKind::cpu) return {};
  Queue queue{.device = device.index};
  if (functions_->current_stream(device.kind, device.index, &queue.stream) != 0) nb::raise_python_error();
  return queue;
}

}  // namespace fusible::python
