#include "rewrite/rank_load.h"

#include <algorithm>

#include "graph/primitives.h"

namespace fusible {
namespace {

/// No spelling of a norm has more steps from a cast to its reduction, or from there to the root.
constexpr int most_steps_upstream = 16;

/// The bytes that one rank sends under the ring algorithm, which is bandwidth-optimal.
Size sent_by(const Graph& graph, const Node& collective, const Attributes& options) {
  const Datum& stated = collective.attributes["world_size"];
  const Size* ranks = (stated.is_none() ? options["world_size"] : stated).get_if<Size>();
  if (ranks == nullptr || *ranks == 0) return 0;
  const Size to_all = graph.type(collective.inputs[0]).bytes() * (*ranks - 1);
  if (collective.primitive == Primitive::all_gather) return to_all;
  return floor_div(collective.primitive == Primitive::all_reduce ? 2 * to_all : to_all, *ranks);
}

const Node* member_making(const Region& region, ValueId value) {
  const auto found = std::ranges::find(region.nodes, value, [](const Node& node) { return node.outputs[0]; });
  return found != region.nodes.end() ? &*found : nullptr;
}

/// The first node that `is_wanted`, going up through pointwise nodes and views by the first operand that is no
/// constant.
template <class Wanted>
const Node* upstream(const Graph& graph, const Region* region, const Node* node, Wanted is_wanted) {
  const auto is_computed = [&](ValueId value) {
    const Node* producer = graph.producer(value);
    return producer == nullptr || info(producer->primitive).family != Family::generator;
  };
  for (int step = 0; step < most_steps_upstream; ++step) {
    const auto operand = std::ranges::find_if(node->inputs, is_computed);
    if (operand == node->inputs.end()) return nullptr;
    const Node* member = region != nullptr ? member_making(*region, *operand) : nullptr;
    node = member != nullptr ? member : graph.producer(*operand);
    if (node != nullptr && node->region) node = member_making(*(region = node->region.get()), *operand);
    if (node == nullptr || is_wanted(*node)) return node;
    const Family family = info(node->primitive).family;
    if (family != Family::pointwise && family != Family::view) return nullptr;
  }
  return nullptr;
}

/// Recognises a norm by its `sqrt` of a reduction, and gives the bytes of the reduced tensor, counted before any
/// upcast.
Size normalized_by(const Graph& graph, const Region* region, const Node& root) {
  const Node* reduction =
      upstream(graph, region, &root, [](const Node& it) { return info(it.primitive).family == Family::reduction; });
  if (reduction == nullptr) return 0;
  TensorType type = graph.type(reduction->inputs[0]);
  const Node* cast = upstream(graph, region, reduction, [](const Node& it) { return it.primitive == Primitive::cast; });
  if (cast != nullptr && bit_width(graph.type(cast->inputs[0]).dtype) == 16) type.dtype = DType::f16;
  return type.bytes();
}

}  // namespace

bool has_collective(const Graph& graph, std::span<const NodeId> nodes) {
  return std::ranges::any_of(nodes, [&](NodeId id) { return info(graph[id].primitive).family == Family::collective; });
}

Report::Load load_of(const Graph& graph, std::span<const NodeId> nodes, const Attributes& options) {
  Report::Load load;
  const auto add = [&](const Node& node, const Region* region) {
    if (info(node.primitive).family == Family::collective) {
      load.bytes_sent = load.bytes_sent + sent_by(graph, node, options);
    } else if (node.primitive == Primitive::sqrt) {
      load.bytes_normalized = load.bytes_normalized + normalized_by(graph, region, node);
    }
  };
  for (const NodeId id : nodes) {
    add(graph[id], nullptr);
    if (const Region* region = graph[id].region.get()) {
      for (const Node& member : region->nodes) add(member, region);
    }
  }
  return {graph.facts.simplify(load.bytes_sent), graph.facts.simplify(load.bytes_normalized)};
}

Report::Load operator+(const Report::Load& a, const Report::Load& b) {
  return {a.bytes_sent + b.bytes_sent, a.bytes_normalized + b.bytes_normalized};
}

Report::Load operator-(const Report::Load& a, const Report::Load& b) {
  return {a.bytes_sent - b.bytes_sent, a.bytes_normalized - b.bytes_normalized};
}

}  // namespace fusible
