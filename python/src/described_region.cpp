#include "described_region.h"

#include <algorithm>
#include <bit>
#include <set>

#include <fmt/format.h>

#include "fusible/graph_text.h"
#include "graph/builder.h"
#include "graph/copy_nodes.h"
#include "runtime/folder.h"
#include "widen.h"

namespace fusible::python {
namespace {

constexpr std::string_view fresh_prefix = "fresh";

void collect_symbols(const Datum& datum, std::set<std::string>& symbols) {
  if (const auto* size = datum.get_if<Size>()) {
    for (std::string& symbol : size->symbols()) symbols.insert(std::move(symbol));
  } else if (const auto* items = datum.get_if<Datum::List>()) {
    for (const Datum& item : *items) collect_symbols(item, symbols);
  }
}

std::set<std::string> symbols_of(const Graph& graph) {
  std::set<std::string> symbols;
  for (const GraphInput& input : graph.inputs()) {
    collect_symbols(graph.type(input.value).dims(), symbols);
    collect_symbols(graph.type(input.value).strides, symbols);
  }
  for (const NodeId node : graph.nodes()) {
    for (const auto& [name, datum] : graph[node].attributes) collect_symbols(datum, symbols);
  }
  return symbols;
}

/// Sizes are not negative, so each holds 32 bits of a number.
std::string bits_symbol(std::size_t input, int word) { return fmt::format("bits_{}_{}", input, word); }

ValueId from_bits(Builder& builder, std::size_t input, DType dtype) {
  const auto word = [&](int index, DType type) {
    return builder.scalar(Size::symbol(bits_symbol(input, index)), type);
  };
  if (bit_width(dtype) < 64) {
    const ValueId number = builder.add(Primitive::bitcast, {word(0, DType::u32)}, {{"to", DType::f32}});
    return builder.add(Primitive::cast, {number}, {{"to", dtype}});
  }
  const ValueId high = builder.add(Primitive::mul, {word(1, DType::u64), builder.scalar(1LL << 32, DType::u64)});
  return builder.add(Primitive::bitcast, {builder.add(Primitive::add, {high, word(0, DType::u64)})}, {{"to", dtype}});
}

Graph with_inputs_by_value(const Graph& region, const std::vector<std::size_t>& by_value) {
  Graph graph;
  graph.name = region.name;
  graph.facts = region.facts;
  Builder builder(graph);
  std::vector<ValueId> inputs;
  for (const GraphInput& input : region.inputs()) {
    const TensorType& type = region.type(input.value);
    const bool is_by_value = std::ranges::count(by_value, inputs.size()) > 0;
    inputs.push_back(is_by_value ? from_bits(builder, inputs.size(), type.dtype)
                                 : graph.add_input(region[input.value].name, type));
  }
  for (const ValueId output : copy_nodes(region, graph, inputs)) graph.add_output("", output);
  return graph;
}

}  // namespace

std::string describe(const Graph& region, const std::vector<Shape>& strides,
                     const std::vector<std::vector<std::int64_t>>& orders, const std::vector<std::size_t>& fresh) {
  Graph graph;
  graph.name = region.name;
  std::vector<ValueId> inputs;
  for (const GraphInput& input : region.inputs()) {
    TensorType type = region.type(input.value);
    type.strides = strides.at(inputs.size());
    const std::string_view prefix = std::ranges::count(fresh, inputs.size()) > 0 ? fresh_prefix : "x";
    inputs.push_back(graph.add_input(fmt::format("{}{}", prefix, inputs.size()), std::move(type)));
  }
  Builder builder(graph);
  for (const ValueId output : copy_nodes(region, graph, inputs)) {
    const std::size_t index = graph.outputs().size();
    const ValueId ordered = builder.add(Primitive::transpose, {output}, {{"perm", orders.at(index)}});
    graph.add_output(fmt::format("y{}", index), ordered);
  }
  graph.remove_unused();
  for (const std::string& symbol : symbols_of(graph)) {
    const auto known = region.facts.symbols().find(symbol);
    if (known == region.facts.symbols().end()) continue;
    graph.facts.bound(symbol, known->second.range);
    graph.facts.set_divisor(symbol, known->second.divisor);
  }
  return to_text(graph);
}

std::string describe_in_pieces(const Graph& region, std::size_t cut, std::int64_t pieces) {
  Graph graph;
  graph.name = region.name;
  graph.facts = region.facts;
  const auto add_input = [&](TensorType type) {
    return graph.add_input(fmt::format("x{}", graph.inputs().size()), std::move(type));
  };
  std::vector<ValueId> inputs;
  std::vector<ValueId> parts;
  for (const GraphInput& input : region.inputs()) {
    TensorType type = region.type(input.value);
    if (inputs.size() == cut) {
      type.shape->at(0) = floor_div(type.dim(0), pieces);
      while (std::ssize(parts) < pieces) parts.push_back(add_input(type));
    }
    inputs.push_back(inputs.size() == cut ? ValueId{} : add_input(type));
  }
  inputs.at(cut) = Builder(graph).add(Primitive::concat, parts, {{"axis", 0}});
  for (const ValueId output : copy_nodes(region, graph, inputs)) {
    graph.add_output(fmt::format("y{}", graph.outputs().size()), output);
  }
  return to_text(graph);
}

DescribedRegion::DescribedRegion(std::string description, bool exact) : exact_(exact) {
  static const RuleSet rules = Context().rules();
  graph_ = parse_graph(rules, std::move(description), "<region>").graph;
  std::set<std::string> symbols = symbols_of(graph_);
  for (const GraphInput& input : graph_.inputs()) {
    for (const Size& size : graph_.type(input.value).dims()) {
      if (const std::string* symbol = size.as_symbol()) symbols.erase(*symbol);
    }
  }
  given_sizes_.assign(symbols.begin(), symbols.end());
}

bool DescribedRegion::is_compiled(const std::string& target) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(kernels_, [&](const auto& entry) { return entry.first.first == target; });
}

