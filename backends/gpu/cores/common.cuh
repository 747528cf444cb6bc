// A core takes its settings as a structure `C`, and generated functions for all that is particular to the region:
//
//   first(batch, row), end(batch, row)          the rows that a batch has, or the keys that a query sees
//   fetch(batch, row, depth, to)                16 bytes of an operand, zero outside it, to shared memory
//   origin(batch)                               where a batch's operand starts in its tensor map
//   logit(score, batch, row, key)               attention's scale, cap and masks
//   finish(batch, row, column, thread, result)  the epilogue of `C::slice` rows and `C::width` columns
struct Sizes { i64 batches, rows, columns, depth, keys; };
enum class EmptyRows { nan, zero_if_masked, zero_if_nan };

constexpr int padding = 8;  // of each row of a result in shared memory

DEVICE i32 least(i32 a, i32 b) { return a < b ? a : b; }
DEVICE i32 ceil_div(i32 count, i32 unit) { return u32(count + unit - 1) / u32(unit); }

struct Place { i32 batch, row, column; };

// Tiles run down a band of rows before they move right, so that those in flight share operands in the cache.
template <int Rows, int Columns>
DEVICE Place place_of(u32 tile, const Sizes& sizes) {
  const u32 down = ceil_div(sizes.rows, Rows), across = ceil_div(sizes.columns, Columns);
  const u32 within = tile % (down * across), band = 8;
  const u32 top = within / (band * across) * band, rest = within % (band * across);
  const u32 height = least(band, down - top);
  return {i32(tile / (down * across)), i32(top + rest % height) * Rows, i32(rest / height) * Columns};
}
