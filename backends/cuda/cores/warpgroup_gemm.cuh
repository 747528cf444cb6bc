// Two warpgroups multiply: each has 64 of a tile's 128 rows or, if there are fewer rows, half of K. One thread of the
// last warp keeps the ring of stages full, and the warps between run the epilogue of the tile before. Two blocks of a
// cluster take tiles one above the other, and each loads half of the columns for both.
template <class C>
struct GemmShared {
  static constexpr int lines = C::tile_k * sizeof(typename C::Element) / swizzle_bytes;
  static constexpr int columns = C::products * C::tile_n;
  static constexpr bool splits_k = C::tile_m < 128;
  // An instruction always reads 64 rows. Past those of the tile it finds what follows, and its results there are
  // dropped.
  struct Stage {
    u8 a[lines][C::tile_m * swizzle_bytes], b[lines][columns * swizzle_bytes];
  };
  static constexpr int result_rows = splits_k ? 2 * C::tile_m : 128;
  using Row = typename C::Handed[columns + padding];
  // A block that has one tile needs its stages no more when it has its result, which then takes their place.
  alignas(1024) Stage stages[C::stages];
  Row result[C::is_persistent ? result_rows : 1];
  u64 full[C::stages], empty[C::stages], handed, taken;
  static_assert(C::is_persistent || result_rows * sizeof(Row) <= sizeof stages);
};

// One product has no `c`.
struct GemmMaps {
  const TensorMap *a, *b, *c;
};

struct Origins {
  i32 a, b, c;
};

template <class C, class F>
DEVICE Origins origins_of(const F& f, i32 batch) {
  Origins origins{f.origin_a(batch), f.origin_b(batch)};
  if constexpr (C::products == 2) origins.c = f.origin_c(batch);
  return origins;
}

// Calls `visit(offset in the line, map, inner, outer, origin)` for each of the block's own boxes of weights at `k`.
template <class C, class Visit>
DEVICE void for_each_box(const GemmMaps& maps, const Origins& origins, Place at, i32 k, u32 rank, Visit visit) {
  constexpr int columns = GemmShared<C>::columns;
  constexpr int box = C::b_along_rows ? 64 : columns / (C::products > C::cluster ? C::products : C::cluster);
  LANES(columns / box) {
    if (i % C::cluster != rank) continue;
    const bool is_second = i * box >= C::tile_n;
    const i32 column = at.column + i * box % C::tile_n;
    visit(i * box * swizzle_bytes, is_second ? maps.c : maps.b, C::b_along_rows ? column : k,
          C::b_along_rows ? k : column, is_second ? origins.c : origins.b);
  }
}

template <class C>
DEVICE void load_tile(GemmShared<C>& shared, PipelineState& state, const GemmMaps& maps, const Origins& origins,
                      Place at, Steps steps, u32 rank, bool is_read_once) {
  constexpr int lines = GemmShared<C>::lines;
  ROLLED for (i32 step = steps.first; step < steps.end; ++step, advance<C::stages>(state)) {
    auto& stage = shared.stages[state.stage];
    u64& full = shared.full[state.stage];
    mbarrier_wait(shared.empty[state.stage], state.phase ^ 1);
    mbarrier_expect_tx(full, sizeof stage.b + lines * C::loaded_m * swizzle_bytes);
    UNROLL for (int line = 0; line < lines; ++line) {
      const i32 k = step * C::tile_k + line * (C::tile_k / lines);
      for_each_box<C>(maps, origins, at, k, rank,
                      [&](int offset, const TensorMap* map, i32 inner, i32 outer, i32 origin) INLINE {
                        tma_load<C::cluster>(stage.b[line] + offset, map, inner, outer, origin, full, is_read_once);
                      });
      if constexpr (C::a_along_rows) {
        LANES(C::tile_m / 64)
          tma_load<1>(stage.a[line] + i * 64 * swizzle_bytes, maps.a, at.row + 64 * i, k, origins.a, full);
      } else {
        tma_load<1>(stage.a[line], maps.a, k, at.row, origins.a, full);
      }
    }
  }
}

