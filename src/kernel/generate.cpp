#include "kernel/generate.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "kernel/cores/cores.h"
#include "kernel/ir/passes.h"
#include "kernel/ir/round_up.h"
#include "kernel/ir/types.h"
#include "kernel/lower/lower.h"
#include "kernel/plan/decompose.h"
#include "kernel/plan/plan.h"
#include "kernel/product_plans.h"
#include "kernel/schedule/candidates.h"
#include "kernel/schedule/coalescing.h"
#include "kernel/schedule/cost.h"

namespace fusible::kernel {
namespace {

constexpr int most_dimensions = 16;
// What a thread needs besides its values. It is little, because the runtime falls back on loops if the compiler spills.
constexpr int spare_registers = 4;
constexpr int most_registers = 128;

std::optional<std::string> why_unfit(const TensorType& type) {
  if (!type.is_known()) return "a kernel needs the type and rank of every value";
  if (bit_width(type.dtype) < 8 && !type.strides.empty()) {
    return fmt::format("a kernel cannot read {} with strides", to_string(type.dtype));
  }
  if (type.rank() > most_dimensions) return fmt::format("a kernel takes at most {} dimensions", most_dimensions);
  return std::nullopt;
}

// An epilogue walks a tile of rows and columns. A tensor that is contiguous along the batch instead, as a bias whose
// heads lie side by side, takes a request for each element.
double scattered_microseconds(const LoopNest& nest, std::span<const Buffer> buffers, const Speed& speed) {
  constexpr double cycles_per_element = 1.6;  // of a processor, on an H200
  const CoreUse& use = nest.core.value();
  const AxisSet tile = only(use.rows) | only(use.columns);
  double elements = 0;
  for (const Access& access : accesses_of(nest, buffers)) {
    if ((access.axes & tile) != tile || access.contiguous.empty() || contains(tile, access.contiguous[0])) continue;
    const double apart = typical_count(nest.exprs, only(access.contiguous[0])) * access.bytes / sector_bytes;
    if (apart >= 0.5) elements += typical_count(nest.exprs, nest.parallel_axes()) * std::min(apart, 1.0);
  }
  return elements * cycles_per_element / speed.processors / speed.cycles_per_microsecond;
}

class Generator {
 public:
  Generator(const Graph& region, const Machine& machine, const GenerateOptions& options, bool lowers,
            SizeValues exact = {})
      : region_(&region),
        machine_(&machine),
        options_(&options),
        lowers_(lowers),
        exact_(std::move(exact)),
        narrowed_(region),
        assumptions_(program_, narrowed_.facts, options.sizes, !options.is_misaligned) {
    for (const auto& [symbol, value] : exact_) {
      narrowed_.facts.bound(symbol, {value, value});
      program_.assumed_zero.push_back(Size::symbol(symbol) - value);
    }
    if (!exact_.empty()) narrowed_.simplify_sizes();
    if (options.assumes_nothing) assumptions_.stop_assuming();
  }

  Outline run() && {
    if (!options_->products && !sums_plainly()) specialise_for_few_rows();
    if (exact() != exact_) return Generator(*region_, *machine_, *options_, lowers_, exact()).run();
    Products products = choose_products();
    std::optional<Plan> planned = make_plan(products);
    if (!planned) {
      products.has_online_softmax = false;
      planned = make_plan(products);
    }
    Plan& plan = planned.value();
    // A CPU loses little to misaligned accesses and masks.
    if (machine_->is_cpu()) assumptions_.stop_assuming();
    program_.buffers = std::move(plan.buffers);
    for (Buffer& buffer : program_.buffers) buffer.alignment = element_bytes(buffer.type.dtype);
    std::vector<std::vector<Scheduled>> launches;
    for (PlannedLaunch& launch : plan.launches) {
      std::vector<Scheduled>& nests = launches.emplace_back();
      for (LoopNest& nest : launch.nests) {
        if (!nest.core) nests.push_back({profile_of(nest, program_.buffers, *machine_, assumptions_)});
      }
    }
    if (exact() != exact_) return Generator(*region_, *machine_, *options_, lowers_, exact()).run();

    for (auto nests = launches.begin(); PlannedLaunch& launch : plan.launches) {
      for (const CoreLaunch& cores : core_launches(launch.nests, *machine_, assumptions_))
        program_.kernels.push_back(make_kernel(cores));
      if (!nests->empty()) program_.kernels.emplace_back(make_kernel(*nests)).is_copy = launch.is_copy;
      ++nests;
    }
    for (Kernel& kernel : program_.kernels) {
      for (const Parameter& parameter : kernel.parameters) {
        const auto note = plan.materialised.find(parameter.buffer);
        if (parameter.is_written && note != plan.materialised.end()) kernel.materialised.push_back(note->second);
      }
    }
    state_buffer_types();
    program_.wants_sizes = assumptions_.wanted_sizes();
    return {products, std::move(program_), std::move(cores_)};
  }

