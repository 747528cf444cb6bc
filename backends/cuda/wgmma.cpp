#include "backends/cuda/wgmma.h"

#include <fmt/format.h>

#include "backends/gpu/core_source.h"

namespace fusible::cuda {

std::string wgmma_definition(int columns, DType a, DType b) {
  const int count = columns / 2;
  std::string accumulators;
  std::string registers;
  for (int i = 0; i < count; ++i) {
    accumulators += fmt::format("{}%{}", i == 0 ? "" : ", ", i);
    registers += fmt::format(R"({}"+f"(d[{}]))", i == 0 ? "" : i % 12 == 0 ? ",\n        " : ", ", i);
  }
  const bool is_byte = is_f8(a);
  const auto type = [&](DType dtype) { return to_string(dtype).substr(is_byte ? 2 : 0); };
  const std::string instruction = fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{} {{{}}}", columns,
                                              is_byte ? 32 : 16, type(a), type(b), accumulators);
  std::string text = fmt::format(R"(template <> struct Wgmma<{0}, {1}, {2}> {{
  template <int FirstAlongRows, int AlongRows> DEVICE void from_shared(f32 (&d)[{3}], u64 a, u64 b, bool adds) {{
    asm volatile("{{.reg .pred adds; setp.ne.u32 adds, %{7}, 0; {4}, %{3}, %{6}, adds, 1, 1{8};}}"
      : {5}
      : "l"(a), "l"(b), "r"(u32(adds)), "n"(FirstAlongRows), "n"(AlongRows));
  }}
)",
                                 columns, gpu::format_name(a), gpu::format_name(b), count, instruction, registers,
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

}  // namespace fusible::cuda
