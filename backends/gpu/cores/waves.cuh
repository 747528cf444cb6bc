// A block has four waves. Of every 64 rows of a tile, each has 16, with all their columns.
DEVICE u32 lane_index() { return thread_index() % wave_size; }
DEVICE i32 wave_row() { return thread_index() / wave_size * 16; }

// The main loops of one launch share it, since a block runs only one of them.
template <int Bytes>
DEVICE void* shared_bytes() {
  alignas(16) SHARED u8 bytes[Bytes];
  return bytes;
}

// Adds the product of two panels, from depth `start` of the first, to accumulators `First` to `First + Count` of each
// 64 rows.
template <class C, int First, int Count, int M, int N, class A, class B>
DEVICE void multiply_panels(f32 (&accumulators)[M][N], A& a, int start, B& b) {
  if constexpr (C::format == Format::f32) {
    // A panel's terms are summed apart, as a matrix instruction's are: the errors of one long chain would add up.
    UNROLL for (int m = 0; m < M; ++m) UNROLL for (int n = 0; n < Count; n += held_accumulators) {
      f32 runs[held_accumulators] = {};
      ROLLED for (int depth = 0; depth < C::stage_k; ++depth) LANES(held_accumulators) {
        const f32 factor = *element(a, 64 * m + wave_row() + row_of(lane_index(), slot_of(i)), start + depth);
        runs[i] = math_fma(factor, *element(b, column_of(lane_index(), n + i), depth), runs[i]);
      }
      LANES(held_accumulators) accumulators[m][First + n + i] += runs[i];
    }
  } else {
    UNROLL for (int depth = 0; depth < C::stage_k; depth += 16) {
      Fragment rows[M];
      LANES(M) rows[i] = fragment_of(a, 64 * i + wave_row(), start + depth);
      UNROLL for (int n = 0; n < Count / held_accumulators; ++n) {
        const Fragment columns = fragment_of(b, 16 * n, depth);
        LANES(M) multiply_fragments<C::format>(&accumulators[i][First + n * held_accumulators], rows[i], columns);
      }
    }
  }
}

// Fetches each step's stage while the one before is used. Afterwards the stages are free.
template <class Stage, class Fetch, class Use>
DEVICE void double_buffer(Stage (&stages)[2], i32 steps, Fetch fetch, Use use) {
  ROLLED for (i32 step = -1; step < steps; ++step) {
    if (step + 1 < steps) fetch(stages[(step + 1) & 1], step + 1);
    if (step >= 0) use(stages[step & 1], step);
    await_copies();
    barrier();
  }
}

// Runs the epilogue on the 64 rows that the waves have just written.
template <class C, class Result, class F>
DEVICE void run_epilogue(Result& result, const Sizes& sizes, const F& f, Place at) {
  barrier();
  ROLLED for (i32 row = 0; row < 64 && at.row + row < sizes.m && at.column < sizes.n; row += C::epilogue_m) {
    f.epilogue(at.batch, at.row + row, at.column, thread_index(), result[row]);
  }
  barrier();
}

template <int First, int Count, class Result, int N>
DEVICE void store_accumulators(Result& result, const f32 (&accumulators)[N]) {
  LANES(Count)
    result[wave_row() + row_of(lane_index(), slot_of(i))][column_of(lane_index(), i)] = accumulators[First + i];
}
