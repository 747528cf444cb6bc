template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));

template <Format F, int N>
DEVICE void multiply_16x16x16(f32* accumulators, const u16 (&a)[N], const u16 (&b)[N]) {
  constexpr int held = N == 4 ? 4 : 8;
  Vector<f32, held> d;
  Vector<i16, N> x, y;
  UNROLL for (int i = 0; i < held; ++i) d[i] = accumulators[i];
  copy_bits(x, a);
  copy_bits(y, b);
  const auto half_x = bit_cast<Vector<_Float16, N>>(x), half_y = bit_cast<Vector<_Float16, N>>(y);
#if defined(__GFX12__)
  d = F == Format::bf16 ? __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(x, y, d)
                        : __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(half_x, half_y, d);
#elif defined(__GFX11__)
  d = F == Format::bf16 ? __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(x, y, d)
                        : __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(half_x, half_y, d);
#elif defined(__gfx908__)
  // It has no bf16 MFMA of this shape. The f32 one has the same layout, and takes one of a lane's elements at a time.
  if constexpr (F == Format::f16)
    d = __builtin_amdgcn_mfma_f32_16x16x16f16(half_x, half_y, d, 0, 0, 0);
  else
    UNROLL for (int k = 0; k < N; ++k) {
      d = __builtin_amdgcn_mfma_f32_16x16x4f32(bit_cast<f32>(u32(a[k]) << 16), bit_cast<f32>(u32(b[k]) << 16), d, 0, 0,
                                               0);
    }
#elif defined(__gfx90a__)
  // Its f16 MFMA takes subnormals, all below 6.1e-5, for zero. The f32 one has the same layout, and takes one of a
  // lane's elements at a time.
  if constexpr (F == Format::bf16)
    d = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, d, 0, 0, 0);
  else
    UNROLL for (int k = 0; k < N; ++k) d = __builtin_amdgcn_mfma_f32_16x16x4f32(half_x[k], half_y[k], d, 0, 0, 0);
#else
  d = F == Format::bf16 ? __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, d, 0, 0, 0)
                        : __builtin_amdgcn_mfma_f32_16x16x16f16(half_x, half_y, d, 0, 0, 0);
#endif
  UNROLL for (int i = 0; i < held; ++i) accumulators[i] = d[i];
}