// Each lane of the warp asks for some lines of the first tile's weights.
template <class C, class F>
DEVICE void prefetch_weights(const Sizes& sizes, const GemmMaps& maps, const F& f, u32 tile, u32 lane) {
  constexpr int line_k = C::tile_k / GemmShared<C>::lines;
  const Place at = place_of<C::tile_m, C::tile_n>(tile, sizes);
  const Steps steps = steps_of<C>(sizes, f, at.batch);
  const i32 end = least(steps.first + C::prefetched_steps, steps.end) * C::tile_k;
  ROLLED for (i32 k = steps.first * C::tile_k + lane * line_k; k < end; k += 32 * line_k) {
    for_each_box<C>(maps, origins_of<C>(f, at.batch), at, k, 0,
                    [](int, const TensorMap* map, i32 inner, i32 outer, i32 origin)
                        INLINE { tma_prefetch(map, inner, outer, origin); });
  }
}

template <class C, int N>
DEVICE void multiply_tile(f32 (&accumulators)[N], GemmShared<C>& shared, PipelineState& state, Steps steps, u32 group,
                          u32 thread) {
  constexpr bool splits_k = GemmShared<C>::splits_k;
  constexpr int lines = GemmShared<C>::lines / (splits_k ? 2 : 1);
  using Instruction = Wgmma<GemmShared<C>::columns, C::format, C::other_format>;
  const auto release = [&](u32 stage) INLINE {
    if (thread % 32 < C::cluster) mbarrier_arrive<C::cluster>(shared.empty[stage], thread % 32);
  };
  const auto start = [&](f32(&to)[N], bool adds) INLINE {
    auto& stage = shared.stages[state.stage];
    mbarrier_wait(shared.full[state.stage], state.phase);
    fence_operands(to);
    wgmma_fence();
    UNROLL for (int turn = 0; turn < lines; ++turn) {
      const u32 line = splits_k ? group * lines + turn : turn;
      const u64 a = matrix_descriptor(stage.a[line] + (splits_k ? 0 : group * 64 * swizzle_bytes), 64 * swizzle_bytes);
      const u64 b = matrix_descriptor(stage.b[line], 64 * swizzle_bytes);
      LANES(4) {
        Instruction::template from_shared<C::a_along_rows, C::b_along_rows>(
            to, a + i * k_step<C::a_along_rows>, b + i * k_step<C::b_along_rows>, adds || turn + i > 0);
      }
    }
    wgmma_commit();
  };
  ROLLED for (i32 step = steps.first; step < steps.end; ++step, advance<C::stages>(state)) {
    if constexpr (sizeof(typename C::Element) == 1) {
      // Tensor cores keep only about 14 bits of a sum of 8-bit products, so they are given short ones.
      f32 partial[N];
      start(partial, false);
      wgmma_wait<0>();
      fence_operands(partial);
      release(state.stage);
      LANES(N) accumulators[i] += partial[i];
    } else {
      start(accumulators, true);
      wgmma_wait<0>();
      release(state.stage);
    }
  }
  fence_operands(accumulators);
}

template <class C>
DEVICE u32 first_tile(const Sizes& sizes) {
  return C::is_persistent ? own_cluster() : sizes.block;
}

// Calls `visit(place, is_last)` for each of the block's tiles.
template <class C, class F, class Visit>
DEVICE void for_each_tile(const Sizes& sizes, const F& f, u32 rank, Visit visit) {
  constexpr int span = C::tile_m * C::cluster;
  const u32 tiles = sizes.batches * ceil_div(sizes.m, span) * ceil_div(sizes.n, C::tile_n);
  const u32 stride = C::is_persistent ? cluster_count() : tiles;
  ROLLED for (u32 tile = first_tile<C>(sizes); tile < tiles; tile += stride) {
    const Place at = place_of<span, C::tile_n>(tile, sizes);
    if (C::has_groups && !has_rows(f, at, span)) continue;
    visit(Place{at.batch, at.row + i32(rank) * C::tile_m, at.column}, tile + stride >= tiles);
  }
}

