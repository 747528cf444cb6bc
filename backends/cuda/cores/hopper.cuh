// These need the target sm_90a.
#define TENSOR_MAP const __grid_constant__ TensorMap
struct alignas(64) TensorMap {
  u64 opaque[16];
};

// Dynamic, since the assemblers of CUDA 12 refuse this much static shared memory.
extern __shared__ __attribute__((aligned(1024))) u8 dynamic_shared[];
template <class T, int Threads>
DEVICE T& shared_memory() {
  return *(T*)dynamic_shared;
}
DEVICE u32 own_thread() { return threadIdx.x; }
DEVICE u32 cluster_rank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}
DEVICE u32 own_cluster() {
  u32 index;
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
  return index;
}
DEVICE u32 cluster_count() {
  u32 count;
  asm("mov.u32 %0, %%nclusterid.x;" : "=r"(count));
  return count;
}
// Lane 0's value, so the compiler knows that the lanes of a warp agree.
DEVICE u32 uniform(u32 value) { return __shfl_sync(~0u, value, 0); }
// True in one lane of a warp, and the compiler knows it.
DEVICE bool elect_one() {
  u32 elected;
  asm volatile("{.reg .pred one; elect.sync _|one, -1; selp.u32 %0, 1, 0, one;}" : "=r"(elected));
  return elected;
}

// An mbarrier changes its phase when `count` threads, and all the bytes that they expect, have arrived.
DEVICE void mbarrier_init(u64& mbarrier, u32 count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" : : "r"(shared_address(&mbarrier)), "r"(count) : "memory");
}
template <int Blocks>
DEVICE void publish_mbarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __syncthreads();
  if (Blocks > 1) asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}
// With one block, `rank` means nothing.
template <int Blocks>
DEVICE void mbarrier_arrive(u64& mbarrier, u32 rank) {
  if constexpr (Blocks == 1) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(shared_address(&mbarrier)) : "memory");
  } else {
    asm volatile("{.reg .b32 to; mapa.shared::cluster.u32 to, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [to];}"
                 :
                 : "r"(shared_address(&mbarrier)), "r"(rank)
                 : "memory");
  }
}
DEVICE void mbarrier_expect_tx(u64& mbarrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(shared_address(&mbarrier)), "r"(bytes)
               : "memory");
}
// Until its phase is the other.
DEVICE void mbarrier_wait(u64& mbarrier, u32 phase) {
  asm volatile(
      "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1, 10000000; @!done bra again;}"
      :
      : "r"(shared_address(&mbarrier)), "r"(phase)
      : "memory");
}

DEVICE void prefetch_tensor_map(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" : : "l"(map)); }
// Into the L2 cache, which sees every write. So it is safe while the launch before is still running.
DEVICE void tma_prefetch(const TensorMap* map, i32 inner, i32 outer, i32 origin) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];"
               :
               : "l"(map), "r"(inner), "r"(outer), "r"(origin));
}
// To the same place, and the same mbarrier, in each of the blocks. What is read once is first to leave the L2 cache.
template <int Blocks>
DEVICE void tma_load(void* to, const TensorMap* map, i32 inner, i32 outer, i32 origin, u64& mbarrier,
                     bool is_read_once = false) {
#define FETCH_BOX(kinds, operands)                                                                              \
  asm volatile(                                                                                                 \
      "{.reg .b64 once; createpolicy.fractional.L2::evict_first.b64 once; "                                     \
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes" kinds                       \
      " [%0], [%1, {%2, %3, %4}], [%5]" operands ";}"                                                           \
      :                                                                                                         \
      : "r"(shared_address(to)), "l"(map), "r"(inner), "r"(outer), "r"(origin), "r"(shared_address(&mbarrier)), \
        "h"(u16((1 << Blocks) - 1))                                                                             \
      : "memory")
  if constexpr (Blocks > 1)
    FETCH_BOX(".multicast::cluster", ", %6");
  else if (is_read_once)
    FETCH_BOX(".L2::cache_hint", ", once");
  else
    FETCH_BOX("", "");
}

template <int Count>
DEVICE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(Count));
}
template <int Count>
DEVICE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(Count));
}
DEVICE void fence_operand(f32& value) { asm volatile("" : "+f"(value) : : "memory"); }
DEVICE void fence_operand(u32& value) { asm volatile("" : "+r"(value) : : "memory"); }
DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(Pending) : "memory");
}

// 64 rows times N columns, over 32 bytes of K.
template <int N, Format A, Format B>
struct Wgmma;