 private:
  struct Scheduled {
    Profile profile;
    std::vector<Schedule> candidates;
    Schedule schedule;
  };

  [[nodiscard]] bool is_plain() const { return options_->strategy == Strategy::plain; }

  [[nodiscard]] SizeValues exact() const {
    SizeValues all = exact_;
    all.insert(assumptions_.preferred_exact().begin(), assumptions_.preferred_exact().end());
    return all;
  }

  [[nodiscard]] bool sums_plainly() const { return is_plain() || options_->numerics == Numerics::exact; }

  void specialise_for_few_rows() {
    for (const NodeId id : narrowed_.nodes()) {
      const Node& node = narrowed_[id];
      if (node.primitive != Primitive::matmul) continue;
      const Size rows = rows_of(narrowed_, node);
      const bool is_large = typical(narrowed_.type(node.inputs[1]).count()) > most_small_matrix;
      if (!is_large || assumptions_.exceeds(rows, most_summed_rows)) continue;
      assumptions_.prefer_exact(rows);
      // Plans can be compared only if all of them count the same columns.
      const TensorType weight = narrowed_.type(node.inputs[1]);
      if (machine_->is_cpu() || weight.rank() != 2) continue;
      for (const std::string& symbol : weight.dim(-1).symbols())
        narrowed_.facts.bound(symbol,
                              assumptions_.range(Size::symbol(symbol), fewest_ranged_columns, most_ranged_columns));
    }
  }

  [[nodiscard]] Products choose_products() const {
    if (sums_plainly()) return {.are_summed = true, .inlined = Inlined::both};
    if (options_->products) return *options_->products;
    const std::vector<Products> plans = product_plans(narrowed_, *machine_, options_->sizes);
    return plans.empty() ? Products{} : plans[0];
  }

  std::optional<Plan> make_plan(const Products& products) {
    graph_ = {decompose(narrowed_, *machine_, options_->numerics, products)};
    if (!is_plain()) graph_ = split_reductions(std::move(graph_.graph), *machine_, options_->numerics, assumptions_);
    return plan_launches(graph_, options_->numerics, is_plain());
  }

  // To the caller, 4-bit inputs and outputs are not bytes, and 4-bit scratch is.
  void state_buffer_types() {
    auto buffer = program_.buffers.begin();
    for (const GraphInput& input : region_->inputs()) buffer++->type = region_->type(input.value);
    for (const GraphOutput& output : region_->outputs()) {
      buffer++->type = {region_->type(output.value).dtype, region_->type(output.value).shape};
    }
    for (; buffer != program_.buffers.end(); ++buffer) buffer->type.dtype = stored_type(buffer->type.dtype);
  }

  // Returns the estimated microseconds.
  double choose(Scheduled& nest, Budget budget) const {
    nest.candidates = is_plain() ? std::vector{plain_schedule(nest.profile, *machine_)}
                                 : candidates(nest.profile, *machine_, budget, options_->strategy == Strategy::looped);
    const double microseconds = rank_by_cost(nest.candidates, nest.profile, *machine_, budget, cache_);
    nest.schedule = nest.candidates[0];
    return microseconds;
  }