template <class C, class F>
DEVICE void warpgroup_gemm(const Sizes sizes, const GemmMaps maps, const F& f) {
  static_assert(sizeof(GemmShared<C>) <= C::shared_bytes);
  auto& shared = shared_memory<GemmShared<C>, C::threads>();
  constexpr u32 consumer_warps = 8, producer = C::threads / 32 - 1, epilogue_warps = producer - consumer_warps;
  const u32 warp = uniform(own_thread() / 32), lane = own_thread() % 32;
  const u32 rank = C::cluster > 1 ? cluster_rank() : 0;
  const auto result = C::is_persistent ? shared.result : (typename GemmShared<C>::Row*)shared.stages;

  // Nothing is left to hide a block's last epilogue, so the consumers share it.
  const auto run_epilogue = [&](Place at, bool is_last) INLINE {
    const i32 rows = least(C::tile_m, sizes.m - at.row), stride = (is_last ? producer : epilogue_warps) * C::epilogue_m;
    ROLLED for (i32 row = (producer - 1 - warp) * C::epilogue_m; row < rows; row += stride) {
      f.epilogue(at.batch, at.row + row, at.column, lane, result[row]);
    }
  };

  if (own_thread() == 0) {
    LANES(C::stages) mbarrier_init(shared.full[i], 1), mbarrier_init(shared.empty[i], consumer_warps * C::cluster);
    mbarrier_init(shared.handed, 32 * consumer_warps);
    mbarrier_init(shared.taken, 32 * (C::is_persistent ? epilogue_warps : consumer_warps));
  }
  if (warp == producer && lane == 0 && sizes.k > 0) prefetch_tensor_map(maps.a), prefetch_tensor_map(maps.b);
  if (C::prefetched_steps > 0 && warp == producer - 1) prefetch_weights<C>(sizes, maps, f, first_tile<C>(sizes), lane);
  publish_mbarriers<C::cluster>();
  await_inputs();

  if (warp == producer) {
    if (!elect_one()) return;
    PipelineState state;
    for_each_tile<C>(sizes, f, rank, [&](Place at, bool) INLINE {
      load_tile(shared, state, maps, origins_of<C>(f, at.batch), at, steps_of<C>(sizes, f, at.batch), rank,
                sizes.m <= C::tile_m);
    });
    // The other block must find this one's mbarriers still there.
    for (int stage = 0; C::cluster > 1 && stage < C::stages; ++stage, advance<C::stages>(state)) {
      mbarrier_wait(shared.empty[state.stage], state.phase ^ 1);
    }
  } else if (warp >= consumer_warps) {
    u32 phase = 0;
    for_each_tile<C>(sizes, f, rank, [&](Place at, bool is_last) INLINE {
      mbarrier_wait(shared.handed, phase);
      run_epilogue(at, is_last);
      if (C::is_persistent) mbarrier_arrive<1>(shared.taken, 0);
      phase ^= 1;
    });
  } else {
    const u32 group = warp / 4, thread = own_thread() % group_threads;
    PipelineState state;
    u32 phase = 0;
    for_each_tile<C>(sizes, f, rank, [&](Place at, bool is_last) INLINE {
      f32 accumulators[GemmShared<C>::columns / 2] = {};
      multiply_tile(accumulators, shared, state, steps_of<C>(sizes, f, at.batch), group, thread);
      // The result's place is free when the epilogue has read the one before, or both warpgroups the last stage.
      if (!C::is_persistent) mbarrier_arrive<1>(shared.taken, 0);
      mbarrier_wait(shared.taken, C::is_persistent ? phase ^ 1 : 0);
      store_warpgroup_accumulators<C::tile_m>(result + group * least(C::tile_m, 64), accumulators, thread);
      mbarrier_arrive<1>(shared.handed, 0);
      if (is_last) {
        mbarrier_wait(shared.handed, phase);
        run_epilogue(at, true);
      }
      phase ^= 1;
    });
  }
}
