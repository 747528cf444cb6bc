constexpr u32 minus_infinity = 0xff800000;

// The online softmax of the rows that a lane has a share of, a tile of keys at a time.
struct Softmax {
  i32 batch;
  i32 row[held_rows], first[held_rows], end[held_rows];
  f32 peak[held_rows];
  f32 total[held_rows];  // of the lane's own weights
  f32 decay[held_rows];  // of all that came before the last tile
};

// `row` is the first of the wave's. One past the end stands for the last.
template <class F>
DEVICE Softmax start_softmax(const Sizes& sizes, const F& f, i32 batch, i32 row, u32 lane) {
  Softmax rows{batch};
  LANES(held_rows) {
    rows.row[i] = least(row + row_of(lane, i), sizes.m - 1);
    rows.first[i] = f.first(batch, rows.row[i]);
    rows.end[i] = f.end(batch, rows.row[i]);
    rows.peak[i] = bit_cast<f32>(minus_infinity);
  }
  return rows;
}

// A block's queries, and the keys that they see. Between `inner_first` and `inner_end`, all of them see every key.
struct Queries {
  i32 batch, row, first_key, tiles, inner_first, inner_end;
};

// Later rows come first, since under a causal mask they take longest. Parts take the tiles of keys in turn.
template <class C, class F>
DEVICE Queries queries_of(const Sizes& sizes, const F& f) {
  const u32 down = ceil_div(sizes.m, C::tile_m), together = 16;  // heads, whose keys share the cache
  const u32 lowest = sizes.block / (together * down) * together, rest = sizes.block % (together * down);
  const u32 heads = least(together, sizes.batches - lowest);
  const i32 batch = lowest + rest % heads, row = (down - 1 - rest / heads) * C::tile_m;
  const i32 last = least(row + C::tile_m, sizes.m) - 1;
  const i32 first_tile = u32(f.first(batch, row)) / C::tile_k + f.part(batch, row);
  const i32 tiles = (ceil_div(f.end(batch, last), C::tile_k) - first_tile + C::parts - 1) / C::parts;
  return {batch, row, first_tile * C::tile_k, tiles, f.first(batch, last), f.end(batch, row)};
}

template <class C>
DEVICE i32 key_of(const Queries& at, i32 tile) {
  return at.first_key + tile * (C::parts * C::tile_k);
}

enum class MaskState { hidden, partial, plain };

template <class C, class F>
DEVICE MaskState mask_state_of(const Sizes& sizes, const F& f, const Queries& at, i32 key) {
  if constexpr (C::mask_granule == 0) {
    return MaskState::partial;
  } else {
    constexpr int down = (C::tile_m - 1) / C::mask_granule + 1, across = (C::tile_k - 1) / C::mask_granule + 1;
    u32 states = 0;  // a bit for each that occurs
    LANES(down* across) {
      states |= 1 << f.mask_state(at.batch, least(at.row + i / across * C::mask_granule, sizes.m - 1),
                                  least(key + i % across * C::mask_granule, sizes.keys - 1));
    }
    const auto is_all = [&](MaskState state) INLINE { return states == 1u << int(state); };
    if (is_all(MaskState::hidden)) return MaskState::hidden;
    return is_all(MaskState::plain) ? MaskState::plain : MaskState::partial;
  }
}

template <class Logit, int N>
DEVICE void to_logits(f32 (&scores)[N], const Softmax& rows, const Sizes& sizes, i32 key, u32 lane, Logit logit) {
  LANES(N) {
    scores[i] = logit(scores[i], rows.batch, rows.row[slot_of(i)], least(key + column_of(lane, i), sizes.keys - 1));
  }
}

// Turns scores into weights that are relative to the peak so far.
template <class C, class F, int N>
DEVICE void weigh(f32 (&scores)[N], Softmax& rows, const Sizes& sizes, const F& f, const Queries& at, i32 key,
                  bool is_plain, u32 lane) {
  if constexpr (C::mask_granule > 0) {
    if (is_plain) to_logits(scores, rows, sizes, key, lane, f.unmasked_logit);
  }
  if (!is_plain) to_logits(scores, rows, sizes, key, lane, f.logit);
  if (key < at.inner_first || key + C::tile_k > at.inner_end) {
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

// Each row's peak and total go into its padding. `result` is the wave's first row.
template <int Pitch>
DEVICE void store_statistics(f32 (*result)[Pitch], const Softmax& rows, u32 lane) {
  LANES(held_rows) {
    f32 total = rows.total[i];
    UNROLL for (u32 mask = 1; mask < row_lanes; mask *= 2) total += shuffle_xor(total, mask);
    const f32 statistics[2] = {rows.peak[i], total};
    store<8>(statistics, &result[row_of(lane, i)][Pitch - padding], lane % row_lanes == 0);
  }
}
