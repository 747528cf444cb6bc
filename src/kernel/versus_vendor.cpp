#include "kernel/versus_vendor.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "kernel/cores/tiles.h"
#include "kernel/cores/timing.h"
#include "kernel/generate.h"
#include "kernel/math/conversions.h"
#include "kernel/plan/decompose.h"

namespace fusible::kernel {
namespace {

// A matrix with more elements than this is no longer in the nearest caches when the next row needs it.
constexpr double most_small_elements = 1 << 16;

// With more, reading a mask costs the core more than sharing heads saves.
constexpr double most_masked_queries = 64;

bool is_large(const Graph& graph, const Node& node) {
  if (node.primitive != Primitive::matmul) return false;
  const TensorType& b = graph.type(node.inputs[1]);
  if (b.rank() == 1 || rows_of(graph, node) == 1 || b.dim(-1) == 1) return false;
  return typical(b.dim(-2) * b.dim(-1)) > most_small_elements;
}

/// What the host would run besides its own operator for the last product.
struct Remainder {
  bool has_product = false;
  bool has_work = false;
  double copied_bytes = 0;  // as of shared heads, which the host repeats for each query head
};

// A matrix that the region works out, times one vector. The vendor's library would have to read it back from memory.
bool reads_out_state(const Graph& region, const Node& matmul) {
  const Node* maker = region.producer(matmul.inputs[0]);
  while (maker != nullptr && (maker->primitive == Primitive::cast || info(maker->primitive).family == Family::view))
    maker = region.producer(maker->inputs[0]);
  const TensorType& b = region.type(matmul.inputs[1]);
  return maker != nullptr && (b.rank() == 1 || b.dim(-1) == 1);
}

// A reshape that merges a broadcast axis with another is no view to the host.
bool is_repeated(const Graph& region, const Node& node) {
  const Node* before = node.primitive == Primitive::reshape ? region.producer(node.inputs[0]) : nullptr;
  if (before == nullptr || before->primitive != Primitive::broadcast) return false;
  const TensorType& repeated = region.type(node.outputs[0]);
  const TensorType& spread = region.type(node.inputs[0]);
  return repeated.rank() < spread.rank() && typical(spread.count()) > typical(region.type(before->inputs[0]).count());
}

Remainder remainder_of(const Graph& region, const Node& product) {
  Remainder remainder;
  std::set<ValueId> from_positions;  // such as a causal mask, which layers share
  for (const NodeId id : region.nodes()) {
    const Node& node = region[id];
    if (std::ranges::all_of(node.inputs, [&](ValueId input) { return from_positions.contains(input); })) {
      from_positions.insert(node.outputs[0]);
      continue;
    }
    const bool is_part = &node == &product || (node.source && product.source && !region[node.source].op.empty() &&
                                               region[node.source].name == region[product.source].name);
    if (!is_part && is_repeated(region, node)) remainder.copied_bytes += typical(region.type(node.outputs[0]).bytes());
    if (is_part || info(node.primitive).family == Family::view) continue;
    remainder.has_product |= node.primitive == Primitive::matmul;
    remainder.has_work |= node.primitive != Primitive::cast || is_f8(region.type(node.outputs[0]).dtype);
  }
  return remainder;
}

/// When the core is not the one on warpgroups.
std::string circumstance(const Problem& problem, const Machine& machine) {
  if (machine.is_cpu()) return "on the CPU";
  if (problem.arithmetic == DType::f32) return "in f32";
  return machine.has_warpgroups ? "for operands of these types and strides" : "on this target";
}

// The host writes its copies, and reads them in place of what they repeat.
double host_microseconds(const Problem& problem, Remainder remainder) {
  return vendor_microseconds(problem) + (remainder.has_work ? epilogue_microseconds(problem) : 0) +
         2 * remainder.copied_bytes / problem.speed.bytes_per_microsecond;
}

std::optional<std::string> why_later(bool is_attention, double theirs, double ours, Remainder remainder) {
  if (ours <= theirs) return std::nullopt;
  return fmt::format("{}{} should be faster: {:.0f} against {:.0f} microseconds",
                     is_attention ? "the platform's attention" : "the vendor's matrix product",
                     remainder.has_work ? " and a separate epilogue" : "", theirs, ours);
}

std::optional<std::string> why_later(const Problem& problem, const Tile& tile, Remainder remainder) {
  return why_later(problem.is_attention, host_microseconds(problem, remainder), modelled_microseconds(problem, tile),
                   remainder);
}

// The host would run its library where a core does, and kernels like ours for the rest, such as unpacking a weight.
std::optional<std::string> why_sums_are_slower(const Graph& region, const Machine& machine, const Program& summed,
                                               std::span<const Problem> problems, Remainder remainder) {
  // Attention that is spelled out would store its scores.
  if (problems[0].is_attention && remainder.has_product) return std::nullopt;
  double theirs = 0;
  for (const Kernel& kernel : estimate(region, machine, {.products = Products::tiled}).kernels)
    theirs += kernel.is_tiled ? 0 : kernel.microseconds;
  theirs += host_microseconds(problems[0], remainder);
  for (const Problem& problem : problems.subspan(1)) theirs += vendor_microseconds(problem);
  return why_later(problems[0].is_attention, theirs, microseconds_of(summed), remainder);
}

std::optional<std::string> why_matmul_is_slower(const Problem& problem, const Machine& machine, Remainder remainder) {
  const Tile tile = rank_tiles(problem, machine)[0];
  if (tile.engine != Engine::warpgroups) {
    return fmt::format("the vendor's matrix product should be faster {}", circumstance(problem, machine));
  }
  if (!remainder.has_work) return "the vendor's matrix product does all of this itself";
  return why_later(problem, tile, remainder);
}

std::optional<std::string> why_attention_is_slower(const Problem& problem, const Machine& machine,
                                                   Remainder remainder) {
  const Tile tile = rank_tiles(problem, machine)[0];
  const bool is_on_matrix_unit = machine.matrix_unit != MatrixUnit::none && problem.arithmetic != DType::f32;
  // Attention that is spelled out would store its scores.
  if (remainder.has_product && is_on_matrix_unit) return std::nullopt;
  if (tile.engine != Engine::warpgroups) {
    return fmt::format("the platform's attention should be faster {}", circumstance(problem, machine));
  }
  if (problem.reads_a_mask && (remainder.copied_bytes == 0 || problem.rows > most_masked_queries))
    return "the platform's attention should be faster with a mask that is a tensor";
  return why_later(problem, tile, remainder);
}

}  // namespace

bool has_large_product(const Graph& graph, const Node& region) {
  return std::ranges::any_of(region.region->nodes, [&](const Node& node) { return is_large(graph, node); });
}

std::optional<Comparison> compare_with_vendor(const Graph& region, const Machine& machine, bool is_exact) {
  const Node* product = nullptr;
  for (const NodeId id : region.nodes()) {
    if (region[id].primitive == Primitive::matmul && !reads_out_state(region, region[id])) product = &region[id];
  }
  if (product == nullptr) return std::nullopt;
  if (is_exact)
    return Comparison{.why_slower = "with exact numerics a product is a plain sum, and the vendor's is faster"};
  const std::vector<Problem> problems = core_problems(region, machine);
  if (problems.empty())
    return Comparison{.why_slower = "no core suits its product, and the vendor's is faster than a plain sum"};
  const Remainder remainder = remainder_of(region, *product);
  Comparison comparison;
  if (!machine.is_cpu()) {
    const Program program = estimate(region, machine);
    comparison = {microseconds_of(program), host_microseconds(problems[0], remainder)};
    for (const Problem& problem : std::span(problems).subspan(1)) comparison.host += vendor_microseconds(problem);
    if (!has_core(program)) {
      comparison.why_slower = why_sums_are_slower(region, machine, program, problems, remainder);
      return comparison;
    }
  }
  for (const Problem& problem : problems) {
    const auto judge = problem.is_attention ? why_attention_is_slower : why_matmul_is_slower;
    if (!comparison.why_slower) comparison.why_slower = judge(problem, machine, remainder);
  }
  return comparison;
}

}  // namespace fusible::kernel