  // Nests that share a launch share the size of its blocks. Each nest's favourite is tried, if the others' trees fit
  // it.
  Budget choose_together(std::span<Scheduled> nests) const {
    Budget budget{.shared_bytes = machine_->shared_bytes / static_cast<int>(nests.size())};
    std::set<int> sizes;
    int least = 1;
    for (Scheduled& nest : nests) {
      choose(nest, budget);
      sizes.insert(block_threads({&nest, 1}));
      least = std::max(least, std::ranges::min(nest.candidates, {}, &Schedule::threads).threads);
    }
    if (nests.size() == 1) return budget;
    const auto microseconds = [&](int threads) {
      budget.block_threads = threads;
      double total = 0;
      for (Scheduled& nest : nests) total += choose(nest, budget);
      return total;
    };
    sizes.erase(sizes.begin(), sizes.lower_bound(least));
    microseconds(std::ranges::min(sizes, {}, microseconds));
    return budget;
  }

  [[nodiscard]] int block_threads(std::span<const Scheduled> nests) const {
    int threads = 1;
    for (const Scheduled& nest : nests) threads = std::max(threads, nest.schedule.threads);
    return round_up(threads, machine_->wave_size * cluster_size(threads, *machine_));
  }

  Kernel make_kernel(std::span<Scheduled> nests) {
    const Budget budget = choose_together(nests);
    for (Scheduled& nest : nests) {
      if (options_->pick) nest.schedule = options_->pick(nest_count_++, nest.profile, nest.candidates, budget);
      if (const std::string_view reason = why_illegal(nest.profile, nest.schedule, *machine_, budget);
          !reason.empty()) {
        throw Error(fmt::format("the schedule {} is not legal: {}",
                                to_string(nest.schedule, nest.profile.reduction_axes), reason));
      }
    }
    Kernel kernel = lowers_ ? assemble(nests) : Kernel{};
    if (lowers_ && !machine_->is_cpu()) hide_latency(kernel, nests.size() > 1);
    explain(kernel, nests, budget);
    return kernel;
  }

  Kernel make_kernel(const CoreLaunch& cores) {
    const std::vector<Schedule> tiles = rank_tiles(cores, *machine_, options_->strategy == Strategy::looped);
    Problem problem = cores.whole();
    const Profile profile{.nest = cores.nests[0],
                          .many = {problem.batches, problem.rows, problem.columns, problem.depth, problem.keys}};
    const Schedule schedule = options_->pick ? options_->pick(nest_count_++, profile, tiles, {}) : tiles[0];
    const Tile& tile = schedule.tile.value();
    Kernel kernel = lowers_ ? lower_cores(cores, tile, *machine_, program_, assumptions_) : Kernel{};

    if (options_->estimate_at) problem = cores.at_sizes(*options_->estimate_at).whole();
    const Cost cost = tile.engine->cost(problem, tile, timed_machine());
    kernel.schedule = to_string(schedule, 0);
    kernel.moved_bytes = problem.moved_bytes();
    kernel.microseconds = launch_microseconds(*machine_) + cost.microseconds();
    for (const LoopNest* nest : cores.nests)
      kernel.microseconds += scattered_microseconds(*nest, program_.buffers, timed_machine().speed);
    cores_.push_back({problem, tile, cores.nests.size(), kernel.microseconds});
    return kernel;
  }

  [[nodiscard]] Machine timed_machine() const {
    Machine timed = *machine_;
    timed.speed = options_->estimate_on.value_or(timed.speed);
    return timed;
  }

  // Each nest owns a range of the blocks.
  Kernel assemble(std::span<const Scheduled> nests) {
    const int threads = block_threads(nests);
    Emitter emitter(*machine_);
    const auto touched = cache_.bytes | std::views::keys;
    std::set<std::size_t> cached(touched.begin(), touched.end());
    for (std::size_t input = 0; input < region_->inputs().size(); ++input) {
      const std::string& name = (*region_)[region_->inputs()[input].value].name;
      if (std::ranges::count(options_->fresh_inputs, name) > 0) cached.insert(input);
    }
    Size blocks = 0;
    for (const Scheduled& nest : nests) {
      const Code block = emitter.block() - emitter.size(blocks).to(DType::u32);
      const auto emit = [&] {
        lower(*nest.profile.nest, nest.schedule, assumptions_,
              {program_.buffers, options_->numerics, block, threads, cached, nest.profile.innermost_axis()});
      };
      if (nests.size() == 1) {
        emit();
      } else {
        emitter.branch(block < emitter.size(nest.schedule.blocks()).to(DType::u32), emit);
      }
      blocks = blocks + nest.schedule.blocks();
    }

    Kernel kernel = std::move(emitter).finish();
    kernel.cluster = cluster_size(threads, *machine_);
    kernel.blocks = blocks * kernel.cluster;
    kernel.threads = threads / kernel.cluster;
    remove_unused(kernel);
    return kernel;
  }

