// Of each 16 x 16 accumulator, a lane holds every other row of one column.
constexpr int wave_size = 32, held_accumulators = 8, held_rows = 8, row_lanes = 16, fragment_depth = 16;
DEVICE int slot_of(int i) { return i % 8; }
DEVICE int row_of(u32 lane, int slot) { return slot * 2 + lane / 16; }
DEVICE int column_of(u32 lane, int i) { return i / 8 * 16 + lane % 16; }