KernelOptions DescribedRegion::options_for(const std::string& target) const {
  KernelOptions options{.target = target, .exact = exact_, .tune = tunes_};
  for (const GraphInput& input : graph_.inputs()) {
    const std::string& name = graph_[input.value].name;
    if (name.starts_with(fresh_prefix)) options.fresh_inputs.push_back(name);
  }
  return options;
}

Kernel DescribedRegion::kernel(const std::string& target, const std::vector<std::size_t>& by_value) const {
  const std::scoped_lock lock(mutex_);
  const std::pair key(target, by_value);
  if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second;
  const Kernel made(with_inputs_by_value(graph_, by_value), options_for(target));
  return kernels_.emplace(key, made).first->second;
}

void DescribedRegion::store(const std::string& target, const std::vector<std::size_t>& by_value,
                            const SizeValues& sizes, const std::filesystem::path& folder) const {
  KernelOptions options = options_for(target);
  options.expected_sizes = sizes;
  runtime::write_variants(runtime::make_recipe(with_inputs_by_value(graph_, by_value), options), folder);
}

void DescribedRegion::restore(const std::string& target, const std::vector<std::size_t>& by_value,
                              const std::filesystem::path& folder) {
  const Kernel stored(with_inputs_by_value(graph_, by_value),
                      {.target = target, .exact = exact_, .kernels_from = folder});
  const std::scoped_lock lock(mutex_);
  kernels_.emplace(std::pair(target, by_value), stored);
}

void DescribedRegion::pass_by_value(std::size_t input, std::int64_t bits, SizeValues& sizes) const {
  if (bit_width(graph_.type(graph_.inputs()[input].value).dtype) < 64) {
    sizes[bits_symbol(input, 0)] = std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
  } else {
    sizes[bits_symbol(input, 0)] = static_cast<std::uint32_t>(bits);
    sizes[bits_symbol(input, 1)] = static_cast<std::uint32_t>(bits >> 32);
  }
}

Graph DescribedRegion::unfused() const { return exact_ ? graph_ : widened(graph_); }

}  // namespace fusible::python