  // Later choices see the cache as it is at the usual extents, since they must hold for all that the guard admits.
  void explain(Kernel& kernel, std::span<const Scheduled> nests, Budget budget) {
    std::vector<std::string> schedules;
    const Machine timed = timed_machine();
    Cost total;
    for (const auto& [profile, candidates, schedule] : nests) {
      schedules.push_back(to_string(schedule, profile.reduction_axes));
      const Profile real =
          options_->estimate_at ? at_sizes(profile, program_.buffers, *options_->estimate_at) : profile;
      total.add_beside(estimate(real, schedule, real.many, timed, budget, cache_at_sizes_));
      update_cache(cache_at_sizes_, real, schedule, real.many, timed);
      update_cache(cache_, profile, schedule, profile.many, *machine_);
    }
    kernel.schedule = fmt::to_string(fmt::join(schedules, "; "));
    kernel.moved_bytes = total.bytes;
    kernel.microseconds = launch_microseconds(*machine_) + total.microseconds();
  }

  // While one block waits at a barrier, another should be reading. It is 0 if a thread's values do not fit.
  [[nodiscard]] int resident_blocks(const Kernel& kernel) const {
    const int needed = live_registers(kernel) + spare_registers;
    return needed > most_registers ? 0 : std::min(machine_->block_registers / (needed * kernel.threads), 2);
  }

  void hide_latency(Kernel& kernel, bool has_several_nests) const {
    Kernel eager = kernel;
    issue_reads_first(eager);
    if (resident_blocks(eager) >= std::max(resident_blocks(kernel), 1)) kernel = std::move(eager);
    kernel.resident_blocks = std::max(resident_blocks(kernel), 1);
    await_inputs(kernel, has_several_nests);
  }

  const Graph* region_;
  const Machine* machine_;
  const GenerateOptions* options_;
  bool lowers_;
  SizeValues exact_;  // the symbols that this variant fixes
  Graph narrowed_;    // the region with those filled in
  SplitGraph graph_;  // and then decomposed
  Program program_;
  std::vector<CoreChoice> cores_;
  Assumptions assumptions_;
  CacheState cache_;
  CacheState cache_at_sizes_;
  std::size_t nest_count_ = 0;
};

}  // namespace

std::optional<std::string> why_impossible(const Graph& graph, const Node& node) {
  const Family family = info(node.primitive).family;
  if (family == Family::collective || family == Family::foreign || node.primitive == Primitive::weight) {
    const std::string_view name = node.primitive == Primitive::opaque ? node.op : to_string(node.primitive);
    return fmt::format("there is no kernel for {}", name);
  }
  for (const ValueId input : node.inputs) {
    if (auto reason = why_unfit(graph.type(input))) return reason;
  }
  return why_unfit(graph.type(node.outputs[0]));
}

Program generate(const Graph& region, const Machine& machine, const GenerateOptions& options) {
  for (const NodeId id : region.nodes()) {
    if (const auto reason = why_impossible(region, region[id])) throw Error(*reason);
  }
  for (const GraphInput& input : region.inputs()) {
    if (const auto reason = why_unfit(region.type(input.value))) throw Error(*reason);
  }
  return Generator(region, machine, options, true).run().program;
}

Program estimate(const Graph& region, const Machine& machine, const GenerateOptions& options) {
  return outline(region, machine, options).program;
}

Outline outline(const Graph& region, const Machine& machine, const GenerateOptions& options) {
  return Generator(region, machine, options, false).run();
}

double microseconds_of(const Program& program) {
  double total = 0;
  for (const Kernel& kernel : program.kernels) total += kernel.microseconds;
  return total;
}

}  // namespace fusible::kernel
