// For each tile of keys, two products as in a matmul. The weights pass from one to the other through shared memory.
template <class C, class FetchQ, class FetchK, class FetchV, class First, class End, class Logit, class Round, class Finish>
DEVICE void wave_attention(const Sizes sizes, FetchQ fetch_q, FetchK fetch_k, FetchV fetch_v, First first, End end,
                           Logit logit, Round rounded, Finish finish) {
  using T = typename C::Element;
  struct ScoreStage {
    Panel<T, C::rows, C::depth, C::a_along_rows> queries;
    Panel<T, C::columns, C::depth, C::b_along_rows> keys;
  };
  using ValueStage = Panel<T, C::width, C::depth, C::c_along_rows>;
  struct Mixing {
    Panel<T, C::rows, C::columns, false> weights;
    ValueStage stages[2];
  };
  union Shared {
    ScoreStage stages[2];
    Mixing mixing;
    f32 result[64][C::width + padding];
  };
  SHARED Shared shared;

  await_inputs();
  const Queries at = queries_of<C>(block_index(), sizes, first, end);
  Softmax rows = start_softmax(sizes, at.batch, at.row + wave_row(), lane_index(), first, end);
  constexpr int halves = C::value_head / C::width, count = C::width / 16 * held_sums, held_scores = C::columns / 16 * held_sums;
  f32 sums[1][halves * count] = {};
  ROLLED for (i32 tile = 0; tile < at.tiles; ++tile) {
    const i32 key = at.first_key + tile * C::columns;
    f32 scores[1][held_scores] = {};
    stream(shared.stages, C::head / C::depth, [&](ScoreStage& stage, i32 step) INLINE {
      const i32 start = step * C::depth;
      fill(stage.queries, [&](i32 row, i32 depth, T* to) INLINE { fetch_q(at.batch, at.row + row, start + depth, to); });
      fill(stage.keys, [&](i32 row, i32 depth, T* to) INLINE { fetch_k(at.batch, key + row, start + depth, to); });
    }, [&](ScoreStage& stage, i32) INLINE { multiply_panels<C, 0, held_scores>(scores, stage.queries, 0, stage.keys); });

    weigh<C>(scores[0], rows, sizes, key, lane_index(), is_on_edge<C>(at, key), logit);
    LANES(halves * count) sums[0][i] *= rows.decay[slot_of(i)];
    LANES(held_scores) {
      *element(shared.mixing.weights, wave_row() + row_of(lane_index(), slot_of(i)), column_of(lane_index(), i)) = rounded(scores[0][i]);
    }
    constexpr int steps = C::columns / C::depth;
    stream(shared.mixing.stages, halves * steps, [&](ValueStage& stage, i32 step) INLINE {
      const i32 column = step / steps * C::width, start = key + step % steps * C::depth;
      fill(stage, [&](i32 row, i32 depth, T* to) INLINE { fetch_v(at.batch, column + row, start + depth, to); });
    }, [&](ValueStage& stage, i32 step) INLINE {
      if (halves == 1 || step < steps) {
        multiply_panels<C, 0, count>(sums, shared.mixing.weights, step * C::depth, stage);
      } else {
        multiply_panels<C, (halves - 1) * count, count>(sums, shared.mixing.weights, (step - steps) * C::depth, stage);
      }
    });
  }
  normalise<C>(sums[0], rows, sizes);
  hand_over<0, count>(shared.result, sums[0]);
  finish_rows<C>(shared.result, sizes, {at.batch, at.row, 0}, finish);
  if constexpr (halves == 2) {
    hand_over<count, count>(shared.result, sums[0]);
    finish_rows<C>(shared.result, sizes, {at.batch, at.row, C::width}, finish);
  }
}
