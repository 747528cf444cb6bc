#include "kernel/cores/cores.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "kernel/ir/passes.h"
#include "kernel/ir/types.h"
#include "kernel/plan/decompose.h"

namespace fusible::kernel {
namespace {

// Cores count rows, columns and depth in 32 bits.
constexpr std::int64_t extent_limit = std::int64_t{1} << 30;
// With more rows each product fills the chip alone, and its blocks should be persistent.
constexpr double most_rows_together = 128;
// Their tensor maps must fit among a launch's 4 KiB of parameters.
constexpr std::size_t most_nests_together = 8;
constexpr std::int64_t most_ranged_rows = 1024;
constexpr std::int64_t most_ranged_batches = 512;

bool assume_aligned(const LoopNest& nest, Assumptions& assumptions) {
  return std::ranges::all_of(nest.core.value().operands, [&](const Operand& operand) {
    const Expr& load = nest.exprs[operand.value];
    const auto is_aligned = [&](const Size& size) { return assumptions.divides(16 / element_bytes(load.dtype), size); };
    return assumptions.aligned(load.number, 16) &&
           std::ranges::all_of(lines_of(nest.exprs, operand).value().distances, is_aligned);
  });
}

// A symbolic size counts as the top of its range.
double magnitude_in(const SizeRange& range, const Size& size) {
  return range.most ? static_cast<double>(*range.most) : std::max(typical(size), 2.0 * range.least.value_or(0));
}

// Few rows leave the chip to be filled by the columns, or by the batch and the keys, so then those matter too.
Problem ranged_problem(LoopNest& nest, Assumptions& assumptions) {
  const CoreUse& use = nest.core.value();
  std::vector<Axis>& axes = nest.exprs.axes;
  const auto bound = [&](std::size_t axis, std::int64_t first, std::int64_t last, std::int64_t ratio) {
    if (!axes[axis].extent.is_constant()) axes[axis].range = assumptions.range(axes[axis].extent, first, last, ratio);
  };
  bound(use.rows, most_summed_rows, most_ranged_rows, 2);
  const std::int64_t most_rows = axes[use.rows].most().value_or(INT64_MAX);
  const bool has_few_queries = use.softmax && most_rows <= most_summed_rows;
  if (has_few_queries) bound(use.softmax->keys, 512, 8192, 4);
  if (!use.softmax && most_rows <= most_rows_together)
    bound(use.columns, fewest_ranged_columns, most_ranged_columns, 2);
  for (const Operand& operand : use.operands) {
    assumptions.require_below(axes[operand.rows].extent, extent_limit);
    for (const std::size_t axis : operand.depth) assumptions.require_below(axes[axis].extent, extent_limit);
  }
  Problem problem = problem_of(nest, [&](const Size& size) {
    const auto axis =
        std::ranges::find_if(axes, [&](const Axis& own) { return own.extent == size && own.range.least; });
    return axis == axes.end() ? typical(size) : magnitude_in(axis->range, size);
  });
  Size batches = 1;
  for (const std::size_t axis : use.batch) batches = batches * axes[axis].extent;
  if (has_few_queries && !batches.is_constant()) {
    // One range for all its axes, or their errors would multiply.
    const double count = magnitude_in(assumptions.range(batches, 8, most_ranged_batches), batches);
    problem.matrices = std::max(problem.matrices * count / problem.batches, 1.0);
    problem.batches = count;
  }
  return problem;
}

std::span<const Engine* const> engines_for(const LoopNest& nest, const Machine& machine) {
  return nest.core.value().softmax ? machine.attention_engines : machine.gemm_engines;
}

bool goes_along(Problem first, const Problem& other) {
  first.columns = other.columns;
  return first == other && first.keys == 0 && !first.has_groups && first.rows <= most_rows_together;
}

}  // namespace

double tile_count(const Problem& problem, const Tile& tile) {
  const double down = ceil_ratio(problem.rows, tile.rows * tile.cluster);
  const double in_rows = problem.has_groups ? down + problem.matrices - 1 : problem.batches * down;
  return in_rows * tile.cluster * ceil_ratio(problem.columns, tile.columns);
}

Problem CoreLaunch::whole() const {
  Problem all = problems[0];
  for (const Problem& other : std::span(problems).subspan(1)) all.columns += other.columns;
  for (const Problem& own : problems) all.common_columns = std::gcd(all.common_columns, std::llround(own.columns));
  return all;
}

CoreLaunch CoreLaunch::at_sizes(const SizeValues& sizes) const {
  CoreLaunch launch = *this;
  const auto value = [&](const Size& size) { return static_cast<double>(size.evaluate(sizes)); };
  for (std::size_t i = 0; i < nests.size(); ++i) launch.problems[i] = problem_of(*nests[i], value);
  return launch;
}

std::vector<CoreLaunch> core_launches(std::span<LoopNest> nests, const Machine& machine, Assumptions& assumptions) {
  std::vector<CoreLaunch> launches;
  for (LoopNest& nest : nests) {
    if (!nest.core) continue;
    Problem problem = ranged_problem(nest, assumptions);
    const auto takes_maps = [&](const Engine* engine) {
      return engine->needs_tensor_maps && !engine->tiles(problem, machine, false).empty();
    };
    if (std::ranges::any_of(engines_for(nest, machine), takes_maps) && !assume_aligned(nest, assumptions)) {
      for (OperandProfile& operand : problem.operands) operand.is_strided = false;
    }
    auto launch = std::ranges::find_if(launches, [&](const CoreLaunch& own) {
      return own.nests.size() < most_nests_together && goes_along(own.problems[0], problem);
    });
    if (launch == launches.end()) launch = launches.insert(launch, {.engines = engines_for(nest, machine)});
    launch->nests.push_back(&nest);
    launch->problems.push_back(problem);
  }
  return launches;
}

std::vector<Schedule> rank_tiles(const CoreLaunch& launch, const Machine& machine, bool is_frugal) {
  const Problem problem = launch.whole();
  const Machine fastest = with_fastest_memory(machine);
  std::multimap<double, Tile> by_time;
  for (const Engine* engine : launch.engines) {
    for (Tile tile : engine->tiles(problem, machine, is_frugal)) {
      tile.engine = engine;
      tile.name = engine->name;
      by_time.emplace(engine->cost(problem, tile, fastest).microseconds(), tile);
    }
  }
  std::vector<Schedule> ranked;
  for (const auto& [time, tile] : by_time) ranked.push_back({.tile = tile});
  return ranked;
}

Kernel lower_cores(const CoreLaunch& launch, const Tile& tile, const Machine& machine, const Program& program,
                   Assumptions& assumptions) {
  const bool is_shared = launch.nests.size() > 1;
  Emitter emitter(machine);
  emitter.launch().threads = tile.threads;
  emitter.launch().cluster = tile.cluster;
  Size blocks = 0;
  for (std::size_t i = 0; i < launch.nests.size(); ++i) {
    CoreCode code(*launch.nests[i], launch.problems[i], program, assumptions, emitter);
    Tile own = tile;
    own.is_persistent &= !is_shared;
    emitter.launch().is_persistent = own.is_persistent;
    const Code block = emitter.block() - emitter.size(blocks).to(DType::u32);
    const auto emit = [&] { tile.engine->lower(code, own, block); };
    is_shared ? emitter.branch(block < emitter.size(code.blocks(tile)).to(DType::u32), emit) : emit();
    blocks = blocks + code.blocks(tile);
  }
  Kernel kernel = std::move(emitter).finish();
  kernel.blocks = blocks;
  if (machine.matrix_unit == MatrixUnit::mma) copy_asynchronously(kernel);
  if (!machine.is_cpu()) issue_reads_first(kernel);
  if (!machine.is_cpu() && !kernel.has_mainloop) await_inputs(kernel, is_shared);
  pipeline_reads(kernel);
  remove_unused(kernel);
  return kernel;
}

}  // namespace fusible::kernel
