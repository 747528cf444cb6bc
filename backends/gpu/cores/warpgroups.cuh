// The copy engine lays an operand out in lines of 128 bytes, swizzled in groups of 8, which is how warpgroups read it.
constexpr u32 line_bytes = 128, group_threads = 128;

// `next_lines` is the distance to the next 64 rows, where rows run along the lines.
DEVICE u64 describe(const void* start, u32 next_lines = 16) {
  constexpr u64 swizzled = u64(1) << 62, group_stride = u64(8 * line_bytes >> 4) << 32;
  return swizzled | group_stride | (next_lines >> 4) << 16 | (shared_address(start) & 0x3ffff) >> 4;
}

// How far a description moves for each instruction, which takes 32 bytes of depth.
template <bool AlongRows> constexpr u32 depth_step = (AlongRows ? 16 * line_bytes : 32) >> 4;

// A place in a ring of stages, and the parity of the times that it has gone round.
struct Turn { u32 stage = 0, parity = 0; };

template <int Stages>
DEVICE void advance(Turn& turn) {
  if (++turn.stage == Stages) turn = {0, turn.parity ^ 1};
}

// Keeps the compiler from moving their uses across the instructions that start and await products.
template <class T, int N>
DEVICE void pin(T (&registers)[N]) { LANES(N) pin_register(registers[i]); }

// A warpgroup's sums, to the rows below `Rows` of a result in shared memory.
template <int Rows, class T, int Pitch, int N>
DEVICE void hand_over_sums(T (*result)[Pitch], const f32 (&sums)[N], u32 thread) {
  if (Rows < 64 && thread / 32 * 16 >= Rows) return;
  LANES(N / 2) {
    T* to = &result[thread / 32 * 16 + row_of(thread % 32, slot_of(2 * i))][column_of(thread % 32, 2 * i)];
    if constexpr (sizeof(T) == 2) {
      store<4>(pack_bf16(sums[2 * i], sums[2 * i + 1]), to);
    } else {
      const f32 pair[2] = {sums[2 * i], sums[2 * i + 1]};
      store<8>(pair, to);
    }
  }
}
