#include "backends/gpu/wave_engines.h"

#include <algorithm>

#include "backends/gpu/mainloop.h"
#include "kernel/ir/types.h"
#include "kernel/math/conversions.h"

namespace fusible::gpu {
namespace {

using kernel::Code;
using kernel::CoreCode;
using kernel::Machine;
using kernel::Problem;
using kernel::Tile;

constexpr int waves = 4;

// These are rough. Each stage is awaited in full, and only the few blocks beside it fill the gap.
constexpr double stage_cycles = 900;
constexpr double resident_blocks = 3;
constexpr double share_of_matrix_unit = 0.5;

int stage_depth(const Problem& problem) { return 64 / kernel::element_bytes(problem.arithmetic); }

kernel::Cost cost_of_stages(const Problem& problem, const Tile& tile, const Machine& machine, double stages,
                            int columns) {
  const kernel::Speed& speed = machine.speed;
  const double busiest = kernel::ceil_ratio(tile_count(problem, tile), speed.processors);
  const double rate = problem.arithmetic == DType::f32 ? 32 : share_of_matrix_unit * machine.multiply_adds_per_cycle;
  const double fetching =
      (tile.rows * (1 + problem.operands[0].instructions) + columns * (1 + problem.operands[1].instructions)) / 128;
  const double stage = stage_depth(problem) * (tile.rows * columns / rate + fetching);
  return {.memory = problem.streamed_bytes() / speed.bytes_per_microsecond,
          .arithmetic = busiest * stages * stage / speed.cycles_per_microsecond,
          .latency = kernel::ceil_ratio(busiest, resident_blocks) * (stages + 2) * stage_cycles /
                     speed.cycles_per_microsecond};
}

std::vector<Tile> wave_gemm_tiles(const Problem& problem, const Machine& machine, bool /*is_frugal*/) {
  std::vector<Tile> tiles;
  for (const auto& [rows, columns] : {std::pair(128, 128), {64, 128}, {64, 64}, {64, 32}}) {
    // Accumulators of f32 products need registers for their operands too.
    if (problem.arithmetic == DType::f32 && rows > 64) continue;
    tiles.push_back({.rows = rows,
                     .columns = columns / problem.products,
                     .depth = stage_depth(problem),
                     .threads = waves * machine.wave_size,
                     .stages = 2});
  }
  return tiles;
}

std::vector<Tile> wave_attention_tiles(const Problem& problem, const Machine& machine, bool /*is_frugal*/) {
  const bool is_wide = problem.columns > 128;
  return {{.rows = 64,
           .columns = kernel::round_up(problem.columns, is_wide ? 32 : 16),
           .depth = is_wide ? 32 : 64,
           .threads = waves * machine.wave_size,
           .stages = 2}};
}

MainloopCall call_with_fetches(CoreCode& code, const Tile& tile, Code block) {
  const Problem& problem = code.problem();
  const DType dtype = problem.arithmetic;
  MainloopCall call(code, tile, block, dtype, dtype);
  call.set("stage_k", stage_depth(problem));
  for (std::size_t which = 0; which < code.use().operands.size(); ++which) {
    const std::size_t array = code.emitter().shared_array(dtype, 0);
    const int lanes = 16 / kernel::element_bytes(dtype);
    const auto patch =
        problem.operands.at(which).along_rows ? kernel::Patch{.rows = lanes} : kernel::Patch{.depth = lanes};
    const auto fetch = [&](MainloopCall::Parameters at) {
      code.emitter().write(code.elements(which, patch, dtype, at[0], at[1], at[2]).all(),
                           {.is_shared = true, .array = array, .offset = code.size(0).var, .alignment = 16});
      return Code{};
    };
    call.add_function(std::string("fetch_") + "abc" [which], { DType::i32, DType::i32, DType::i32 }, array, fetch);
  }
  return call;
}

void lower_wave_gemm(CoreCode& code, const Tile& tile, Code block) {
  MainloopCall call = call_with_fetches(code, tile, block);
  call.add_epilogue(tile.columns, tile.threads, 2 / code.problem().products);
  std::move(call).emit("wave_gemm");
}

void lower_wave_attention(CoreCode& code, const Tile& tile, Code block) {
  MainloopCall call = call_with_fetches(code, tile, block);
  call.add_softmax(kernel::round_up(code.most_head(), stage_depth(code.problem())), tile.columns);
  call.add_function("rounded", {DType::f32}, {},
                    [&](MainloopCall::Parameters x) { return narrow(x[0], code.problem().arithmetic); });
  // A wide head is taken in halves, to stay within the shared memory that any GPU has.
  call.add_epilogue(tile.columns > 128 ? tile.columns / 2 : tile.columns, tile.threads, tile.columns > 128 ? 1 : 2);
  std::move(call).emit("wave_attention");
}

const kernel::Engine wave_gemm{
    .name = "waves",
    .tiles = wave_gemm_tiles,
    .cost =
        [](const Problem& problem, const Tile& tile, const Machine& machine) {
          const double stages = kernel::ceil_ratio(problem.depth, problem.parts * tile.depth);
          return cost_of_stages(problem, tile, machine, stages, tile.columns * problem.products);
        },
    .lower = lower_wave_gemm};

const kernel::Engine wave_attention{
    .name = "waves",
    .tiles = wave_attention_tiles,
    .cost =
        [](const Problem& problem, const Tile& tile, const Machine& machine) {
          const double turns = kernel::ceil_ratio(problem.keys * problem.visible_share(), problem.parts * tile.depth);
          return cost_of_stages(problem, tile, machine,
                                turns * (2 + (problem.depth + tile.columns) / stage_depth(problem)), tile.depth);
        },
    .lower = lower_wave_attention};

}  // namespace

void add_portable_engines(Machine& machine) {
  machine.gemm_engines.insert(machine.gemm_engines.end(), {&kernel::streaming_gemm, &wave_gemm});
  machine.attention_engines.insert(machine.attention_engines.end(), {&kernel::streaming_attention, &wave_attention});
}

}  // namespace fusible::gpu
