// 16 rows of 16 elements, as four 8 x 8 matrices: the upper and lower rows of the first depths, then of the others.
struct Fragment {
  u32 words[4];
};

template <class P>
DEVICE Fragment fragment_of(P& panel, int row, int depth) {
  const u32 lane = thread_index() % 32, line = lane % 8;
  row += lane / 8 % 2 * 8;
  depth += lane / 16 * 8;
  Fragment fragment;
  load_matrices<P::along_rows>(fragment.words,
                               P::along_rows ? element(panel, row, depth + line) : element(panel, row + line, depth));
  return fragment;
}

template <Format F>
DEVICE void multiply_fragments(f32* accumulators, const Fragment& a, const Fragment& b) {
  LANES(2) mma_16x8x16<F>(accumulators + 4 * i, a.words, b.words[i], b.words[i + 2]);
}
