struct KeyTile {
  i32 index;
  bool is_plain, is_last;
};

// Two warpgroups have 64 queries each, and one thread of a third fetches keys and values. While a tile's softmax is
// worked out, the tensor cores multiply the weights of the tile before, and those of the other warpgroup.
template <class C>
struct AttentionShared {
  static constexpr int lines = (C::head + 63) / 64, value_lines = C::value_head / 64;
  struct Operands {
    u8 queries[lines][C::tile_m * swizzle_bytes];
    u8 keys[C::stages][lines][C::tile_k * swizzle_bytes];
    u8 values[C::stages][value_lines][C::tile_k * swizzle_bytes];
  };
  union alignas(1024) Room {
    Operands operands;
    f32 result[C::tile_m][C::value_head + padding];
  } room;
  u64 has_queries, has_keys[C::stages], has_values[C::stages], used_keys[C::stages], used_values[C::stages];
  KeyTile tiles[C::stages];  // where masks hide some, the producer says which are in the stages
  u64 used_all, handed[2], may_multiply[2];
};

struct AttentionMaps {
  const TensorMap *queries, *keys, *values;
};

template <int Count, int Bytes>
DEVICE void load_heads(u8 (&lines)[Count][Bytes], const TensorMap* map, i32 row, i32 origin, u64& full) {
  mbarrier_expect_tx(full, sizeof lines);
  LANES(Count) tma_load<1>(lines[i], map, 64 * i, row, origin, full);
}

// The first from `index` on that no mask hides. There may be none, and then its index is past the last.
template <class C, class F>
DEVICE KeyTile next_visible(const Sizes& sizes, const F& f, const Queries& at, i32 index) {
  ROLLED for (; index < at.tiles; ++index) {
    const MaskState state = mask_state_of<C>(sizes, f, at, key_of<C>(at, index));
    if (state != MaskState::hidden) return {index, state == MaskState::plain};
  }
  return {index};
}

template <class C, class F>
DEVICE void load_keys(AttentionShared<C>& shared, const Sizes& sizes, const AttentionMaps& maps, const F& f,
                      const Queries& at) {
  auto& to = shared.room.operands;
  if (at.tiles <= 0) return;
  load_heads(to.queries, maps.queries, at.row, f.origin_a(at.batch), shared.has_queries);
  const i32 keys = f.origin_b(at.batch), values = f.origin_c(at.batch);
  PipelineState ahead, behind;
  const auto load_values = [&](i32 tile) INLINE {
    mbarrier_wait(shared.used_values[behind.stage], behind.phase ^ 1);
    load_heads(to.values[behind.stage], maps.values, key_of<C>(at, tile), values, shared.has_values[behind.stage]);
    advance<C::stages>(behind);
  };
  // The consumers expect one tile at least. Keys are needed a tile ahead of their values.
  KeyTile next = next_visible<C>(sizes, f, at, 0);
  next.index = least(next.index, at.tiles - 1);
  i32 before = -1;
  ROLLED while (next.index < at.tiles) {
    KeyTile tile = next;
    next = next_visible<C>(sizes, f, at, tile.index + 1);
    tile.is_last = next.index >= at.tiles;
    mbarrier_wait(shared.used_keys[ahead.stage], ahead.phase ^ 1);
    if (C::mask_granule > 0) shared.tiles[ahead.stage] = tile;
    load_heads(to.keys[ahead.stage], maps.keys, key_of<C>(at, tile.index), keys, shared.has_keys[ahead.stage]);
    advance<C::stages>(ahead);
    if (before >= 0) load_values(before);
    before = tile.index;
  }
  load_values(before);
}

