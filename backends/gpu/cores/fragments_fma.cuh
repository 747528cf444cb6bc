// With no matrix unit, a fragment is a view of shared memory, and each lane works out its own accumulators by FMA.
struct Fragment {
  const u16* first;
  int row_step, k_step;
};

template <class P>
DEVICE Fragment fragment_of(P& panel, int row, int depth) {
  constexpr int line = P::inner + P::vector;
  return {element(panel, row, depth), P::along_rows ? 1 : line, P::along_rows ? line : 1};
}

template <Format F>
DEVICE f32 widened(const Fragment& fragment, int row, int depth) {
  const u32 bits = fragment.first[row * fragment.row_step + depth * fragment.k_step];
  return F == Format::bf16 ? bit_cast<f32>(bits << 16) : unpack_f16(bits, 0);
}

template <Format F>
DEVICE void multiply_fragments(f32* accumulators, const Fragment& a, const Fragment& b) {
  const u32 lane = thread_index() % wave_size;
  ROLLED for (int k = 0; k < 16; ++k) LANES(held_accumulators) {
    accumulators[i] =
        math_fma(widened<F>(a, row_of(lane, slot_of(i)), k), widened<F>(b, column_of(lane, i), k), accumulators[i]);
  }
}
