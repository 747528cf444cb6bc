#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "runtime/binary.h"
#include "runtime/signature.h"

namespace fusible::runtime {

/// The binaries of one region. Each serves the launches that its guard admits, and is compiled when the first comes.
class Variants {
 public:
  /// It compiles at once, unless the schedule depends on sizes that it has not been told.
  Variants(const Graph& region, const KernelOptions& options);

  [[nodiscard]] const Recipe& recipe() const { return recipe_; }

  /// Any thread may call it. The binary lives as long as this does.
  const Binary& find(const Layout& layout, const SizeValues& sizes, bool is_misaligned);

 private:
  struct Variant {
    Layout layout;
    bool is_misaligned = false;
    Binary binary;

    Variant(Layout strides, bool misaligned, const kernel::Backend& backend, Compiled compiled)
        : layout(std::move(strides)), is_misaligned(misaligned), binary(backend, std::move(compiled)) {}
    [[nodiscard]] bool admits(const SizeValues& sizes) const;
  };

  Recipe recipe_;
  std::mutex mutex_;
  std::deque<Variant> variants_;
};

/// Variants among which every launch with the region's own strides finds one, for a process that must not compile.
/// The first is that of `KernelOptions::expected_sizes`, and the last assumes nothing of sizes or addresses.
std::vector<Compiled> covering_variants(const Recipe& recipe);

}  // namespace fusible::runtime
