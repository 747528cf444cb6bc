// Copies and products are done when they are issued. The blocks of a cluster run side by side, each with its own
// memory.
#define TENSOR_MAP const TensorMap

struct TensorMap {
  const struct Layout {
    const u8* start;
    u64 extents[3], strides[2];
    u32 element_bytes, box;
  }* layout;
  explicit TensorMap(u64 word) : layout((const Layout*)word) {}
};

alignas(1024) static u8 cluster_memory[2][256 * 1024];
static u32 block_threads, mbarrier_events;

DEVICE u32 own_thread() { return thread_index() % block_threads; }
DEVICE u32 cluster_rank() { return thread_index() / block_threads; }
DEVICE u32 own_cluster() { return block_index(); }
DEVICE u32 cluster_count() { return simulator->block_count(); }
DEVICE u32 uniform(u32 value) { return simulator->shuffle(value, own_thread() % 32); }

template <class T, int Threads>
DEVICE T& shared_memory() {
  block_threads = Threads;
  return *(T*)cluster_memory[cluster_rank()];
}
DEVICE u32 shared_address(const void* pointer) { return (const u8*)pointer - cluster_memory[cluster_rank()]; }
DEVICE u32 swizzle(u32 offset) { return offset ^ (offset >> 7 & 7) << 4; }

struct Mbarrier {
  u32 count : 15, pending : 16, phase : 1;
  i32 bytes;
};

DEVICE void update_mbarrier(u32 rank, const u64& own, u32 arrivals, i32 bytes) {
  Mbarrier& mbarrier = *(Mbarrier*)&cluster_memory[rank][shared_address(&own)];
  if (mbarrier.pending < arrivals) simulator->fault("too many threads arrive at an mbarrier");
  mbarrier.pending -= arrivals;
  mbarrier.bytes += bytes;
  if (mbarrier.pending == 0 && mbarrier.bytes == 0) mbarrier = {mbarrier.count, mbarrier.count, mbarrier.phase ^ 1u, 0};
  ++mbarrier_events;
}
DEVICE void mbarrier_init(u64& mbarrier, u32 count) { *(Mbarrier*)&mbarrier = {count, count, 0, 0}; }
template <int Blocks>
DEVICE void publish_mbarriers() {
  barrier();
}
template <int Blocks>
DEVICE void mbarrier_arrive(u64& mbarrier, u32 rank) {
  update_mbarrier(Blocks > 1 ? rank : cluster_rank(), mbarrier, 1, 0);
}
DEVICE void mbarrier_expect_tx(u64& mbarrier, u32 bytes) { update_mbarrier(cluster_rank(), mbarrier, 1, bytes); }
DEVICE void mbarrier_wait(u64& mbarrier, u32 phase) {
  while (((volatile Mbarrier*)&mbarrier)->phase == phase && simulator->pause(mbarrier_events)) {
  }
}

DEVICE void prefetch_tensor_map(const TensorMap*) {}
DEVICE void tma_prefetch(const TensorMap*, i32, i32, i32) {}
DEVICE bool elect_one() { return own_thread() % 32 == 0; }

template <int Blocks>
DEVICE void tma_load(void* to, const TensorMap* map, i32 inner, i32 outer, i32 origin, u64& mbarrier, bool = false) {
  const auto& [start, extents, strides, element_bytes, box] = *map->layout;
  if (shared_address(to) % 1024 != 0 || u64(start) % 16 != 0 || strides[0] % 16 != 0)
    simulator->fault("a box is misaligned");
  for (u32 rank = Blocks > 1 ? 0 : cluster_rank(), left = Blocks; left > 0; ++rank, --left) {
    for (u32 at = 0; at < box * 128; ++at) {
      const u64 byte = u64(inner) * element_bytes + at % 128, line = outer + at / 128;
      const bool is_inside = byte < extents[0] * element_bytes && line < extents[1] && u64(origin) < extents[2];
      cluster_memory[rank][swizzle(shared_address(to) + at)] =
          is_inside ? start[origin * strides[1] + line * strides[0] + byte] : 0;
    }
    update_mbarrier(rank, mbarrier, 0, -i32(box * 128));
  }
}

template <int Count>
DEVICE void setmaxnreg_dec() {}
template <int Count>
DEVICE void setmaxnreg_inc() {}
template <class T>
DEVICE void fence_operand(T&) {}
DEVICE void wgmma_fence() {}
DEVICE void wgmma_commit() {}
template <int Pending>
DEVICE void wgmma_wait() {
  shuffle_word(0, 0);
}

template <int N, Format A, Format B>
struct Wgmma {
  static constexpr u32 bytes = A == Format::f16 || A == Format::bf16 ? 2 : 1, depth = 32 / bytes;

  template <Format F, bool AlongRows>
  static f32 element(const u8* memory, u64 descriptor, u32 row, u32 k) {
    const u32 start = (descriptor & 0x3fff) << 4, leading = (descriptor >> 16 & 0x3fff) << 4,
              stride = (descriptor >> 32 & 0x3fff) << 4;
    const u32 offset = AlongRows ? row / 64 * leading + row % 64 * 2 + k / 8 * stride + k % 8 * 128
                                 : row / 8 * stride + row % 8 * 128 + k * bytes;
    const u8* at = memory + swizzle(start + offset);
    return number<F>(bytes == 2 ? *(const u16*)at : *at);
  }

  // A warp has 16 rows, and its accumulators lie as those of N / 8 `mma` instructions do.
  template <bool AlongRows, class First>
  static void multiply(f32 (&accumulators)[N / 2], First first, u64 b, bool adds) {
    const u32 lane = own_thread() % 32;
    const u8* memory = cluster_memory[cluster_rank()];
    f32 rows[2][depth];
    for (u32 i = 0; i < 2 * depth; ++i) rows[i / depth][i % depth] = first(lane / 4 + i / depth * 8, i % depth);
    for (u32 i = 0; i < N / 2; ++i) {
      if (!adds) accumulators[i] = 0;
      for (u32 k = 0; k < depth; ++k)
        accumulators[i] += rows[i / 2 % 2][k] * element<B, AlongRows>(memory, b, i / 4 * 8 + lane % 4 * 2 + i % 2, k);
    }
  }

  template <bool FirstAlongRows, bool AlongRows>
  static void from_shared(f32 (&accumulators)[N / 2], u64 a, u64 b, bool adds) {
    const u32 top = own_thread() % 128 / 32 * 16;
    const u8* memory = cluster_memory[cluster_rank()];
    multiply<AlongRows>(
        accumulators, [&](u32 row, u32 k) { return element<A, FirstAlongRows>(memory, a, top + row, k); }, b, adds);
  }

  static void from_registers(f32 (&accumulators)[N / 2], const u32* a, u64 b) {
    struct Lane {
      u32 a[4];
    };
    with_wave<32>(Lane{{a[0], a[1], a[2], a[3]}}, [&](const Lane* lanes, u32) {
      multiply<true>(accumulators, [&](u32 row, u32 k) { return held_element<A>(lanes, row, k); }, b, true);
    });
  }
};
