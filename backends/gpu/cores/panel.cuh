// A stage of an operand in shared memory. It lies as it does in its buffer, with each line padded by 16 bytes.
template <class T, int Rows, int Depth, bool AlongRows>
struct Panel {
  static constexpr bool along_rows = AlongRows;
  static constexpr int vector = 16 / sizeof(T), inner = AlongRows ? Rows : Depth, outer = AlongRows ? Depth : Rows;
  alignas(16) T lines[outer][inner + vector];
};

template <class P>
DEVICE auto* element(P& panel, int row, int depth) {
  return P::along_rows ? &panel.lines[depth][row] : &panel.lines[row][depth];
}

template <class P, class Fetch>
DEVICE void fill(P& panel, Fetch fetch) {
  constexpr u32 threads = 4 * wave_size, in_line = P::inner / P::vector, count = P::outer * in_line;
  UNROLL for (u32 turn = 0; turn < (count + threads - 1) / threads; ++turn) {
    const u32 at = turn * threads + thread_index();
    const i32 line = at / in_line, along = at % in_line * P::vector;
    if (count % threads != 0 && at >= count) break;
    fetch(P::along_rows ? along : line, P::along_rows ? line : along, &panel.lines[line][along]);
  }
}
