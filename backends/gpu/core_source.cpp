#include "backends/gpu/core_source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "gpu_text.h"

namespace fusible::gpu {
namespace {

struct Layout {
  std::string_view accumulators;
  std::string_view fragments;
};

Layout layout_of(const kernel::Machine& machine) {
  using enum kernel::MatrixUnit;
  // clang-format off
  switch (machine.matrix_unit) {
    case mma: return {text::accumulators_mma, text::fragments_mma};
    case mfma: return {text::accumulators_mfma, text::fragments_amd};
    case wmma: return {text::accumulators_wmma, text::fragments_amd};
    case wmma_gfx12: return {text::accumulators_wmma_gfx12, text::fragments_amd};
    default: return {machine.wave_size == 64 ? text::accumulators_mfma : text::accumulators_mma, text::fragments_fma};
  }
  // clang-format on
}

}  // namespace

std::vector<Definition> core_definitions(const kernel::Machine& machine) {
  const Layout layout = layout_of(machine);
  const auto defining = [](const char* name, std::string_view source) { return Definition{name, std::string(source)}; };
  return {defining("Sizes", text::common),
          defining("row_of", layout.accumulators),
          defining("Softmax", text::softmax),
          defining("Panel", text::panel),
          defining("Fragment", layout.fragments),
          defining("multiply_panels", text::waves),
          defining("wave_gemm", text::wave_gemm),
          defining("wave_attention", text::wave_attention),
          defining("multiply_held", machine.matrix_unit == kernel::MatrixUnit::mma ? text::held_mma : text::held_amd)};
}

std::vector<DType> formats() { return {DType::f32, DType::f16, DType::bf16, DType::f8e4m3, DType::f8e5m2}; }

Definition format_definition() {
  std::vector<std::string_view> names;
  for (const DType dtype : formats()) names.push_back(to_string(dtype));
  return {"Format", fmt::format("enum class Format {{ {} }};", fmt::join(names, ", "))};
}

std::string format_name(DType dtype) { return fmt::format("Format::{}", to_string(dtype)); }

}  // namespace fusible::gpu
