// Each instruction follows the layout that its vendor documents, and shares no code with the cores.

// Every lane of the wave offers a value, and `use` gets those of all, by lane.
template <int WaveSize, class T, class Use>
DEVICE void with_wave(const T& own, Use use) {
  static T offered[1024];
  offered[thread_index()] = own;
  shuffle_word(0, 0);
  use(offered + thread_index() / WaveSize * WaveSize, thread_index() % WaveSize);
  shuffle_word(0, 0);
}

template <Format F>
DEVICE f32 number(u32 bits) {
  return F == Format::bf16 ? bit_cast<f32>(bits << 16) : simulator->decode(bits, format_codes[int(F)]);
}

DEVICE void copy_async(void* to, const void* from, bool guard) {
  struct alignas(16) Bytes {
    u8 at[16];
  };
  *aligned<Bytes>(to) = guard ? *aligned<const Bytes>(from) : Bytes{};
}
DEVICE void await_copies() {}

// Lanes 8i to 8i + 7 name the rows of matrix i. Four lanes in state get the pairs of a row, or of a column.
template <bool Transposed>
DEVICE void load_matrices(u32 (&to)[4], const void* row) {
  struct alignas(16) Row {
    u16 at[8];
  };
  with_wave<32>(*aligned<const Row>(row), [&](const Row* rows, u32 lane) {
    for (int i = 0; i < 4; ++i) {
      const auto at = [&](u32 column) -> u32 {
        return Transposed ? rows[8 * i + column].at[lane / 4] : rows[8 * i + lane / 4].at[column];
      };
      to[i] = at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16;
    }
  });
}

// An element of a 16 x 16 first operand, from the four registers of each lane.
template <Format F, class Lane>
DEVICE f32 held_element(const Lane* lanes, u32 row, u32 depth) {
  return number<F>(lanes[row % 8 * 4 + depth % 8 / 2].a[row / 8 + depth / 8 * 2] >> depth % 2 * 16 & 0xffff);
}

template <Format F>
DEVICE void mma_16x8x16(f32* accumulators, const u32* a, u32 b0, u32 b1) {
  struct Lane {
    u32 a[4], b[2];
  };
  with_wave<32>(Lane{{a[0], a[1], a[2], a[3]}, {b0, b1}}, [&](const Lane* lanes, u32 lane) {
    for (u32 i = 0; i < 4; ++i) {
      const u32 row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
      for (u32 k = 0; k < 16; ++k) {
        accumulators[i] +=
            held_element<F>(lanes, row, k) * number<F>(lanes[column * 4 + k % 8 / 2].b[k / 8] >> k % 2 * 16 & 0xffff);
      }
    }
  });
}

// MFMA: A[i][k] is item k % 4 of lane 16 (k / 4) + i, B likewise, and D[i][j] is item i % 4 of lane 16 (i / 4) + j.
template <Format F>
DEVICE void multiply_16x16x16(f32* accumulators, const u16 (&a)[4], const u16 (&b)[4]) {
  struct Lane {
    f32 a[4], b[4];
  } own;
  for (int i = 0; i < 4; ++i) own.a[i] = number<F>(a[i]), own.b[i] = number<F>(b[i]);
  with_wave<64>(own, [&](const Lane* lanes, u32 lane) {
    for (u32 item = 0; item < 4; ++item) {
      const u32 i = lane / 16 * 4 + item, j = lane % 16;
      for (u32 k = 0; k < 16; ++k)
        accumulators[item] += lanes[k / 4 * 16 + i].a[k % 4] * lanes[k / 4 * 16 + j].b[k % 4];
    }
  });
}

// WMMA: A[i][k] is item k of lanes i and 16 + i, B likewise, and D[i][j] is item i / 2 of lane 16 (i % 2) + j.
template <Format F>
DEVICE void multiply_16x16x16(f32* accumulators, const u16 (&a)[16], const u16 (&b)[16]) {
  struct Lane {
    f32 a[16], b[16];
  } own;
  for (int i = 0; i < 16; ++i) own.a[i] = number<F>(a[i]), own.b[i] = number<F>(b[i]);
  with_wave<32>(own, [&](const Lane* lanes, u32 lane) {
    if (__builtin_memcmp(&lanes[lane], &lanes[lane ^ 16], sizeof(Lane)) != 0)
      simulator->fault("the halves of a wave differ at a WMMA");
    for (u32 item = 0; item < 8; ++item) {
      for (u32 k = 0; k < 16; ++k) accumulators[item] += lanes[2 * item + lane / 16].a[k] * lanes[lane % 16].b[k];
    }
  });
}

// GFX12's WMMA: A[i][k] is item 4 (k / 8) + k % 4 of lane 16 (k / 4 % 2) + i, B likewise, and D[i][j] is item i % 8 of
// lane 16 (i / 8) + j.
template <Format F>
DEVICE void multiply_16x16x16(f32* accumulators, const u16 (&a)[8], const u16 (&b)[8]) {
  struct Lane {
    f32 a[8], b[8];
  } own;
  for (int i = 0; i < 8; ++i) own.a[i] = number<F>(a[i]), own.b[i] = number<F>(b[i]);
  with_wave<32>(own, [&](const Lane* lanes, u32 lane) {
    for (u32 item = 0; item < 8; ++item) {
      const u32 i = lane / 16 * 8 + item, j = lane % 16;
      for (u32 k = 0; k < 16; ++k) {
        const u32 half = k / 4 % 2 * 16, at = k / 8 * 4 + k % 4;
        accumulators[item] += lanes[half + i].a[at] * lanes[half + j].b[at];
      }
    }
  });
}
