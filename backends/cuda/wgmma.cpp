#include "backends/cuda/wgmma.h"

#include <array>
#include <set>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "backends/gpu/core_source.h"

namespace fusible::cuda {
namespace {

using Formats = std::array<DType, 2>;

std::string specialisation(int columns, const Formats& formats) {
  const int count = columns / 2;
  std::string sums;
  std::string registers;
  for (int i = 0; i < count; ++i) {
    sums += fmt::format("{}%{}", i == 0 ? "" : ", ", i);
    registers += fmt::format(R"({}"+f"(d[{}]))", i == 0 ? "" : i % 12 == 0 ? ",\n        " : ", ", i);
  }
  const bool is_byte = is_f8(formats[0]);
  const auto type = [&](DType dtype) { return to_string(dtype).substr(is_byte ? 2 : 0); };
  const std::string instruction = fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{} {{{}}}", columns,
                                              is_byte ? 32 : 16, type(formats[0]), type(formats[1]), sums);
  std::string text =
      fmt::format(R"(template <> struct Wgmma<{0}, {1}, {2}> {{
  template <int FirstAlongRows, int AlongRows> DEVICE void from_shared(f32 (&d)[{3}], u64 a, u64 b, bool adds) {{
    asm volatile("{{.reg .pred adds; setp.ne.u32 adds, %{7}, 0; {4}, %{3}, %{6}, adds, 1, 1{8};}}"
      : {5}
      : "l"(a), "l"(b), "r"(u32(adds)), "n"(FirstAlongRows), "n"(AlongRows));
  }}
)",
                  columns, gpu::format_name(formats[0]), gpu::format_name(formats[1]), count, instruction, registers,
                  count + 1, count + 2, is_byte ? "" : fmt::format(", %{}, %{}", count + 3, count + 4));
  if (!is_byte) {
    text += fmt::format(R"(  DEVICE void from_registers(f32 (&d)[{0}], const u32* a, u64 b) {{
    asm volatile("{1}, {{%{0}, %{3}, %{4}, %{5}}}, %{6}, 1, 1, 1, 1;"
      : {2}
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
  }}
)",
                        count, instruction, registers, count + 1, count + 2, count + 3, count + 4);
  }
  return text + "};";
}

}  // namespace

std::vector<gpu::Definition> wgmma_definitions(const kernel::Program& program) {
  std::set<std::pair<int, Formats>> shapes;
  for (const kernel::Kernel& kernel : program.kernels) {
    if (!kernel.core || !kernel.uses_warpgroups()) continue;
    shapes.emplace(kernel.core->tile.columns, kernel.core->formats);
    if (kernel.core->is_attention) shapes.emplace(kernel.core->value_head, kernel.core->formats);
  }
  std::vector<gpu::Definition> definitions;
  for (const auto& [columns, formats] : shapes) definitions.push_back({"", specialisation(columns, formats)});
  return definitions;
}

}  // namespace fusible::cuda
