#include "backends/rocm/prelude.h"

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/gpu/wave_engines.h"
#include "rocm_text.h"

namespace fusible::rocm {
namespace {

using gpu::Definition;

constexpr std::string_view macros = R"(#pragma clang fp contract(off)
#define DEVICE static inline __attribute__((device, always_inline))
#define KERNEL(threads, resident_blocks) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads))) void
#define SHARED __attribute__((shared))
#define RESTRICT __restrict__
#define INLINE __attribute__((always_inline))
#define ROLLED _Pragma("unroll 1")
#define UNROLL _Pragma("unroll")

DEVICE void prefetch(const void*, bool) {}
DEVICE void await_inputs() {})";

constexpr std::string_view barrier = R"(DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
})";

Definition shuffle_word(int wave_size) {
  return {"shuffle_word", fmt::format(R"(DEVICE u32 shuffle_word(u32 word, u32 mask) {{
  return __builtin_amdgcn_ds_bpermute((thread_index() ^ mask) % {} * 4, word);
}})",
                                      wave_size)};
}

Definition unary(const std::string& name, std::string_view builtin) {
  return {name, fmt::format("DEVICE f32 {}(f32 a) {{ return __builtin_amdgcn_{}(a); }}", name, builtin)};
}

Definition keeping_nan(const std::string& name, std::string_view builtin) {
  return {name,
          fmt::format("DEVICE f32 {}(f32 a, f32 b) {{ return a != a || b != b ? __builtin_nanf(\"\") : {}(a, b); }}",
                      name, builtin)};
}

void add_16_bit_float(gpu::Dialect& dialect, DType dtype, std::string_view type) {
  const std::string_view name = to_string(dtype);
  dialect.machine.native_floats.push_back(dtype);
  dialect.prelude.push_back({fmt::format("pack_{}", name), fmt::format(R"(DEVICE u32 pack_{}(f32 low, f32 high) {{
  return bit_cast<u32>(__builtin_convertvector((Pair<f32>{{low, high}}), Pair<{}>));
}})",
                                                                       name, type)});
  dialect.prelude.push_back(
      {fmt::format("unpack_{}", name),
       fmt::format("DEVICE f32 unpack_{}(u32 pair, int half) {{ return bit_cast<Pair<{}>>(pair)[half]; }}", name,
                   type)});
}

/// The instruction does not saturate, and the median of three does not keep NaN.
void add_8_bit_float(gpu::Dialect& dialect, DType dtype, std::string_view instruction) {
  const std::string_view name = to_string(dtype);
  dialect.machine.native_floats.push_back(dtype);
  dialect.prelude.push_back({fmt::format("pack_{}", name), fmt::format(R"(DEVICE u32 pack_{0}(f32 low, f32 high) {{
  return __builtin_amdgcn_cvt_pk_{1}_f32(saturate(low, {2}), saturate(high, {2}), 0, false) & 0xffff;
}})",
                                                                       name, instruction, largest(dtype))});
  dialect.prelude.push_back(
      {fmt::format("unpack_{}", name),
       fmt::format(
           "DEVICE f32 unpack_{}(u32 pair, int half) {{ return __builtin_amdgcn_cvt_pk_f32_{}(pair, false)[half]; }}",
           name, instruction)});
}

/// What the compiler does not give exactly comes from ROCm's device library.
std::string define_math(const gpu::MathFunction& function, std::string_view type) {
  static const std::set<std::string_view> built_in{"fma", "fabs", "floor", "ceil", "rint", "sqrt"};
  if (built_in.contains(function.name)) {
    return forward_math(function, type, fmt::format("__builtin_{}{}", function.name, type == "f32" ? "f" : ""));
  }
  const std::string callee = fmt::format("__ocml_{}_{}", function.name, type);
  const std::vector<std::string_view> operands(static_cast<std::size_t>(function.operands), type);
  return fmt::format("extern \"C\" __attribute__((device)) {} {}({});\n{}", type, callee, fmt::join(operands, ", "),
                     forward_math(function, type, callee));
}

std::vector<Definition> intrinsics(int wave_size) {
  return {
      {"", std::string(macros)},
      {"bit_cast",
       "template <class To, class From> DEVICE To bit_cast(From from) { return __builtin_bit_cast(To, from); }"},
      {"copy_bits",
       "template <class To, class From> DEVICE void copy_bits(To& to, const From& from) { __builtin_memcpy(&to, &from, "
       "sizeof to); }"},
      {"aligned", "template <class Piece> DEVICE Piece* aligned(const void* address) { return (Piece*)address; }"},
      {"thread_index", "DEVICE u32 thread_index() { return __builtin_amdgcn_workitem_id_x(); }"},
      {"block_index", "DEVICE u32 block_index() { return __builtin_amdgcn_workgroup_id_x(); }"},
      {"barrier", std::string(barrier)},
      {"fail", "DEVICE void fail(const char*) { __builtin_trap(); }"},
      shuffle_word(wave_size),
      keeping_nan("maximum", "__builtin_fmaxf"),
      keeping_nan("minimum", "__builtin_fminf"),
      unary("estimate_exp2", "exp2f"),
      unary("estimate_reciprocal", "rcpf"),
      unary("estimate_rsqrt", "rsqf"),
      {"await_copies", "DEVICE void await_copies() {}"},
      {"multiply_16x16x16", std::string(text::matrix)},
      {"Pair", "template <class T> using Pair = T __attribute__((ext_vector_type(2)));"},
      {"saturate",
       "DEVICE f32 saturate(f32 a, f32 top) { return a != a ? a : __builtin_amdgcn_fmed3f(a, top, -top); }"},
  };
}

}  // namespace

gpu::Dialect dialect(const Chip& chip) {
  const Generation& generation = chip.generation;
  gpu::Dialect dialect{.target = std::string(chip.name),
                       .remark = "It needs no header. Compile it with -x hip -std=c++20 -O3 -fno-strict-aliasing.",
                       .machine = {.wave_size = generation.wave_size,
                                   .max_threads = 1024,
                                   .vector_bytes = 16,
                                   .shared_bytes = generation.shared_bytes,
                                   .block_registers = 1024 * chip.block_registers,
                                   .has_estimates = true,
                                   .matrix_unit = generation.matrix_unit,
                                   .speed = generation.speed},
                       .prelude = intrinsics(generation.wave_size)};
  if (generation.matrix_unit != kernel::MatrixUnit::none)
    dialect.machine.multiply_adds_per_cycle = generation.matrix_unit == kernel::MatrixUnit::mfma ? 1024 : 512;
  gpu::add_portable_engines(dialect.machine);
  add_16_bit_float(dialect, DType::f16, "_Float16");
  if (generation.converts_bf16) add_16_bit_float(dialect, DType::bf16, "__bf16");
  if (generation.fp8 != DType::unknown) add_8_bit_float(dialect, generation.fp8, "fp8");
  if (generation.bf8 != DType::unknown) add_8_bit_float(dialect, generation.bf8, "bf8");
  const auto math = gpu::math_functions(define_math);
  dialect.prelude.insert(dialect.prelude.end(), math.begin(), math.end());
  return dialect;
}

}  // namespace fusible::rocm
