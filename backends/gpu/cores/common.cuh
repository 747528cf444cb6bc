// A main loop takes its settings as a structure `C`, and as `f` the generated functions for all that is particular to
// the region:
//
//   first(batch, row), end(batch, row)            the rows that a batch has, or the keys that a query sees
//   part(batch, row)                              which of the `C::parts` of K, or of the keys, a batch has
//   fetch_a(batch, row, k, to)                    16 bytes of an operand to shared memory; 0 past the end of K
//   origin_a(batch)                               where a batch's operand starts in its tensor map
//   logit(score, batch, row, key)                 attention's scale, cap and masks
//   mask_state(batch, row, key)                   of a square of `C::mask_granule` logits, unless that is 0
//   unmasked_logit(score, batch, row, key)        for a square that is plain
//   epilogue(batch, row, column, thread, result)  of `C::epilogue_m` rows and `C::epilogue_n` columns
struct Sizes {
  u32 block;
  i64 batches, m, n, k, keys;
};

constexpr int padding = 8;  // of each row of a result in shared memory

DEVICE i32 least(i32 a, i32 b) { return a < b ? a : b; }
DEVICE i32 ceil_div(i32 count, i32 unit) { return u32(count + unit - 1) / u32(unit); }

struct Place {
  i32 batch, row, column;
};

// Tiles run down a band of rows before they move right, so that those in flight share operands in the cache.
template <int M, int N>
DEVICE Place place_of(u32 tile, const Sizes& sizes) {
  const u32 down = ceil_div(sizes.m, M), across = ceil_div(sizes.n, N);
  const u32 within = tile % (down * across), band = 8;
  const u32 top = within / (band * across) * band, rest = within % (band * across);
  const u32 height = least(band, down - top);
  return {i32(tile / (down * across)), i32(top + rest % height) * M, i32(rest / height) * N};
}

// Whether a batch has any of so many rows. A group may have none at all.
template <class F>
DEVICE bool has_rows(const F& f, Place at, i32 count) {
  const i32 first = f.first(at.batch, 0);
  return (first > at.row ? first : at.row) < least(f.end(at.batch, 0), at.row + count);
}

// The steps along K that a batch has.
struct Steps {
  i32 first, end;
};

template <class C, class F>
DEVICE Steps steps_of(const Sizes& sizes, const F& f, i32 batch) {
  const i32 all = ceil_div(sizes.k, C::tile_k), each = ceil_div(all, C::parts);
  const i32 first = least(f.part(batch, 0) * each, all);
  return C::parts == 1 ? Steps{0, all} : Steps{first, least(first + each, all)};
}
