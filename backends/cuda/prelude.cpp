#include "backends/cuda/prelude.h"

#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "backends/cuda/chips.h"
#include "backends/cuda/warpgroup_engines.h"
#include "backends/gpu/wave_engines.h"
#include "cuda_text.h"

namespace fusible::cuda {
namespace {

using gpu::Definition;

constexpr std::string_view macros = R"(#define DEVICE static __device__ __forceinline__
#define KERNEL(threads, resident_blocks) extern "C" __global__ void __launch_bounds__(threads, resident_blocks)
#define SHARED __shared__
#define INLINE __attribute__((always_inline))
#define ROLLED _Pragma("unroll 1")
#define UNROLL _Pragma("unroll"))";

constexpr std::string_view dependent_launch = R"(#define RESTRICT  // it would let reads move ahead of await_inputs

// The L2 cache sees every write, so it may be filled before the last kernel ends.
DEVICE void prefetch(const void* address, bool guard) {
  if (guard) asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

// The kernel is launched to start before the last one ends, so it must touch no memory before this.
DEVICE void await_inputs() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
})";

constexpr std::string_view ordinary_launch = R"(#define RESTRICT __restrict__

DEVICE void prefetch(const void*, bool) {}
DEVICE void await_inputs() {})";

constexpr std::string_view device_assertion =
    R"(extern "C" __device__ void __assertfail(const char*, const char*, unsigned, const char*, decltype(sizeof 0));
DEVICE void fail(const char* message) { __assertfail(message, "fusible", 0, "kernel", 1); })";

constexpr std::string_view clusters = R"(
// The blocks of a cluster act as one. Each keeps its own copy of the shared arrays.
#define CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)
template <int Threads> DEVICE u32 cluster_thread() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank * Threads + threadIdx.x;
}
DEVICE u32 cluster_index() { u32 index; asm("mov.u32 %0, %%clusterid.x;" : "=r"(index)); return index; }
DEVICE void cluster_barrier() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// A signal counts the bytes that arrive in an array. Unlike the barrier, it needs no fence over the whole GPU.
DEVICE void open_signal(u64& signal) {
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" : : "r"(shared_address(&signal)) : "memory");
}
DEVICE void await_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}
template <int Blocks, class T> DEVICE void cluster_write(T& element, T value, u64& signal) {
  struct Words { u32 at[sizeof(T) / 4]; } words = __builtin_bit_cast(Words, value);
  UNROLL for (int rank = 0; rank < Blocks; ++rank) UNROLL for (int i = 0; i < sizeof(T) / 4; ++i) {
    asm volatile("{.reg .b32 to, signal; mapa.shared::cluster.u32 to, %0, %3; mapa.shared::cluster.u32 signal, %2, %3;"
                 " st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [to], %1, [signal];}"
                 : : "r"(shared_address(&element) + 4 * i), "r"(words.at[i]), "r"(shared_address(&signal)), "r"(rank)
                 : "memory");
  }
}
DEVICE void await_filled(u64& signal, u32& phase, u32 bytes) {
  const u32 address = shared_address(&signal);
  if (threadIdx.x == 0) asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" : : "r"(address), "r"(bytes) : "memory");
  for (u32 done = 0; !done;) {
    asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                 : "=r"(done) : "r"(address), "r"(phase) : "memory");
  }
  phase ^= 1;
}
)";

constexpr std::string_view pack_f16_singly = R"(DEVICE u32 pack_f16(f32 low, f32 high) {
  u32 pair;
  asm("{.reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
})";

Definition keeping_nan(const std::string& name, std::string_view callee) {
  return {name,
          fmt::format("DEVICE f32 {}(f32 a, f32 b) {{ return a != a || b != b ? a + b : {}(a, b); }}", name, callee)};
}

Definition unary(const std::string& name, std::string_view instruction) {
  return {name, fmt::format(R"(DEVICE f32 {}(f32 a) {{ asm("{} %0, %0;" : "+f"(a)); return a; }})", name, instruction)};
}

Definition binary(const std::string& name, std::string_view instruction) {
  return {name, fmt::format(R"(DEVICE f32 {}(f32 a, f32 b) {{ asm("{} %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }})",
                            name, instruction)};
}

Definition pack(DType dtype, std::string_view instruction) {
  const std::string name = fmt::format("pack_{}", to_string(dtype));
  const bool is_byte = bit_width(dtype) == 8;
  return {name, fmt::format(R"(DEVICE u32 {}(f32 low, f32 high) {{
  {} pair;
  asm("{} %0, %1, %2;" : "={}"(pair) : "f"(high), "f"(low));
  return pair;
}})",
                            name, is_byte ? "u16" : "u32", instruction, is_byte ? 'h' : 'r')};
}

