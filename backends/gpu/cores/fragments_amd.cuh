// A lane holds `fragment_depth` of the 16 elements of one of 16 rows.
struct Fragment {
  u16 elements[fragment_depth];
};

template <class P>
DEVICE Fragment fragment_of(P& panel, int row, int depth) {
  const u32 lane = thread_index() % wave_size;
  row += lane % 16;
  depth += lane / 16 * fragment_depth % 16;
  Fragment fragment;
  if constexpr (P::along_rows) {
    LANES(fragment_depth) fragment.elements[i] = *element(panel, row, depth + i);
  } else {
    load<fragment_depth == 4 ? 8 : 16>(fragment, element(panel, row, depth));
  }
  return fragment;
}

template <Format F>
DEVICE void multiply_fragments(f32* accumulators, const Fragment& a, const Fragment& b) {
  multiply_16x16x16<F>(accumulators, a.elements, b.elements);
}
