#define INLINE __attribute__((always_inline))
#define ROLLED _Pragma("unroll 1")

DEVICE void await_copies() {}

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

template <Format F, int N>
DEVICE void multiply_16x16x16(f32* sums, const u16 (&a)[N], const u16 (&b)[N]) {
  constexpr int held = N == 4 ? 4 : 8;
  Vector<f32, held> d;
  Vector<i16, N> x, y;
  UNROLL for (int i = 0; i < held; ++i) d[i] = sums[i];
  copy_bits(x, a);
  copy_bits(y, b);
  const auto half_x = bit_cast<Vector<_Float16, N>>(x), half_y = bit_cast<Vector<_Float16, N>>(y);
#ifdef __GFX11__
  d = F == Format::bf16 ? __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(x, y, d)
                        : __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(half_x, half_y, d);
#else
  d = F == Format::bf16 ? __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, d, 0, 0, 0)
                        : __builtin_amdgcn_mfma_f32_16x16x16f16(half_x, half_y, d, 0, 0, 0);
#endif
  UNROLL for (int i = 0; i < held; ++i) sums[i] = d[i];
}