Definition unpack_fp8(DType dtype, std::string_view format) {
  const std::string name = fmt::format("unpack_{}", to_string(dtype));
  return {name, fmt::format(R"(DEVICE f32 {}(u32 pair, int half) {{
  asm("cvt.rn.f16x2.{}x2 %0, %1;" : "=r"(pair) : "h"(u16(pair)));
  return unpack_f16(pair, half);
}})",
                            name, format)};
}

std::vector<Definition> prelude(int capability) {
  const bool is_ampere = has_ampere_instructions(capability);  // or later
  std::vector<Definition> definitions{
      {"", std::string(macros)},
      {"", std::string(has_dependent_launch(capability) ? dependent_launch : ordinary_launch)},
      {"bit_cast",
       "template <class To, class From> DEVICE To bit_cast(From from) { return __builtin_bit_cast(To, from); }"},
      {"copy_bits",
       "template <class To, class From> DEVICE void copy_bits(To& to, const From& from) { memcpy(&to, &from, sizeof "
       "to); }"},
      {"aligned", "template <class Piece> DEVICE Piece* aligned(const void* address) { return (Piece*)address; }"},
      {"thread_index", "DEVICE u32 thread_index() { return threadIdx.x; }"},
      {"block_index", "DEVICE u32 block_index() { return blockIdx.x; }"},
      {"barrier", "DEVICE void barrier() { __syncthreads(); }"},
      {"fail", std::string(device_assertion)},
      {"shared_address",
       "DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }"},
      {"await_copies", std::string(is_ampere ? text::staging : "DEVICE void await_copies() {}")},
      {"mma_16x8x16", std::string(text::mma)},
      {"TENSOR_MAP", std::string(text::hopper)},
      {"CLUSTER", std::string(clusters)},
      {"shuffle_word", "DEVICE u32 shuffle_word(u32 word, u32 mask) { return __shfl_xor_sync(~0u, word, mask); }"},
      is_ampere ? binary("maximum", "max.NaN.f32") : keeping_nan("maximum", "fmaxf"),
      is_ampere ? binary("minimum", "min.NaN.f32") : keeping_nan("minimum", "fminf"),
      unary("estimate_exp2", "ex2.approx.ftz.f32"),
      unary("estimate_reciprocal", "rcp.approx.ftz.f32"),
      unary("estimate_rsqrt", "rsqrt.approx.ftz.f32"),
      unary("estimate_tanh", "tanh.approx.f32"),
      pack(DType::bf16, "cvt.rn.bf16x2.f32"),
      {"unpack_bf16",
       "DEVICE f32 unpack_bf16(u32 pair, int half) { return __uint_as_float(half ? pair & 0xffff0000 : pair << 16); }"},
      is_ampere ? pack(DType::f16, "cvt.rn.f16x2.f32") : Definition{"pack_f16", std::string(pack_f16_singly)},
      {"unpack_f16", R"(DEVICE f32 unpack_f16(u32 pair, int half) {
  f32 low, high;
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}" : "=f"(low), "=f"(high) : "r"(pair));
  return half ? high : low;
})"},
      pack(DType::f8e4m3, "cvt.rn.satfinite.e4m3x2.f32"),
      unpack_fp8(DType::f8e4m3, "e4m3"),
      pack(DType::f8e5m2, "cvt.rn.satfinite.e5m2x2.f32"),
      unpack_fp8(DType::f8e5m2, "e5m2"),
  };
  const auto math = gpu::math_functions([](const gpu::MathFunction& function, std::string_view type) {
    return forward_math(function, type, fmt::format("{}{}", function.name, type == "f32" ? "f" : ""));
  });
  definitions.insert(definitions.end(), math.begin(), math.end());
  return definitions;
}

}  // namespace

gpu::Dialect dialect(int capability) {
  kernel::Machine machine{.wave_size = 32,
                          .max_threads = 1024,
                          .max_cluster = has_clusters(capability) ? 8 : 1,
                          .vector_bytes = 16,
                          .shared_bytes = declarable_shared_bytes,
                          .block_registers = 64 * 1024,
                          .has_estimates = true,
                          .estimates_tanh = has_tanh(capability),
                          .speed = std::ranges::find(chips, capability, &Chip::capability)->speed,
                          .native_floats = {DType::f16}};
  if (has_ampere_instructions(capability)) {
    machine.matrix_unit = kernel::MatrixUnit::mma;
    machine.multiply_adds_per_cycle = multiply_adds_per_cycle(capability);
    machine.native_floats.push_back(DType::bf16);
  }
  if (has_fp8(capability)) machine.native_floats.insert(machine.native_floats.end(), {DType::f8e4m3, DType::f8e5m2});
  if (has_warpgroups(capability)) add_warpgroup_engines(machine);
  gpu::add_portable_engines(machine);
  return {.target = target_name(capability),
          .remark = "It needs no header. Compile it with --std=c++20 --fmad=false.",
          .machine = machine,
          .prelude = prelude(capability),
          .cores = warpgroup_definitions()};
}

}  // namespace fusible::cuda
