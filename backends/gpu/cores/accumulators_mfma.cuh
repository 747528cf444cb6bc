// Of each 16 x 16 accumulator, a lane holds four neighbours in one column.
constexpr int wave_size = 64, held_accumulators = 4, held_rows = 4, row_lanes = 16, fragment_depth = 4;
DEVICE int slot_of(int i) { return i % 4; }
DEVICE int row_of(u32 lane, int slot) { return lane / 16 * 4 + slot; }
DEVICE int column_of(u32 lane, int i) { return i / 4 * 16 + lane % 16; }