template <class C, class F, int N>
DEVICE void attend(f32 (&accumulators)[N], Softmax& rows, AttentionShared<C>& shared, const Sizes& sizes, const F& f,
                   const Queries& at, u32 group, u32 lane) {
  auto& from = shared.room.operands;
  f32 scores[C::tile_k / 2];
  u32 weights[C::tile_k / 4];
  PipelineState ahead, behind;

  const auto start_scores = [&]() INLINE {
    mbarrier_wait(shared.has_keys[ahead.stage], ahead.phase);
    const u64 queries = matrix_descriptor(from.queries[0] + group * 64 * swizzle_bytes),
              keys = matrix_descriptor(from.keys[ahead.stage]);
    wgmma_fence();
    LANES(C::head / 16) {
      const u32 along = i % 4 * k_step<false>, line = i / 4 * swizzle_bytes >> 4;
      Wgmma<C::tile_k, C::format, C::format>::template from_shared<false, false>(
          scores, queries + line * C::tile_m + along, keys + line * C::tile_k + along, i > 0);
    }
    wgmma_commit();
  };
  const auto start_mixing = [&]() INLINE {
    mbarrier_wait(shared.has_values[behind.stage], behind.phase);
    const u64 values = matrix_descriptor(from.values[behind.stage], C::tile_k * swizzle_bytes);
    fence_operands(accumulators);
    fence_operands(weights);
    wgmma_fence();
    LANES(C::tile_k / 16)
      Wgmma<C::value_head, C::format, C::format>::from_registers(accumulators, weights + 4 * i,
                                                                 values + i * k_step<true>);
    wgmma_commit();
  };
  const auto release = [&](u64* used, PipelineState& state) INLINE {
    if (lane == 0) mbarrier_arrive<1>(used[state.stage], 0);
    advance<C::stages>(state);
  };
  // Returns whether it is the last.
  const auto weigh_tile = [&](i32 count) INLINE {
    KeyTile tile{count, false, count + 1 == at.tiles};
    if (C::mask_granule > 0) {
      if (lane == 0) tile = shared.tiles[ahead.stage];  // the lane that releases the stage
      tile = {i32(uniform(tile.index)), uniform(tile.is_plain) != 0, uniform(tile.is_last) != 0};
    }
    fence_operands(scores);
    release(shared.used_keys, ahead);
    weigh<C>(scores, rows, sizes, f, at, key_of<C>(at, tile.index), tile.is_plain, lane);
    return tile.is_last;
  };
  // Accumulators lie in registers just as a first operand does.
  const auto round_weights = [&]() INLINE {
    LANES(C::tile_k / 4)
      weights[i] = (C::format == Format::bf16 ? pack_bf16 : pack_f16)(scores[2 * i], scores[2 * i + 1]);
  };

  mbarrier_wait(shared.has_queries, 0);
  start_scores();
  wgmma_wait<0>();
  bool is_last = weigh_tile(0);
  round_weights();
  ROLLED for (i32 tile = 1; !is_last; ++tile) {
    // The two take turns, so that the softmax of one runs beside the products of the other.
    mbarrier_wait(shared.may_multiply[group], (tile & 1) ^ group);
    start_scores();
    start_mixing();
    if (lane == 0) mbarrier_arrive<1>(shared.may_multiply[1 - group], 0);
    wgmma_wait<1>();
    is_last = weigh_tile(tile);
    fence_operands(scores);
    mbarrier_wait(shared.has_queries, 0);  // long past, but its loop keeps the assembler from moving the next wait up
    wgmma_wait<0>();
    fence_operands(accumulators);
    release(shared.used_values, behind);
    LANES(N) accumulators[i] *= rows.decay[slot_of(i)];
    round_weights();
  }
  start_mixing();
  wgmma_wait<0>();
  fence_operands(accumulators);
}

template <class C, class F>
DEVICE void warpgroup_attention(const Sizes sizes, const AttentionMaps maps, const F& f) {
  static_assert(sizeof(AttentionShared<C>) <= C::shared_bytes);
  auto& shared = shared_memory<AttentionShared<C>, C::threads>();
  const u32 group = uniform(own_thread() / group_threads), thread = own_thread() % group_threads;
  if (own_thread() == 0) {
    mbarrier_init(shared.has_queries, 1);
    LANES(C::stages) mbarrier_init(shared.has_keys[i], 1), mbarrier_init(shared.has_values[i], 1);
    LANES(C::stages) mbarrier_init(shared.used_keys[i], 8), mbarrier_init(shared.used_values[i], 8);
    mbarrier_init(shared.used_all, 2 * group_threads);
    LANES(2) mbarrier_init(shared.handed[i], group_threads), mbarrier_init(shared.may_multiply[i], 4);
  }
  if (group == 2 && thread == 0 && sizes.keys > 0)
    prefetch_tensor_map(maps.queries), prefetch_tensor_map(maps.keys), prefetch_tensor_map(maps.values);
  publish_mbarriers<1>();
  await_inputs();

  if (group == 2) {
    setmaxnreg_dec<40>();
    if (uniform(thread / 32) != 0 || !elect_one()) return;
    load_keys(shared, sizes, maps, f, queries_of<C>(sizes, f));
  } else {
    setmaxnreg_inc<232>();
    const Queries at = queries_of<C>(sizes, f);
    const i32 top = at.row + 64 * group;
    Softmax rows = start_softmax(sizes, f, at.batch, top + thread / 32 * 16, thread % 32);
    f32 accumulators[C::value_head / 2] = {};
    if (at.tiles > 0) attend(accumulators, rows, shared, sizes, f, at, group, thread % 32);
    mbarrier_arrive<1>(shared.used_all, 0);

    mbarrier_wait(shared.used_all, 0);
    const auto result = shared.room.result + 64 * group;
    store_statistics(result + thread / 32 * 16, rows, thread % 32);
    store_warpgroup_accumulators<64>(result, accumulators, thread);
    mbarrier_arrive<1>(shared.handed[group], 0);
    mbarrier_wait(shared.handed[group], 0);
    ROLLED for (i32 row = 0; row < least(64, sizes.m - top); row += C::epilogue_m) {
      f.epilogue(at.batch, top + row, 0, thread, result[row]);
    }
  }
}
