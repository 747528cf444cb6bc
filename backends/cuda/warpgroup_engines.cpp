#include "backends/cuda/warpgroup_engines.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cuda/wgmma.h"
#include "backends/gpu/mainloop.h"
#include "cuda_text.h"
#include "kernel/ir/types.h"

namespace fusible::cuda {
namespace {

using gpu::MainloopCall;
using kernel::ceil_ratio;
using kernel::Code;
using kernel::CoreCode;
using kernel::element_bytes;
using kernel::Machine;
using kernel::OperandProfile;
using kernel::Problem;
using kernel::round_up;
using kernel::Tile;

constexpr int group_threads = 128;
constexpr int swizzle_bytes = 128;  // TMA moves, and WGMMA reads, lines of this length
constexpr int most_shared_bytes = 227 * 1024;
constexpr int barrier_bytes = 1024;
constexpr int most_stages = 8;
// Of its weights, that a block asks the L2 cache for while the launch before is still running. More would slow that
// one.
constexpr int prefetched_bytes = 32 * 1024;

// The costs were fitted to an H100, and those of few rows to an H200.
constexpr double busy_clock = 0.826;             // the share that busy tensor cores leave
constexpr double cache_bytes_per_cycle = 54;     // to one processor
constexpr double streamed_bytes_per_cycle = 64;  // likewise, where the tensor cores are mostly idle
constexpr double start_microseconds = 2.07;
constexpr double group_microseconds = 1;  // to read where a group's rows are
constexpr double pipelined = 4;           // see `Cost::softness`
constexpr double masked_tile_cost = 2.4;

bool is_arithmetic(const Problem& problem) {
  const auto fits = [&](const OperandProfile& operand) {
    return operand.is_strided && operand.stored == problem.arithmetic;
  };
  return problem.arithmetic != DType::f32 && std::ranges::all_of(problem.operands, fits);
}

bool suits_gemm(const Problem& problem) {
  const auto& [a, b, c] = problem.operands;
  if (b.stored != c.stored || b.along_rows != c.along_rows) return false;
  const auto is_native_fp8 = [](const OperandProfile& operand) {
    return operand.is_strided && !operand.along_rows &&
           (operand.stored == DType::f8e4m3 || operand.stored == DType::f8e5m2);
  };
  // Sums of 8-bit products are good to about 13 bits.
  return is_arithmetic(problem) || (problem.is_coarse && std::ranges::all_of(problem.operands, is_native_fp8));
}

int gemm_shared_bytes(const Problem& problem, const Tile& tile) {
  const int columns = tile.columns * problem.products;
  const int row = (columns + gpu::result_padding) * element_bytes(tile.handed);
  const int result = (tile.rows == 128 ? 128 : 2 * tile.rows) * row;
  const int stages = tile.stages * (tile.rows + columns) * tile.depth * element_bytes(problem.operands[0].stored);
  return round_up(stages + (tile.is_persistent ? result : row) + 256, barrier_bytes);
}

// Gives the tile its stages, and hands the result over in f32 if that leaves enough of them. Where it is bf16 in the
// graph, it may be so here.
bool fill_shared_memory(const Problem& problem, Tile& tile) {
  const DType stored = problem.operands[0].stored;
  // Longer runs of 8-bit products would be summed less accurately.
  const bool is_narrow = tile.rows + tile.columns * problem.products <= 48 && !is_f8(stored);
  const int lines = tile.rows == 128 ? 1 : is_narrow ? 4 : 2;
  tile.depth = lines * swizzle_bytes / element_bytes(stored);
  const auto deal_stages = [&] {
    for (tile.stages = most_stages; gemm_shared_bytes(problem, tile) > most_shared_bytes;) --tile.stages;
  };
  deal_stages();
  if (tile.stages < 5 && tile.rows == 128 && problem.result == DType::bf16 && problem.arithmetic == stored) {
    tile.handed = DType::bf16;
    deal_stages();
  }
  return tile.stages >= (tile.rows == 128 ? 3 : 2);
}

int accumulator_registers(const Problem& problem, const Tile& tile) {
  return tile.columns * problem.products / 2 * (is_f8(problem.operands[0].stored) ? 2 : 1);
}

std::vector<Tile> warpgroup_gemm_tiles(const Problem& problem, const Machine& machine, bool is_frugal) {
  std::vector<Tile> tiles;
  if (!suits_gemm(problem)) return tiles;
  const auto offer = [&](int rows, int columns, int cluster) {
    // A load takes whole groups of 8 lines, and lines that run along the columns have 64 of them.
    const int unit = std::max(problem.products, cluster) * (problem.operands[1].along_rows ? 64 : 8);
    if (columns % unit != 0 || (is_f8(problem.operands[0].stored) && columns > 128)) return;
    // A narrow tile of an unusual width is there to divide the columns evenly. Where it does not, TMA holds up its
    // last block.
    const bool is_unusual = columns < 128 && !std::has_single_bit(static_cast<unsigned>(columns));
    if (is_unusual && problem.common_columns % (columns / problem.products) != 0) return;
    Tile tile{.rows = rows, .columns = columns / problem.products, .cluster = cluster, .is_frugal = is_frugal};
    // Where the accumulators leave registers to spare, the epilogue gets more warps.
    const bool has_spare = accumulator_registers(problem, tile) <= 64 && !is_frugal;
    tile.threads = (has_spare ? 4 : 3) * group_threads;
    tile.is_persistent =
        cluster > 1 || problem.has_groups || !problem.most_rows || tile_count(problem, tile) > machine.speed.processors;
    if (fill_shared_memory(problem, tile)) tiles.push_back(tile);
  };
  // With few rows, one of these widths gives about a tile to each processor. Each weight is then read by one block.
  const int few = problem.operands[0].along_rows ? 64 : kernel::bit_ceil(std::max(problem.rows, 16.0), 64);
  for (int columns = 16; columns <= 128 && problem.rows <= 256; columns += 8) {
    // An instruction reads 64 rows of the first operand, and those past the tile's must still lie in its stage.
    if (few + 2 * columns < 64 && is_f8(problem.operands[0].stored)) continue;
    const int rows = problem.rows > 64 && problem.rows <= 128 ? 128 : few;
    if (rows < 128 || columns >= 64 || columns == 32) offer(rows, columns, 1);
  }
  for (const int columns : {32, 64, 128, 160, 192, 224, 256}) {
    if (problem.rows > 128 || (problem.rows > 64 && columns > 128)) offer(128, columns, 1);
    if (problem.rows > 128 && columns >= 64) offer(128, columns, 2);
  }
  return tiles;
}

kernel::Cost warpgroup_gemm_cost(const Problem& problem, const Tile& tile, const Machine& machine) {
  const kernel::Speed& speed = machine.speed;
  const bool has_few_rows = tile.rows < 128 || problem.rows <= 128;
  const double cycles = (has_few_rows ? 1 : busy_clock) * speed.cycles_per_microsecond;
  const double columns = tile.columns * problem.products;
  const double lines =
      ceil_ratio(problem.depth / problem.parts * element_bytes(problem.operands[0].stored), swizzle_bytes);
  const double load = tile_count(problem, tile) / speed.processors;
  // Processors that are idle in the last round leave their power, and some of their bandwidth, to the others.
  const double rounds = std::lerp(std::ceil(load), load, 0.2);
  const double unevenness = has_few_rows && load > 1 ? std::lerp(1, std::ceil(load) / load, 0.25) : 1;
  // Cycles for one line of depth.
  const double multiplying = (tile.rows == 128 ? 2 : 1) * (2 * columns + (tile.cluster == 2 ? 16 : 20));
  const double fetching = (tile.rows + columns / tile.cluster) * swizzle_bytes /
                          (has_few_rows ? streamed_bytes_per_cycle : cache_bytes_per_cycle);
  // A block looks at each group's rows in turn, and finds its share of the work uneven.
  const double skipping = problem.has_groups ? problem.batches * ceil_ratio(problem.columns, tile.columns) /
                                                   speed.processors * group_microseconds
                                             : 0;
  // Narrow tiles take longer to fill their ring.
  const double start = start_microseconds + (columns <= 32 && has_few_rows ? 0.4 : 0);
  return {.memory = unevenness * problem.streamed_bytes() / speed.bytes_per_microsecond,
          .arithmetic = rounds * lines * std::max(multiplying, fetching) / cycles,
          .tail = start + 0.07 * tile.rows * columns / cycles + problem.partial_microseconds(speed) + skipping,
          .softness = pipelined};
}

std::vector<Tile> warpgroup_attention_tiles(const Problem& problem, const Machine& /*machine*/, bool is_frugal) {
  const auto& [queries, keys, values] = problem.operands;
  if (!is_arithmetic(problem) || queries.along_rows || keys.along_rows || !values.along_rows) return {};
  const Tile narrow{.rows = 128,
                    .columns = round_up(problem.columns, 64),
                    .depth = 64,
                    .threads = 3 * group_threads,
                    .stages = 2,
                    .is_frugal = is_frugal};
  if (is_frugal || std::max(problem.depth, problem.columns) > 128 || problem.keys <= 64) return {narrow};
  Tile wide = narrow;
  wide.depth = 128;
  return {wide, narrow};
}

// A block takes all the keys of its queries, however few those are. Each further block of a processor starts cold.
kernel::Cost warpgroup_attention_cost(const Problem& problem, const Tile& tile, const Machine& machine) {
  const kernel::Speed& speed = machine.speed;
  const bool reads_every_mask = problem.has_bias || problem.mask == kernel::MaskUse::by_logit;
  // A mask that hides whole tiles is read only at its edge, which is about one tile of each block.
  const double tiles_seen = std::max(problem.visible_share() * problem.keys / tile.depth, 1.0);
  const double masked_share = reads_every_mask ? 1 : problem.mask == kernel::MaskUse::none ? 0 : 1 / tiles_seen;
  const double masking = std::lerp(1, masked_tile_cost, masked_share);
  // For a query and a key. With small heads the softmax takes longer than the products.
  const double score = std::max(0.14, (problem.depth + problem.columns) / 1640) * masking *
                       (tile.depth == 128 ? 1 : 1.1) / (busy_clock * speed.cycles_per_microsecond);
  // With few queries each key comes from memory, whose latency two stages do not hide.
  const double waiting = problem.rows <= 16 ? 1.4 : 1;
  const double longest =
      tile.rows * ceil_ratio(problem.keys, problem.parts * tile.depth) * tile.depth * score * waiting;
  const double rounds = tile_count(problem, tile) / speed.processors;
  const double working = longest * std::max(1.0, rounds * problem.visible_share());
  return {.memory = std::max(working, problem.streamed_bytes() / speed.bytes_per_microsecond),
          .tail = start_microseconds + 2.5 * std::max(0.0, rounds - 1)};
}

// Its tensor map, and the function that says where a batch starts in that.
void add_operand(MainloopCall& call, CoreCode& code, std::size_t which, int box) {
  const kernel::Expressions& exprs = code.exprs();
  const kernel::Operand& operand = code.use().operands[which];
  const kernel::Expr& load = exprs[operand.value];
  const kernel::Lines lines = lines_of(exprs, operand).value();
  const int bytes = element_bytes(load.dtype);
  const TensorType& type = code.buffer(load.number).type;
  Size last = 0;
  for (int axis = 0; axis < type.rank(); ++axis) last = last + (type.dim(axis) - 1) * type.stride(axis);
  const Size farthest = exprs.most(exprs[operand.offset].index).value_or(last);
  call.add_map({.parameter = code.emitter().parameter({load.number, kernel::stored_type(load.dtype)}),
                .element_bytes = bytes,
                .box = box,
                .inner = code.extent(lines.inner),
                .outer = code.extent(lines.outer),
                .stride = lines.stride * bytes,
                .origins = floor_div(farthest * bytes, 16) + 1});
  call.add_function(
      std::string("origin_") + "abc" [which], { DType::i32 }, {},
      [&](MainloopCall::Parameters at) {
        return (code.integer(operand.offset, at[0], {}, DType::u64) / (16.0 / bytes)).to(DType::i32);
      });
}

// Before the wait, a block may not even read where its weights are.
bool has_fixed_weights(const CoreCode& code) {
  std::vector<kernel::ExprId> offsets;
  for (const kernel::Operand& operand : code.use().operands) offsets.push_back(operand.offset);
  const auto is_load = [&](kernel::ExprId id) { return code.exprs()[id].kind == kernel::Expr::Kind::load; };
  return !code.problem().has_groups && std::ranges::none_of(code.exprs().needed(offsets), is_load);
}

void lower_warpgroup_gemm(CoreCode& code, const Tile& tile, Code block) {
  const Problem& problem = code.problem();
  const auto& [a, b, c] = problem.operands;
  const int columns = tile.columns * problem.products;
  kernel::Kernel& launch = code.emitter().launch();
  launch.dynamic_shared_bytes = gemm_shared_bytes(problem, tile);
  launch.definitions.insert(wgmma_definition(columns, a.stored, b.stored));

  MainloopCall call(code, tile, block, a.stored, b.stored);
  call.set("shared_bytes", launch.dynamic_shared_bytes);
  call.set("is_persistent", tile.is_persistent);
  const bool prefetches = problem.rows <= 128 && has_fixed_weights(code);
  call.set("prefetched_steps",
           prefetches ? std::max(prefetched_bytes / (columns * tile.depth * element_bytes(b.stored)), 1) : 0);
  // TMA is slow to fill what lies out of bounds, so it loads no more rows than there can be.
  const auto loaded_rows = static_cast<int>(
      a.along_rows ? tile.rows : std::clamp<std::int64_t>(problem.most_rows.value_or(tile.rows), 1, tile.rows));
  call.set("loaded_m", loaded_rows);
  add_operand(call, code, 0, a.along_rows ? 64 : loaded_rows);
  for (int which = 1; which <= problem.products; ++which)
    add_operand(call, code, which, b.along_rows ? 64 : columns / std::max(problem.products, tile.cluster));
  // A thread takes as many vectors at a time as it has registers for, so that their reads are in flight together.
  const bool splits_depth = tile.rows < 128;
  call.add_epilogue(tile.columns, 32, tile.is_frugal || splits_depth ? 1 : 4 / problem.products, splits_depth);
  std::move(call).emit("warpgroup_gemm");
}

void lower_warpgroup_attention(CoreCode& code, const Tile& tile, Code block) {
  const DType dtype = code.problem().arithmetic;
  const int head = round_up(code.most_head(), 64);
  const int operands = 2 * (tile.rows * head + tile.stages * tile.depth * (head + tile.columns));
  kernel::Kernel& launch = code.emitter().launch();
  launch.dynamic_shared_bytes =
      barrier_bytes + std::max(operands, 4 * tile.rows * (tile.columns + gpu::result_padding));
  for (const int columns : {tile.depth, tile.columns})
    launch.definitions.insert(wgmma_definition(columns, dtype, dtype));

  MainloopCall call(code, tile, block, dtype, dtype);
  call.set("shared_bytes", launch.dynamic_shared_bytes);
  for (std::size_t which = 0; which < 3; ++which) add_operand(call, code, which, which == 0 ? tile.rows : tile.depth);
  call.add_softmax(round_up(code.most_head(), 16), tile.columns);
  call.add_epilogue(tile.columns, group_threads, tile.is_frugal ? 1 : 4);
  std::move(call).emit("warpgroup_attention");
}

const kernel::Engine warpgroup_gemm{"warpgroups",        true, true, warpgroup_gemm_tiles, warpgroup_gemm_cost,
                                    lower_warpgroup_gemm};
const kernel::Engine warpgroup_attention{
    "warpgroups", true, true, warpgroup_attention_tiles, warpgroup_attention_cost, lower_warpgroup_attention};

}  // namespace

void add_warpgroup_engines(Machine& machine) {
  machine.gemm_engines.push_back(&warpgroup_gemm);
  machine.attention_engines.push_back(&warpgroup_attention);
  machine.dynamic_shared_bytes = most_shared_bytes;
}

std::vector<gpu::Definition> warpgroup_definitions() {
  return {{"swizzle_bytes", std::string(text::warpgroups)},
          {"warpgroup_gemm", std::string(text::warpgroup_gemm)},
          {"warpgroup_attention", std::string(text::warpgroup_attention)}};
}

}  // namespace fusible::cuda
