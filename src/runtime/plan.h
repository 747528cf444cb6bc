#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "fusible/kernels.h"
#include "runtime/binary.h"

namespace fusible::runtime {

/// A binary's launches with every size worked out, so that only the addresses are left.
class Plan {
 public:
  /// The binary must outlive it. Throws `Error` if a grid is too large.
  Plan(const Binary& binary, const SizeValues& sizes);

  [[nodiscard]] std::size_t scratch_bytes() const { return scratch_bytes_; }
  /// Whether the sizes and addresses are as the program assumes.
  [[nodiscard]] bool suits(std::span<void* const> tensors) const;

  void launch(std::span<void* const> tensors, void* scratch, Queue queue, std::string_view target) const;

 private:
  struct Step {
    kernel::Launch launch;
    std::vector<std::uint64_t> arguments;
    std::vector<kernel::MappedTensor> maps;  // each with its parameter's number for an address
  };

  const Binary& binary_;
  bool sizes_suit_ = true;
  std::vector<std::int64_t> bytes_;           // by buffer
  std::vector<std::size_t> scratch_offsets_;  // by buffer after the tensors
  std::size_t scratch_bytes_ = 0;
  std::vector<Step> steps_;
};

}  // namespace fusible::runtime
