#include "kernel/versus_vendor.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "kernel/cores/engine.h"
#include "kernel/generate.h"
#include "kernel/ir/types.h"
#include "kernel/plan/decompose.h"

namespace fusible::kernel {
namespace {

// Fitted to cuBLAS and to PyTorch's attention on an H100. Times are in microseconds.
constexpr double vendor_gemm_start = 3.5;
constexpr double vendor_attention_start = 6.5;
constexpr double separate_launch = 1.5;
constexpr double least_score_multiply_adds = 280;  // with small heads the softmax takes as long as so many
constexpr double attention_share = 0.82;           // of the matrix unit's rate
constexpr double masked_attention_cost = 1.9;

bool is_large(const Graph& graph, const Node& node) {
  if (node.primitive != Primitive::matmul) return false;
  const TensorType& b = graph.type(node.inputs[1]);
  if (b.rank() == 1 || rows_of(graph, node) == 1 || b.dim(-1) == 1) return false;
  return typical(b.dim(-2) * b.dim(-1)) > most_small_matrix;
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

double vendor_microseconds(const CoreChoice& core, const Machine& machine) {
  const Problem& problem = core.problem;
  const Speed& speed = machine.speed;
  const double rate = machine.multiply_adds_per_cycle * speed.processors * speed.cycles_per_microsecond;
  const double streaming = problem.streamed_bytes() / speed.bytes_per_microsecond;
  const double rows = (problem.has_groups ? 1 : problem.batches) * problem.rows;
  if (problem.keys == 0) {
    const double work = rows * problem.columns * problem.products * problem.depth * problem.operands[0].bytes / 2;
    return vendor_gemm_start * static_cast<double>(core.products) + std::max(work / rate, streaming);
  }
  // It is quicker than ours on a whole square of scores, and gains less from a band.
  const double share = (problem.is_banded ? 0.55 : 0.92) * (problem.mask == MaskUse::none ? 1 : masked_attention_cost);
  const double each = std::max(least_score_multiply_adds, (problem.depth + problem.columns) / attention_share);
  return vendor_attention_start + std::max(rows * problem.keys * share * each / rate, streaming);
}

// The host would run its library where a core does, and kernels like ours for the rest, such as unpacking a weight. It
// writes its copies, and reads them in place of what they repeat.
double host_microseconds(const Outline& plain, const Machine& machine, const Remainder& remainder) {
  double total = microseconds_of(plain.program);
  for (const CoreChoice& core : plain.cores) total += vendor_microseconds(core, machine) - core.microseconds;
  double bytes = 2 * remainder.copied_bytes;
  if (remainder.has_work) {
    const Problem& last = plain.cores.back().problem;
    bytes += (last.has_groups ? 1 : last.batches) * last.rows * last.columns * (last.products + 1) *
             element_bytes(last.arithmetic);
    total += separate_launch;
  }
  return total + bytes / machine.speed.bytes_per_microsecond;
}

// Then no plan can bring a product to the matrix unit.
bool has_only_wide_numbers(const Graph& region) {
  const auto is_wide = [&](ValueId value) {
    const DType dtype = region.type(value).dtype;
    return dtype == DType::boolean || bit_width(dtype) >= 32;
  };
  return std::ranges::all_of(region.nodes(),
                             [&](NodeId id) { return std::ranges::all_of(region[id].inputs, is_wide); });
}

// Why the model cannot speak for the core, if it cannot.
std::optional<std::string_view> circumstance(const CoreChoice& core, const Machine& machine) {
  if (core.tile.engine->is_fitted) return std::nullopt;
  if (machine.is_cpu()) return "on the CPU";
  if (core.problem.arithmetic == DType::f32) return "in f32";
  const auto takes_maps = [](const Engine* engine) { return engine->needs_tensor_maps; };
  return std::ranges::any_of(machine.gemm_engines, takes_maps) ? "for operands of these types and strides"
                                                               : "on this target";
}

std::optional<std::string> why_slower(const Outline& ours, const Outline& plain, const Machine& machine,
                                      const Remainder& remainder, const Comparison& times) {
  const Problem& problem = plain.cores.back().problem;
  const bool attends = problem.keys > 0;
  const std::string_view rival = attends ? "the platform's attention" : "the vendor's matrix product";
  const bool is_on_matrix_unit = machine.matrix_unit != MatrixUnit::none && problem.arithmetic != DType::f32;
  // Attention that is spelled out would store its scores.
  if (attends && remainder.has_product && is_on_matrix_unit) return std::nullopt;
  for (const CoreChoice& core : ours.cores) {
    if (const auto where = circumstance(core, machine)) return fmt::format("{} should be faster {}", rival, *where);
  }
  const bool is_bare = !attends && !remainder.has_work && !remainder.has_product && plain.program.kernels.size() == 1;
  if (is_bare && problem.rows > most_summed_rows) return "the vendor's matrix product does all of this itself";
  if (times.ours <= times.host) return std::nullopt;
  return fmt::format("{}{} should be faster: {:.0f} against {:.0f} microseconds", rival,
                     remainder.has_work ? " and a separate epilogue" : "", times.host, times.ours);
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
  const Outline plain = outline(region, machine, {.products = Products{.inlined = Inlined::neither}});
  if (plain.cores.empty())
    return Comparison{.why_slower = "no core suits its product, and the vendor's is faster than a plain sum"};
  const Remainder remainder = remainder_of(region, *product);
  // On the CPU there is no model of either time, so any core loses. So it does in f32, unless a plain sum may serve.
  if (machine.is_cpu() || (has_only_wide_numbers(region) && !has_few_rows(region)))
    return Comparison{.why_slower = why_slower(plain, plain, machine, remainder, {})};
  const Outline ours = outline(region, machine);
  Comparison comparison{microseconds_of(ours.program), host_microseconds(plain, machine, remainder)};
  comparison.why_slower = why_slower(ours, plain, machine, remainder, comparison);
  return comparison;
}

}  // namespace fusible::kernel
