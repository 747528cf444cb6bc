// See `FragmentLayout`. The instruction's column `2 * c + i` of half `h` stands for column `4 * c + 2 * i + h`.
template <Format F>
DEVICE void multiply_held(f32 (&to)[8], const Packed<u16, 8>& a, const Packed<u16, 8>& b,
                          const f32 (&accumulators)[8]) {
  const u32 rows[4] = {a.words[0], a.words[2], a.words[1], a.words[3]};
  UNROLL for (int half = 0; half < 2; ++half) {
    f32 own[4];
    LANES(4) own[i] = accumulators[2 * i + half];
    mma_16x8x16<F>(own, rows, b.words[2 * half], b.words[2 * half + 1]);
    LANES(4) to[2 * i + half] = own[i];
  }
}
