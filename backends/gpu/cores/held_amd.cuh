// See `FragmentLayout`. A lane's results lie along the instruction's first operand, so the two change places.
template <Format F, int N>
DEVICE void multiply_held(f32 (&to)[N], const Packed<u16, N>& a, const Packed<u16, N>& b,
                          const f32 (&accumulators)[N]) {
  u16 first[N], second[N];
  copy_bits(first, b);
  copy_bits(second, a);
  LANES(N) to[i] = accumulators[i];
  multiply_16x16x16<F>(to, first, second);
}
