#include "runtime/fragments.h"

#include <algorithm>
#include <memory>

#include "graph/symbols.h"
#include "kernel/index/expression.h"
#include "rewrite/change.h"
#include "support/hash.h"

namespace fusible::runtime {
namespace {

/// The axes from the outermost in memory to the innermost. Those of length 1 keep their places.
std::vector<std::int64_t> memory_order(const TensorType& type) {
  std::vector<std::int64_t> order;
  std::vector<std::int64_t> long_axes;
  for (int axis = 0; axis < type.rank(); ++axis) {
    order.push_back(axis);
    if (type.dim(axis) != 1) long_axes.push_back(axis);
  }
  if (std::ranges::any_of(long_axes, [&](std::int64_t axis) { return type.stride(axis) == 0; })) return order;
  std::ranges::stable_sort(long_axes, std::greater(),
                           [&](std::int64_t axis) { return kernel::typical(type.stride(axis)); });
  for (auto next = long_axes.begin(); std::int64_t& axis : order) {
    if (type.dim(axis) != 1) axis = *next++;
  }
  return order;
}

}  // namespace

std::size_t structure_hash(const Graph& graph, const Fragment& fragment) {
  std::size_t seed = 0;
  bool has_symbols = false;
  const auto add = [&](std::size_t part) { seed = hash_combine(seed, part); };
  const auto add_sizes = [&](const Shape& sizes) {
    add(sizes.size());
    for (const Size& size : sizes) {
      add(size.hash());
      has_symbols = has_symbols || !size.is_constant();
    }
  };
  std::vector<ValueId> seen;
  seen.reserve(2 * fragment.nodes.size());
  const auto add_value = [&](ValueId value, bool is_stored) {
    const auto found = std::find(seen.rbegin(), seen.rend(), value);
    add(static_cast<std::size_t>(found - seen.rbegin()));
    if (found != seen.rend()) return;
    seen.push_back(value);
    if (!value) return;
    const TensorType& type = graph.type(value);
    add(static_cast<std::size_t>(type.dtype) * 2 + (is_stored ? 1 : 0));
    if (type.shape) add_sizes(*type.shape);
    if (is_stored) add_sizes(type.strides);
  };
  SourceId source;
  for (const Node* node : fragment.nodes) {
    // The host's time for a product depends on which nodes one operator computes.
    add(static_cast<std::size_t>(node->primitive) * 2 + (node->source && node->source == source ? 1 : 0));
    source = node->source;
    for (const auto& [name, datum] : node->attributes) add(datum.hash());
    for (const ValueId input : node->inputs) add_value(input, true);
    for (const ValueId output : node->outputs) add_value(output, contains(fragment.outputs, output));
  }
  if (!has_symbols) return seed;
  for (const auto& [symbol, facts] : graph.facts.symbols()) {
    for (const std::int64_t fact : {facts.range.least.value_or(-1), facts.range.most.value_or(-1), facts.divisor})
      add(static_cast<std::size_t>(fact));
  }
  return seed;
}

Graph laid_out_graph(const Graph& graph, const Fragment& fragment) {
  const auto body = std::make_shared<Region>();
  Node region{.primitive = Primitive::region, .outputs = fragment.outputs, .region = body};
  std::vector<ValueId> known;
  for (const Node* node : fragment.nodes) {
    Node& member = body->nodes.emplace_back(*node);
    std::erase(member.inputs, ValueId{});
    std::erase(member.outputs, ValueId{});
    for (const ValueId input : member.inputs) {
      if (contains(known, input)) continue;
      known.push_back(input);
      region.inputs.push_back(input);
    }
    known.insert(known.end(), member.outputs.begin(), member.outputs.end());
  }
  Graph alone = unqualified_region_graph(graph, std::move(region));

  const std::vector<NodeId> nodes = alone.nodes();
  for (const GraphOutput& output : std::vector(alone.outputs())) {
    const TensorType type = alone.type(output.value);
    if (!type.is_known() || type.strides.empty()) continue;
    const std::vector<std::int64_t> order = memory_order(type);
    if (std::ranges::is_sorted(order)) continue;
    Shape shape;
    for (const std::int64_t axis : order) shape.push_back(type.dim(axis));
    const ValueId ordered = alone.add_value({type.dtype, std::move(shape)});
    alone.insert({.primitive = Primitive::transpose,
                  .inputs = {output.value},
                  .outputs = {ordered},
                  .attributes = {{"perm", order}}});
    const std::vector<NodeId> readers = alone[output.value].users;
    alone.replace(output.value, ordered, readers);
  }
  for (const NodeId node : nodes) {
    for (const ValueId value : alone[node].outputs)
      alone.set_type(value, {alone.type(value).dtype, alone.type(value).shape});
  }
  return alone;
}

}  // namespace fusible::runtime
