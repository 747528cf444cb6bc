#include "backends/gpu/core_source.h"

#include <array>
#include <numbers>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/gpu/expressions.h"
#include "gpu_text.h"

namespace fusible::gpu {

std::vector<Definition> core_definitions(kernel::MatrixUnit unit) {
  using enum kernel::MatrixUnit;
  const auto defining = [](const char* name, std::string_view source) { return Definition{name, std::string(source)}; };
  return {defining("Sizes", text::common),
          defining("row_of", unit == mma    ? text::sums_mma
                             : unit == mfma ? text::sums_mfma
                                            : text::sums_wmma),
          defining("Softmax", text::softmax),
          defining("Panel", text::panel),
          defining("Fragment", unit == mma ? text::fragments_mma : text::fragments_amd),
          defining("multiply_panels", text::waves),
          defining("wave_matmul", text::wave_matmul),
          defining("wave_attention", text::wave_attention),
          defining("line_bytes", text::warpgroups),
          defining("warpgroup_matmul", text::warpgroup_matmul),
          defining("warpgroup_attention", text::warpgroup_attention)};
}

std::string core_function(const kernel::Core& core) {
  return fmt::format("{}_{}", core.tile.engine == kernel::Engine::waves ? "wave" : "warpgroup",
                     core.is_attention ? "attention" : "matmul");
}

std::string core_settings(const kernel::Kernel& kernel, std::string_view name) {
  const kernel::Core& core = kernel.core.value();
  const kernel::Tile& tile = core.tile;
  std::string text = fmt::format(R"(struct {} {{
  using Element = {};
  using Handed = {};
  static constexpr Format format = {}, other_format = {};
  static constexpr int threads = {}, rows = {}, columns = {}, depth = {}, stages = {}, cluster = {};
  static constexpr int products = {}, slice = {}, width = {};
  static constexpr bool a_along_rows = {}, b_along_rows = {}, c_along_rows = {}, has_groups = {};
)",
                                 name, type_name(core.formats[0]), type_name(tile.handed), format_name(core.formats[0]),
                                 format_name(core.formats[1]), kernel.threads, tile.rows, tile.columns, tile.depth,
                                 tile.stages, tile.cluster, core.products, core.slice, core.width, core.along_rows[0],
                                 core.along_rows[1], core.along_rows[2], core.has_groups);
  if (core.is_attention) {
    constexpr std::array empty_rows{"nan", "zero_if_masked", "zero_if_nan"};
    text += fmt::format(R"(  static constexpr int head = {}, value_head = {};
  static constexpr f32 scale = {};  // to base 2
  static constexpr EmptyRows empty_rows = EmptyRows::{};
)",
                        core.head, core.value_head, core.scale * std::numbers::log2e,
                        empty_rows.at(static_cast<std::size_t>(core.empty_rows)));
  }
  return text + "};\n\n";
}

std::vector<DType> formats() { return {DType::f32, DType::f16, DType::bf16, DType::f8e4m3, DType::f8e5m2}; }

Definition format_definition() {
  std::vector<std::string_view> names;
  for (const DType dtype : formats()) names.push_back(to_string(dtype));
  return {"Format", fmt::format("enum class Format {{ {} }};", fmt::join(names, ", "))};
}

std::string format_name(DType dtype) { return fmt::format("Format::{}", to_string(dtype)); }

}  // namespace fusible::gpu
