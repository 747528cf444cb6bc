// Moves a sum to its total, but for what the total cannot hold. In a long chain the errors would otherwise add up.
DEVICE void settle(f32& total, f32& sum) {
  const f32 next = total + sum, lost = sum - (next - total);
  total = next;
  sum = next - next == 0 ? lost : 0;
}

// With two products, the first has the left half of the tile and the second the right.
template <class C, class FetchA, class FetchB, class FetchC, class First, class End, class Finish>
DEVICE void wave_matmul(const Sizes sizes, FetchA fetch_a, FetchB fetch_b, FetchC fetch_c, First first, End end, Finish finish) {
  using T = typename C::Element;
  struct Stage {
    Panel<T, C::rows, C::depth, C::a_along_rows> a;
    Panel<T, C::width, C::depth, C::b_along_rows> b;
    Panel<T, C::products == 2 ? C::width : 8, C::depth, C::c_along_rows> c;
  };
  union Shared {
    Stage stages[2];
    f32 result[64][C::columns + padding];
  };
  SHARED Shared shared;

  await_inputs();
  const Place at = place_of<C::rows, C::width>(block_index(), sizes);
  if (at.row >= end(at.batch, 0) || at.row + C::rows <= first(at.batch, 0)) return;
  constexpr int count = C::width / 16 * held_sums;
  constexpr bool settles = C::format == Format::f32;
  f32 sums[C::rows / 64][C::products * count] = {}, totals[C::rows / 64][C::products * count] = {};
  stream(shared.stages, ceil_div(sizes.depth, C::depth), [&](Stage& stage, i32 step) INLINE {
    const i32 start = step * C::depth;
    fill(stage.a, [&](i32 row, i32 depth, T* to) INLINE { fetch_a(at.batch, at.row + row, start + depth, to); });
    fill(stage.b, [&](i32 row, i32 depth, T* to) INLINE { fetch_b(at.batch, at.column + row, start + depth, to); });
    if constexpr (C::products == 2) {
      fill(stage.c, [&](i32 row, i32 depth, T* to) INLINE { fetch_c(at.batch, at.column + row, start + depth, to); });
    }
  }, [&](Stage& stage, i32) INLINE {
    multiply_panels<C, 0, count>(sums, stage.a, 0, stage.b);
    if constexpr (C::products == 2) multiply_panels<C, count, count>(sums, stage.a, 0, stage.c);
    if constexpr (settles) {
      UNROLL for (int m = 0; m < C::rows / 64; ++m) LANES(C::products * count) settle(totals[m][i], sums[m][i]);
    }
  });
  UNROLL for (int m = 0; m < C::rows / 64; ++m) {
    hand_over<0, C::products * count>(shared.result, settles ? totals[m] : sums[m]);
    finish_rows<C>(shared.result, sizes, {at.batch, at.row + 64 * m, at.column}, finish);
  }
}
