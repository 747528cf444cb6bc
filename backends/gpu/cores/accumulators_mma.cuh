// Of each 16 x 16 accumulator, a lane holds two neighbours in each half of two rows.
constexpr int wave_size = 32, held_accumulators = 8, held_rows = 2, row_lanes = 4;
DEVICE int slot_of(int i) { return i / 2 % 2; }
DEVICE int row_of(u32 lane, int slot) { return lane / 4 + slot * 8; }
DEVICE int column_of(u32 lane, int i) { return i / 4 * 8 + lane % 4 * 2 + i % 2; }
