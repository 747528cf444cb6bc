// TMA lays an operand out in lines of 128 bytes, swizzled in groups of 8, which is how WGMMA reads it.
constexpr u32 swizzle_bytes = 128, group_threads = 128;

// `next_lines` is the distance to the next 64 rows, where rows run along the lines.
DEVICE u64 matrix_descriptor(const void* start, u32 next_lines = 16) {
  constexpr u64 swizzled = u64(1) << 62, group_stride = u64(8 * swizzle_bytes >> 4) << 32;
  return swizzled | group_stride | (next_lines >> 4) << 16 | (shared_address(start) & 0x3ffff) >> 4;
}

// How far a descriptor moves for each instruction, which takes 32 bytes of K.
template <bool AlongRows>
constexpr u32 k_step = (AlongRows ? 16 * swizzle_bytes : 32) >> 4;

// A place in a ring of stages, and the phase of their mbarriers, which flips each time round.
struct PipelineState {
  u32 stage = 0, phase = 0;
};

template <int Stages>
DEVICE void advance(PipelineState& state) {
  if (++state.stage == Stages) state = {0, state.phase ^ 1};
}

// Keeps the compiler from moving their uses across the instructions that start and await products.
template <class T, int N>
DEVICE void fence_operands(T (&registers)[N]) {
  LANES(N) fence_operand(registers[i]);
}

// A warpgroup's accumulators, to the rows below `Rows` of a result in shared memory.
template <int Rows, class T, int Pitch, int N>
DEVICE void store_warpgroup_accumulators(T (*result)[Pitch], const f32 (&accumulators)[N], u32 thread) {
  if (Rows < 64 && thread / 32 * 16 >= Rows) return;
  LANES(N / 2) {
    T* to = &result[thread / 32 * 16 + row_of(thread % 32, slot_of(2 * i))][column_of(thread % 32, 2 * i)];
    if constexpr (sizeof(T) == 2) {
      store<4>(pack_bf16(accumulators[2 * i], accumulators[2 * i + 1]), to);
    } else {
      const f32 pair[2] = {accumulators[2 * i], accumulators[2 * i + 1]};
      store<8>(pair, to);
    }
  }
}
