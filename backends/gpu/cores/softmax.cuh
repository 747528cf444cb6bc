constexpr u32 minus_infinity = 0xff800000;

// The softmax of the rows that a lane has a share of, a tile of keys at a time.
struct Softmax {
  i32 batch;
  i32 row[held_rows], first[held_rows], end[held_rows];
  f32 peak[held_rows];
  f32 total[held_rows];  // of the lane's own weights
  f32 decay[held_rows];  // of all that came before the last tile
};

// `row` is the first of the wave's. One past the end stands for the last.
template <class First, class End>
DEVICE Softmax start_softmax(const Sizes& sizes, i32 batch, i32 row, u32 lane, First first, End end) {
  Softmax rows{batch};
  LANES(held_rows) {
    rows.row[i] = least(row + row_of(lane, i), sizes.rows - 1);
    rows.first[i] = first(batch, rows.row[i]);
    rows.end[i] = end(batch, rows.row[i]);
    rows.peak[i] = bit_cast<f32>(minus_infinity);
  }
  return rows;
}

// Turns scores into weights that are relative to the peak so far. Only a tile on an edge has keys that are not seen.
template <class C, int N, class Logit>
DEVICE void weigh(f32 (&scores)[N], Softmax& rows, const Sizes& sizes, i32 key, u32 lane, bool is_on_edge, Logit logit) {
  LANES(N) scores[i] = logit(scores[i], rows.batch, rows.row[slot_of(i)], least(key + column_of(lane, i), sizes.keys - 1));
  if (is_on_edge) {
    LANES(N) {
      const i32 own = key + column_of(lane, i);
      if (own < rows.first[slot_of(i)] || own >= rows.end[slot_of(i)]) scores[i] = bit_cast<f32>(minus_infinity);
    }
  }
  f32 shift[held_rows];
  LANES(held_rows) shift[i] = rows.peak[i];
  LANES(N) shift[slot_of(i)] = maximum(shift[slot_of(i)], scores[i]);
  LANES(held_rows) {
    f32 peak = shift[i];
    UNROLL for (u32 mask = 1; mask < row_lanes; mask *= 2) peak = maximum(peak, shuffle_xor(peak, mask));
    shift[i] = peak == bit_cast<f32>(minus_infinity) ? 0 : peak;
    rows.decay[i] = estimate_exp2((rows.peak[i] - shift[i]) * C::scale);
    rows.peak[i] = peak;
    rows.total[i] *= rows.decay[i];
  }
  // One fused operation would do, but for a row that is masked all through by a huge finite number.
  LANES(N) scores[i] = estimate_exp2((scores[i] - shift[slot_of(i)]) * C::scale);
  LANES(N) rows.total[slot_of(i)] += scores[i];
}

template <class C, int N>
DEVICE void normalise(f32 (&sums)[N], const Softmax& rows, const Sizes& sizes) {
  f32 share[held_rows];
  bool is_zero[held_rows];
  LANES(held_rows) {
    f32 total = rows.total[i];
    UNROLL for (u32 mask = 1; mask < row_lanes; mask *= 2) total += shuffle_xor(total, mask);
    share[i] = estimate_reciprocal(total);
    is_zero[i] = sizes.keys == 0 || (C::empty_rows != EmptyRows::nan && total == 0) ||
                 (C::empty_rows == EmptyRows::zero_if_nan && total != total);
  }
  LANES(N) sums[i] = is_zero[slot_of(i)] ? 0 : sums[i] * share[slot_of(i)];
}

// A block's queries and keys. Those of later rows come first, since under a causal mask they take longest.
struct Queries { i32 batch, row, first_key, tiles, plain_first, plain_end; };

template <class C, class First, class End>
DEVICE Queries queries_of(u32 block, const Sizes& sizes, First first, End end) {
  const u32 down = ceil_div(sizes.rows, C::rows), together = 16;  // heads, whose keys share the cache
  const u32 lowest = block / (together * down) * together, rest = block % (together * down);
  const u32 heads = least(together, sizes.batches - lowest);
  const i32 batch = lowest + rest % heads, row = (down - 1 - rest / heads) * C::rows;
  const i32 last = least(row + C::rows, sizes.rows) - 1, first_tile = u32(first(batch, row)) / C::columns;
  return {batch, row, first_tile * C::columns, ceil_div(end(batch, last), C::columns) - first_tile, first(batch, last), end(batch, row)};
}

template <class C>
DEVICE bool is_on_edge(const Queries& queries, i32 key) {
  return key < queries.plain_first || key + C::columns > queries.plain_end;
}
