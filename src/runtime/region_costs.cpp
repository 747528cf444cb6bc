#include "runtime/region_costs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "kernel/generate.h"
#include "kernel/index/expression.h"
#include "kernel/schedule/cost.h"
#include "kernel/versus_vendor.h"
#include "rewrite/change.h"
#include "runtime/fragments.h"
#include "runtime/regions.h"
#include "runtime/targets.h"
#include "runtime/tune.h"
#include "runtime/workload.h"
#include "support/hash.h"

namespace fusible::runtime {
namespace {

// What programmatic dependent launch saves on average: 0.7 us after another kernel of ours, and almost nothing after
// the vendor's.
constexpr double host_gap_microseconds = 0.3;
// The latency of one load followed by one store.
constexpr double round_trip_cycles = 1300;
// The host's GPU kernels are taken to need at most these multiples of the time to copy their bytes.
constexpr double worst_pointwise = 1.6;
constexpr double worst_reduction = 2.6;
// Inductor splits a longer row over several blocks, unless each processor has this many rows.
constexpr double longest_unsplit_row = 8192;
constexpr double enough_rows = 2;
// The top-k of a longer row is a library's radix select, in several passes, which takes this multiple of our time.
constexpr double longest_sorted_row = 4096;
constexpr double library_top_k_cost = 2.3;
// For a matmul with no fitted model: the fraction of peak arithmetic throughput that the vendor's kernel reaches, and
// ours.
constexpr double vendor_efficiency = 0.7;
constexpr double own_efficiency = 0.4;

// An epilogue's extra loads and stores, such as a residual, take this multiple of the time to copy them. Fitted to an
// H200.
constexpr double epilogue_traffic_cost = 1.8;

/// The thresholds of `Appraisal::is_near_copy`, in copies, and of `Appraisal::is_brief`, in empty launches.
constexpr double near_copy = 1.5;
constexpr double brief_launches = 4;

// On the CPU a call from Python varies by about this much.
constexpr double cpu_noise_microseconds = 2;

/// Parts of the names of PyTorch's operators for which its compiler generates no loop.
constexpr std::array<std::string_view, 20> library_words{
    "convolution", "::mm",   "_mm",      "bmm",  "addmm",  "attention", "sort",    "topk",       "fft",       "rnn",
    "lstm",        "linalg", "backward", "_bag", "unique", "cdist",     "nonzero", "as_strided", "::scatter", "empty"};

Fragment fragment_of(const Node& region) {
  Fragment fragment{.outputs = region.outputs};
  fragment.nodes.reserve(region.region->nodes.size());
  for (const Node& member : region.region->nodes) fragment.nodes.push_back(&member);
  return fragment;
}

double count_at(const TensorType& type, const SizeValues& sizes) {
  double count = 1;
  for (const Size& size : type.shape.value_or(Shape())) {
    const bool is_given =
        std::ranges::all_of(size.symbols(), [&](const std::string& it) { return sizes.contains(it); });
    count *= is_given ? static_cast<double>(size.evaluate(sizes)) : kernel::typical(size);
  }
  return count;
}

double bytes_at(const TensorType& type, const SizeValues& sizes) {
  return type.is_known() ? count_at(type, sizes) * bit_width(type.dtype) / 8 : 0;
}

/// The least memory traffic. An input that is only sliced or gathered from counts as the bytes that those nodes yield.
double bytes_moved(const Graph& alone, const SizeValues& sizes) {
  double bytes = 0;
  for (const GraphInput& input : alone.inputs()) {
    double picked = 0;
    for (const NodeId user : alone[input.value].users) {
      const bool picks = alone[user].primitive == Primitive::slice || alone[user].primitive == Primitive::gather;
      picked += bytes_at(alone.type(picks ? alone[user].outputs[0] : input.value), sizes);
    }
    bytes += std::min(picked, bytes_at(alone.type(input.value), sizes));
  }
  for (const GraphOutput& output : alone.outputs()) bytes += bytes_at(alone.type(output.value), sizes);
  return bytes;
}

/// The time of the graph's matmuls at the chip's peak throughput.
double arithmetic_microseconds(const Graph& alone, const SizeValues& sizes, const kernel::Machine& machine) {
  constexpr double lanes_of_processor = 128;
  constexpr double matrix_unit_lead = 12;
  double cycles = 0;
  for (const NodeId id : alone.nodes()) {
    if (alone[id].primitive != Primitive::matmul) continue;
    const TensorType& left = alone.type(alone[id].inputs[0]);
    const bool is_on_matrix_unit = machine.matrix_unit != kernel::MatrixUnit::none && bit_width(left.dtype) <= 16;
    const double lanes =
        machine.is_cpu() ? machine.vector_bytes / 2.0 : lanes_of_processor * (is_on_matrix_unit ? matrix_unit_lead : 1);
    const double depth = count_at({left.dtype, Shape{left.dim(-1)}}, sizes);
    cycles += count_at(alone.type(alone[id].outputs[0]), sizes) * depth / lanes;
  }
  return cycles / machine.speed.processors / machine.speed.cycles_per_microsecond;
}

/// The longest chain of reductions that Inductor splits, each of which waits for the one before. It takes a variance in
/// the same pass as its mean, if one operator has both.
int count_host_splits(const Graph& graph, const Fragment& fragment, const kernel::Machine& machine) {
  std::map<ValueId, int> splits_before;
  int longest = 0;
  SourceId last_mean;
  for (const Node* node : fragment.nodes) {
    int splits = 0;
    for (const ValueId input : node->inputs) splits = std::max(splits, splits_before[input]);
    if (info(node->primitive).family == Family::reduction) {
      const bool is_mean = node->primitive == Primitive::mean;
      const bool is_variance = is_mean && node->source && node->source == last_mean;
      if (is_mean) last_mean = node->source;
      const double rows = count_at(graph.type(node->outputs[0]), {});
      const bool is_long = count_at(graph.type(node->inputs[0]), {}) > longest_unsplit_row * rows;
      if (is_long && rows < enough_rows * machine.speed.processors && !is_variance) ++splits;
    }
    for (const ValueId output : node->outputs) {
      if (output) splits_before[output] = splits;
    }
    longest = std::max(longest, splits);
  }
  return longest;
}

}  // namespace

RegionCosts::RegionCosts(std::string target, bool is_exact, bool host_fuses, HostTimer timer)
    : target_(std::move(target)),
      machine_(&find_backend({.target = target_}).machine()),
      is_exact_(is_exact),
      host_fuses_(host_fuses),
      timer_(std::move(timer)) {}

double RegionCosts::noise() const { return machine_->is_cpu() ? cpu_noise_microseconds : 0; }

bool RegionCosts::is_library_call(std::string_view op) const {
  if (op.starts_with("prims::")) return false;
  const auto names = [&](std::string_view word) { return op.find(word) != std::string_view::npos; };
  return !op.starts_with("aten::") || std::ranges::any_of(library_words, names);
}

/// PyTorch's importer names an output after its reader, which for a mutated input is a `copy_`.
bool RegionCosts::is_written_back(const GraphOutput& output) const {
  return host_fuses_ && output.name.starts_with("copy_");
}

double RegionCosts::least_microseconds(double bytes) const {
  const double latency = machine_->is_cpu() ? 0 : round_trip_cycles / machine_->speed.cycles_per_microsecond;
  return kernel::launch_microseconds(*machine_) + latency + bytes / machine_->speed.bytes_per_microsecond;
}

RegionCosts::Estimate RegionCosts::estimate(const Graph& alone, int host_splits) const {
  const std::vector<NodeId> nodes = alone.nodes();
  const auto has = [&](Family family) {
    return std::ranges::any_of(nodes, [&](NodeId id) { return info(alone[id].primitive).family == family; });
  };
  const bool has_kernel =
      std::ranges::none_of(nodes, [&](NodeId id) { return kernel::why_impossible(alone, alone[id]).has_value(); });
  const SizeValues sizes = has_kernel ? usual_sizes(alone, {}) : SizeValues();
  const double gap = machine_->is_cpu() ? 0 : host_gap_microseconds;
  const double copy = least_microseconds(bytes_moved(alone, sizes));
  if (!has_kernel) return {.ours = INFINITY, .copy = copy, .host = copy + gap};

  if (const auto comparison = kernel::compare_with_vendor(alone, *machine_, is_exact_)) {
    const auto& [ours, host, why_slower] = *comparison;
    // The model is fitted to the matrix unit, so its times do not explain a verdict on wider types.
    const auto is_wide = [&](NodeId id) {
      return alone[id].primitive != Primitive::matmul || alone.type(alone[id].inputs[0]).dtype == DType::f32;
    };
    if (ours > 0 && host > 0 && !(why_slower && !kernel::has_few_rows(alone) && std::ranges::all_of(nodes, is_wide)))
      return {ours, copy, std::max(host, copy), true, true, why_slower};
    const double arithmetic = arithmetic_microseconds(alone, sizes, *machine_);
    return {copy + arithmetic / own_efficiency, copy, copy + arithmetic / vendor_efficiency, true, false, why_slower};
  }
  const kernel::Program program = kernel::estimate(
      alone, *machine_,
      {.numerics = is_exact_ ? kernel::Numerics::exact : kernel::Numerics::fast, .sizes = sizes, .estimate_at = sizes});
  const double ours = kernel::microseconds_of(program);
  if (machine_->is_cpu()) return {.ours = ours, .copy = copy, .host = ours};
  const auto selects_from_long_rows = [&](NodeId id) {
    const Node& node = alone[id];
    return node.primitive == Primitive::argsort &&
           kernel::typical(alone.type(node.inputs[0]).dim(node.attributes["axis"].integer())) > longest_sorted_row;
  };
  if (std::ranges::any_of(alone.nodes(), selects_from_long_rows))
    return {.ours = ours, .copy = copy, .host = library_top_k_cost * ours};
  const bool combines = has(Family::reduction) || has(Family::scan) || has(Family::indexed);
  // The host takes two launches for each split reduction. `worst_reduction` is enough to cover those of the first.
  const int launches_to_split = 1 + 2 * (host_splits - 1);
  const int launches =
      std::max(combines ? std::clamp(static_cast<int>(program.kernels.size()), 1, 3) : 1, launches_to_split);
  const double worst = copy * (combines ? worst_reduction : worst_pointwise) + (launches - 1) * least_microseconds(0);
  return {.ours = ours, .copy = copy, .host = std::min(ours, worst) + launches * gap};
}

const RegionCosts::Estimate& RegionCosts::estimate(const Graph& graph, const Fragment& fragment) const {
  static std::mutex mutex;
  static std::map<std::tuple<std::size_t, const kernel::Machine*, bool, bool>, Estimate> known;
  const std::tuple key(structure_hash(graph, fragment), machine_, is_exact_, host_fuses_);
  {
    const std::scoped_lock lock(mutex);
    if (const auto found = known.find(key); found != known.end()) return found->second;
  }
  Estimate made =
      estimate(laid_out_graph(graph, fragment), host_fuses_ ? count_host_splits(graph, fragment, *machine_) : 0);
  const std::scoped_lock lock(mutex);
  return known.emplace(key, std::move(made)).first->second;
}

double RegionCosts::host_microseconds(const Graph& graph, const Fragment& fragment) const {
  return fragment.outputs.empty() ? 0 : estimate(graph, fragment).host;
}

double RegionCosts::copy_microseconds(const Graph& graph, const Fragment& fragment) const {
  double microseconds = 0;
  for (const Node* node : fragment.nodes) {
    if (node->inputs.empty() || (is_view(*node) && node->primitive != Primitive::cast)) continue;
    double bytes = 0;
    for (const auto* values : {&node->inputs, &node->outputs}) {
      for (const ValueId value : *values) bytes += value ? bytes_at(graph.type(value), {}) : 0;
    }
    microseconds += least_microseconds(bytes);
  }
  return microseconds;
}

double RegionCosts::saving_alone(const Graph& graph, const Fragment& fragment) const {
  if (fragment.outputs.empty()) return 0;
  const Estimate& found = estimate(graph, fragment);
  return std::max(found.host - found.ours, 0.0);
}

/// The estimate for the region's matmuls alone, with no epilogue. None for attention, in which one matmul reads
/// another.
std::optional<RegionCosts::Estimate> RegionCosts::bare_products(const Graph& graph, const Region& region) const {
  Estimate all;
  std::vector<ValueId> from_products;
  for (const Node& node : region.nodes) {
    const bool follows = std::ranges::find_first_of(node.inputs, from_products) != node.inputs.end();
    const bool multiplies = node.primitive == Primitive::matmul;
    if (follows && multiplies) return std::nullopt;
    if (follows || multiplies) from_products.push_back(node.outputs[0]);
    if (!multiplies) continue;
    Fragment call;
    for (const Node& part : region.nodes) {
      if (&part == &node || (opened_source(graph, node) != nullptr && part.source == node.source))
        call.nodes.push_back(&part);
    }
    call.outputs = call.nodes.back()->outputs;
    const Estimate& bare = estimate(graph, call);
    all.host += bare.host;
    all.copy += bare.copy;
  }
  return all;
}

Appraisal RegionCosts::appraise(const Graph& graph, const Node& region) const {
  const Estimate& found = estimate(graph, fragment_of(region));
  Appraisal appraisal{.ours = found.ours,
                      .is_near_copy = found.ours <= near_copy * found.copy,
                      .is_brief = !machine_->is_cpu() && found.ours <= brief_launches * least_microseconds(0)};
  if (found.has_product) {
    const std::optional<Estimate> bare = found.is_modelled ? bare_products(graph, *region.region) : std::nullopt;
    if (bare) {
      appraisal.library = bare->host;
      appraisal.ours += epilogue_traffic_cost * std::max(found.copy - bare->copy, 0.0);
    } else {
      appraisal.host = found.host;
    }
    appraisal.ours = std::max(appraisal.ours, found.copy);
  }
  if (const auto times = measured(graph, region)) {
    std::tie(appraisal.ours, appraisal.host) = *times;
    appraisal.is_measured = true;
  }
  return appraisal;
}

std::optional<std::pair<double, double>> RegionCosts::measured(const Graph& graph, const Node& region) const {
  if (!timer_) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  const auto found = measured_.find(structure_hash(graph, fragment_of(region)));
  return found != measured_.end() ? found->second : std::nullopt;
}

void RegionCosts::measure(const Graph& graph, const Node& region) const {
  if (!timer_) return;
  const Fragment fragment = fragment_of(region);
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = measured_.try_emplace(structure_hash(graph, fragment));
  if (!is_new) return;
  const std::string key =
      fmt::format("decision {} {} {}", target_, is_exact_, structure_digest(laid_out_graph(graph, fragment)));
  std::pair<double, double> times;
  if (std::istringstream(read_choice(key).value_or("")) >> times.first >> times.second) {
    entry->second = times;
  } else if (const auto timed = timer_(region_graph(graph, region))) {
    entry->second = timed;
    write_choice(key, fmt::format("{} {}", timed->first, timed->second));
  }
}

std::optional<std::string> RegionCosts::why_vendor_is_faster(const Graph& graph, const Node& region) const {
  const Estimate& found = estimate(graph, fragment_of(region));
  if (found.is_modelled && is_close(found.ours, found.host)) measure(graph, region);
  const auto times = measured(graph, region);
  if (!times) return found.why_slower;
  return times->first <= times->second ? std::nullopt : std::optional<std::string>("the vendor's library is faster");
}

}  // namespace fusible::runtime
