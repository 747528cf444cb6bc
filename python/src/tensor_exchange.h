#pragma once

#include <cstdint>
#include <optional>

#include "casters.h"
#include "fusible/kernels.h"

namespace fusible::python {

/// DLPack's numbers for kinds of device.
enum class DeviceKind : std::int32_t { cpu = 1, cuda = 2, rocm = 10 };

struct TensorDevice {
  DeviceKind kind = DeviceKind::cpu;
  std::int32_t index = 0;
  bool operator==(const TensorDevice&) const = default;
};

/// It points into the Python object, and is valid while that is unchanged.
struct BorrowedTensor {
  TensorView view;
  TensorDevice device;
};

/// Reads a framework's tensors through DLPack's C exchange API, which needs none of its libraries at link time and
/// runs no Python code.
class TensorExchange {
 public:
  explicit TensorExchange(nb::handle tensor_type);

  /// Nothing for a tensor that has no plain memory on a device that kernels run on.
  [[nodiscard]] std::optional<BorrowedTensor> borrow(nb::handle tensor) const;
  [[nodiscard]] Queue current_queue(TensorDevice device) const;

 private:
  struct Functions;
  const Functions* functions_;
};

}  // namespace fusible::python
