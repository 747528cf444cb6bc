// Moves an accumulator to its total, but for what the total cannot hold. In a long chain the errors would otherwise add
// up.
DEVICE void settle(f32& total, f32& accumulator) {
  const f32 next = total + accumulator, lost = accumulator - (next - total);
  total = next;
  accumulator = next - next == 0 ? lost : 0;
}

// With two products, the first has the left half of the accumulators and the second the right.
template <class C, class F>
DEVICE void wave_gemm(const Sizes sizes, const F& f) {
  using T = typename C::Element;
  struct Stage {
    Panel<T, C::tile_m, C::tile_k, C::a_along_rows> a;
    Panel<T, C::tile_n, C::tile_k, C::b_along_rows> b;
    Panel<T, C::products == 2 ? C::tile_n : 8, C::tile_k, C::c_along_rows> c;
  };
  union Shared {
    Stage stages[2];
    f32 result[64][C::products * C::tile_n + padding];
  };
  Shared& shared = *(Shared*)shared_bytes<sizeof(Shared)>();

  await_inputs();
  const Place at = place_of<C::tile_m, C::tile_n>(sizes.block, sizes);
  if (!has_rows(f, at, C::tile_m)) return;
  constexpr int count = C::tile_n / 16 * held_accumulators;
  constexpr bool settles = C::format == Format::f32;
  f32 accumulators[C::tile_m / 64][C::products * count] = {}, totals[C::tile_m / 64][C::products * count] = {};
  const Steps steps = steps_of<C>(sizes, f, at.batch);
  const auto fetch = [&](Stage& stage, i32 step) INLINE {
    const i32 start = (steps.first + step) * C::tile_k;
    fill(stage.a, [&](i32 row, i32 k, T* to) INLINE { f.fetch_a(at.batch, at.row + row, start + k, to); });
    fill(stage.b, [&](i32 row, i32 k, T* to) INLINE { f.fetch_b(at.batch, at.column + row, start + k, to); });
    if constexpr (C::products == 2) {
      fill(stage.c, [&](i32 row, i32 k, T* to) INLINE { f.fetch_c(at.batch, at.column + row, start + k, to); });
    }
  };
  double_buffer(shared.stages, steps.end - steps.first, fetch, [&](Stage& stage, i32) INLINE {
    multiply_panels<C, 0, count>(accumulators, stage.a, 0, stage.b);
    if constexpr (C::products == 2) multiply_panels<C, count, count>(accumulators, stage.a, 0, stage.c);
    if constexpr (settles) {
      UNROLL for (int m = 0; m < C::tile_m / 64; ++m) {
        LANES(C::products* count) settle(totals[m][i], accumulators[m][i]);
      }
    }
  });
  UNROLL for (int m = 0; m < C::tile_m / 64; ++m) {
    store_accumulators<0, C::products * count>(shared.result, settles ? totals[m] : accumulators[m]);
    run_epilogue<C>(shared.result, sizes, f, {at.batch, at.row + 64 * m, at.column});
  }
}
