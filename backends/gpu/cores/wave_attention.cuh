// For each tile of keys, two products as in a GEMM. The weights pass from one to the other through shared memory.
template <class C, class F>
DEVICE void wave_attention(const Sizes sizes, const F& f) {
  using T = typename C::Element;
  struct ScoreStage {
    Panel<T, C::tile_m, C::stage_k, C::a_along_rows> queries;
    Panel<T, C::tile_k, C::stage_k, C::b_along_rows> keys;
  };
  using ValueStage = Panel<T, C::epilogue_n, C::stage_k, C::c_along_rows>;
  struct Mixing {
    Panel<T, C::tile_m, C::tile_k, false> weights;
    ValueStage stages[2];
  };
  union Shared {
    ScoreStage stages[2];
    Mixing mixing;
    f32 result[64][C::epilogue_n + padding];
  };
  Shared& shared = *(Shared*)shared_bytes<sizeof(Shared)>();

  await_inputs();
  const Queries at = queries_of<C>(sizes, f);
  Softmax rows = start_softmax(sizes, f, at.batch, at.row + wave_row(), lane_index());
  constexpr int halves = C::value_head / C::epilogue_n, steps = C::tile_k / C::stage_k;
  constexpr int count = C::epilogue_n / 16 * held_accumulators, held_scores = C::tile_k / 16 * held_accumulators;
  f32 accumulators[1][halves * count] = {};
  ROLLED for (i32 tile = 0; tile < at.tiles; ++tile) {
    const i32 key = key_of<C>(at, tile);
    const MaskState state = mask_state_of<C>(sizes, f, at, key);
    if (state == MaskState::hidden) continue;

    f32 scores[1][held_scores] = {};
    const auto fetch_keys = [&](ScoreStage& stage, i32 step) INLINE {
      const i32 start = step * C::stage_k;
      fill(stage.queries, [&](i32 row, i32 k, T* to) INLINE { f.fetch_a(at.batch, at.row + row, start + k, to); });
      fill(stage.keys, [&](i32 row, i32 k, T* to) INLINE { f.fetch_b(at.batch, key + row, start + k, to); });
    };
    double_buffer(shared.stages, C::head / C::stage_k, fetch_keys, [&](ScoreStage& stage, i32) INLINE {
      multiply_panels<C, 0, held_scores>(scores, stage.queries, 0, stage.keys);
    });

    weigh<C>(scores[0], rows, sizes, f, at, key, state == MaskState::plain, lane_index());
    LANES(halves* count) accumulators[0][i] *= rows.decay[slot_of(i)];
    LANES(held_scores) {
      const i32 row = wave_row() + row_of(lane_index(), slot_of(i));
      *element(shared.mixing.weights, row, column_of(lane_index(), i)) = f.rounded(scores[0][i]);
    }

    const auto fetch_values = [&](ValueStage& stage, i32 step) INLINE {
      const i32 column = step / steps * C::epilogue_n, start = key + step % steps * C::stage_k;
      fill(stage, [&](i32 row, i32 k, T* to) INLINE { f.fetch_c(at.batch, column + row, start + k, to); });
    };
    double_buffer(shared.mixing.stages, halves * steps, fetch_values, [&](ValueStage& stage, i32 step) INLINE {
      const i32 start = step % steps * C::stage_k;
      if (halves == 1 || step < steps) {
        multiply_panels<C, 0, count>(accumulators, shared.mixing.weights, start, stage);
      } else {
        multiply_panels<C, (halves - 1) * count, count>(accumulators, shared.mixing.weights, start, stage);
      }
    });
  }
  store_statistics(shared.result + wave_row(), rows, lane_index());
  store_accumulators<0, count>(shared.result, accumulators[0]);
  run_epilogue<C>(shared.result, sizes, f, {at.batch, at.row, 0});
  if constexpr (halves == 2) {
    store_accumulators<count, count>(shared.result, accumulators[0]);
    run_epilogue<C>(shared.result, sizes, f, {at.batch, at.row, C::epilogue_n});
  }
}
