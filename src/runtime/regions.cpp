#include "runtime/regions.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "backends/gpu/tools.h"
#include "graph/order.h"
#include "support/hash.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace fusible::runtime {
namespace {

constexpr std::size_t longest_stem = 64;
constexpr std::size_t hash_length = 12;
constexpr std::string_view kernel_attribute = "kernel";

std::string structure(const Graph& graph) {
  std::map<ValueId, std::size_t> numbers;
  std::string text;
  const auto define = [&](ValueId value) {
    if (!value) return;
    numbers.emplace(value, numbers.size());
    text += quote(to_string(graph.type(value))) + "\n";
  };
  for (const GraphInput& input : graph.inputs()) {
    define(input.value);
    if (input.fallback) text += "default\n";
  }
  for (const Node* member : all_nodes(graph)) {
    const Node& node = *member;
    text += node.op.empty() ? std::string(to_string(node.primitive)) : quote(node.op);
    for (const ValueId input : node.inputs) text += input ? fmt::format(" {}", numbers.at(input)) : " none";
    for (const auto& [name, datum] : node.attributes) text += fmt::format(" {}={}", name, to_string(datum));
    for (const ValueId output : node.outputs) define(output);
  }
  for (const GraphOutput& output : graph.outputs()) text += fmt::format("return {}\n", numbers.at(output.value));
  for (const auto& [symbol, facts] : graph.facts.symbols()) {
    text += fmt::format("{} {} {} {}\n", quote(symbol), facts.range.least.value_or(INT64_MIN),
                        facts.range.most.value_or(INT64_MAX), facts.divisor);
  }
  return text;
}

bool is_letter(char letter) { return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'); }

}  // namespace

std::string identifier(std::string_view name, std::string_view prefix) {
  std::string stem(name.substr(0, longest_stem));
  std::ranges::replace_if(stem, [](char letter) { return !is_letter(letter) && (letter < '0' || letter > '9'); }, '_');
  if (stem.empty() || !is_letter(stem[0])) stem.insert(0, prefix);
  return stem;
}

std::string structure_digest(const Graph& graph) { return digest(structure(graph)); }

std::string kernel_name(const Graph& region) {
  return identifier(region.name, "kernel") + "_" + structure_digest(region).substr(0, hash_length);
}

void bind_to_kernel(Graph& graph, NodeId region, const std::string& kernel) {
  Node node = graph[region];
  node.attributes.set(kernel_attribute, kernel);
  graph.insert(std::move(node), region);
  graph.remove(region);
}

std::string bound_kernel(const Node& node) {
  const Datum& kernel = node.attributes[kernel_attribute];
  return node.region && !kernel.is_none() ? kernel.string() : "";
}

std::vector<DistinctRegion> distinct_regions(const Graph& graph) {
  std::vector<DistinctRegion> regions;
  std::map<std::pair<std::string, std::string>, std::size_t> by_name;
  for (const NodeId id : graph.nodes()) {
    if (graph[id].primitive != Primitive::region) continue;
    Graph region = region_graph(graph, graph[id]);
    const auto [found, is_new] =
        by_name.emplace(std::pair(kernel_name(region), bound_kernel(graph[id])), regions.size());
    const auto& [name, bound] = found->first;
    if (is_new)
      regions.push_back({.graph = std::move(region), .name = bound.empty() ? name : bound, .is_bound = !bound.empty()});
    regions[found->second].nodes.push_back(id);
  }
  return regions;
}

unsigned compile_jobs() {
  return std::max(gpu::environment_count("FUSIBLE_COMPILE_JOBS", std::thread::hardware_concurrency()), 1U);
}

void compile_each(std::span<const DistinctRegion> regions, const KernelOptions& options,
                  const std::function<void(std::size_t)>& compile) {
  std::vector<std::exception_ptr> failures(regions.size());
  std::atomic<std::size_t> next = 0;
  std::mutex reporting;
  std::size_t done = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < regions.size(); index = next++) {
      try {
        allow_interrupt();
        compile(index);
        const std::scoped_lock lock(reporting);
        if (options.progress) options.progress(++done, regions.size(), regions[index].name);
      } catch (...) {
        failures[index] = std::current_exception();
        next = regions.size();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    const std::size_t workers = std::min<std::size_t>(regions.size(), compile_jobs());
    while (helpers.size() + 1 < workers) helpers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

std::vector<Kernel> compile_kernels(std::span<const DistinctRegion> regions, const KernelOptions& options) {
  std::vector<std::optional<Kernel>> slots(regions.size());
  compile_each(regions, options, [&](std::size_t index) {
    KernelOptions own = options;
    if (regions[index].is_bound && !own.kernels_from.empty()) own.kernels_from /= regions[index].name + ".json";
    slots[index].emplace(regions[index].graph, own);
  });
  std::vector<Kernel> kernels;
  for (const std::optional<Kernel>& slot : slots) {
    if (slot) kernels.push_back(*slot);
  }
  return kernels;
}

}  // namespace fusible::runtime
