#include "kernel/product_plans.h"

#include <algorithm>
#include <cmath>

#include "kernel/cores/engine.h"
#include "kernel/generate.h"

namespace fusible::kernel {
namespace {

// With more rows, unpacking a weight again for each tile of them may cost more than storing it.
constexpr double most_rows_never_stored = 128;
constexpr int most_parts = 64;
// Of the depth or the keys.
constexpr double shortest_part = 128;

bool any_core(const Outline& plan, bool (*test)(const Problem&)) {
  return std::ranges::any_of(plan.cores, test, &CoreChoice::problem);
}

bool unpacks(const Problem& problem) { return !problem.operands[1].is_load || !problem.operands[2].is_load; }

bool may_gain_from_storing(const Problem& problem) {
  if (unpacks(problem)) return problem.rows > most_rows_never_stored;
  return !std::ranges::all_of(problem.operands, &OperandProfile::is_strided);
}

// Enough to give each processor one block, or two, of the largest tile that the rows could take.
std::vector<int> part_counts(const Outline& plan, const Machine& machine) {
  std::vector<int> counts;
  if (plan.cores.size() != 1 || plan.cores[0].problem.has_groups) return counts;
  const Problem& problem = plan.cores[0].problem;
  const double length = problem.keys > 0 ? problem.keys : problem.depth / 4;
  const double tiles = tile_count(problem, {.rows = 128, .columns = problem.keys > 0 ? 256 : 64});
  if (problem.rows > 128 && 2 * tiles > machine.speed.processors) return counts;
  for (const int blocks : {1, 2}) {
    const double count =
        std::min({blocks * machine.speed.processors / tiles, length / shortest_part * blocks, 1.0 * most_parts});
    // A power of two divides more lengths evenly.
    const auto even = static_cast<int>(std::bit_floor(static_cast<unsigned>(count)));
    if (even > 1 && std::ranges::count(counts, even) == 0) counts.push_back(even);
  }
  return counts;
}

}  // namespace

std::vector<Products> product_plans(const Graph& region, const Machine& machine,
                                    const std::optional<SizeValues>& sizes) {
  if (std::ranges::none_of(region.nodes(), [&](NodeId id) { return region[id].primitive == Primitive::matmul; }))
    return {};
  std::vector<Outline> plans;
  // Each launch has its own guess of a symbolic size, so plans are compared at the real one.
  const auto add = [&](const Products& products) -> const Outline& {
    return plans.emplace_back(outline(region, machine, {.sizes = sizes, .estimate_at = sizes, .products = products}));
  };
  const Outline usual = add({});
  if (machine.is_cpu()) {
    // Its core lays each operand out anew, which few rows do not repay if that means unpacking it.
    return {{.are_summed = has_few_rows(region) && any_core(usual, unpacks)}};
  }
  if (any_core(usual, may_gain_from_storing)) add({.inlined = Inlined::neither});
  if (usual.program.kernels.size() > usual.cores.size()) add({.inlined = Inlined::both});
  for (const int parts : part_counts(usual, machine)) add({.parts = parts});
  if (has_few_rows(region) && add({.are_summed = true}).program.kernels.size() > 1)
    add({.are_summed = true, .inlined = Inlined::both});

  std::ranges::stable_sort(plans, {}, [](const Outline& plan) { return microseconds_of(plan.program); });
  std::vector<Products> ranked;
  for (const Outline& plan : plans) ranked.push_back(plan.products);
  return ranked;
}

}  // namespace fusible::kernel
