#include "verify/inputs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <set>

#include "graph/order.h"
#include "graph/primitives.h"
#include "graph/shapes.h"

namespace fusible::verify {
namespace {

double invent_float(Spread spread, Random& random) {
  switch (spread) {
    case Spread::halves:
      return static_cast<double>(random.between(-6, 6)) / 2;
    case Spread::normal:
      return random.normal();
    case Spread::positive:
      return 0.1 + std::abs(random.normal());
    case Spread::tiny:
      return 1e-3 * random.normal();
    default: {
      const double sign = random.sign();
      return sign * std::pow(10, 3 * random.fraction());
    }
  }
}

std::int64_t invent_integer(DType dtype, Spread spread, Random& random) {
  if (dtype == DType::boolean) return random.chance(0.75) ? 1 : 0;
  if (spread == Spread::positive) return bit_width(dtype) > 16 ? 1 : random.between(1, 100);
  if (spread == Spread::normal && bit_width(dtype) > 16) return random.chance(0.875) ? 1 : 0;
  const std::int64_t most = spread == Spread::halves || spread == Spread::tiny ? 6 : 127;
  return random.between(is_signed(dtype) ? -most : 0, most);
}

/// One edge serves a whole tensor, since an error beside a small one would vanish in the RMS of larger values.
double pick_edge(DType dtype, std::set<double> edges, Random& random) {
  for (const int bits : {7, 8, 15, 16, 31, 32}) {
    if (is_integer(dtype) && bits + 1 < bit_width(dtype)) edges.insert(std::ldexp(1.0, bits));
  }
  return edges.empty() ? 1 : random.pick(edges);
}

double invent_beside(double edge, DType dtype, Random& random) {
  const double distance =
      is_float(dtype) ? edge * random.pick({0.0, 0.0625, 0.5}) : random.pick({0.0, 1.0, 2.0, edge / 2});
  const double magnitude = edge + random.sign() * distance;
  return is_signed(dtype) ? random.sign() * magnitude : magnitude;
}

/// What the graph does with an integer value.
struct IndexUse {
  std::int64_t limit = std::numeric_limits<std::int64_t>::max();  // it indexes an axis of this length
  bool rises = false;                                             // it holds a product's offsets
  bool is_distinct = false;  // it says where to write, and of two writes to one place either may win
};

std::vector<IndexUse> index_uses(const Graph& graph, const SizeValues& values) {
  std::vector<IndexUse> uses(graph.value_slots());
  const auto narrow = [&](ValueId value, IndexUse by) {
    IndexUse& use = uses[value.index];
    use = {std::min(use.limit, by.limit), use.rises || by.rises, use.is_distinct || by.is_distinct};
  };
  for (const Node* node : all_nodes(graph) | std::views::reverse) {
    using enum Primitive;
    const auto length = [&](std::int64_t axis) { return graph.type(node->inputs[0]).dim(axis).evaluate(values); };
    const Primitive primitive = node->primitive;
    if (primitive == gather || primitive == take_along || primitive == put_along || primitive == scatter) {
      const bool replaces = primitive == scatter || (primitive == put_along && !combining_primitive(node->attributes));
      narrow(node->inputs[1], {.limit = length(node->attributes["axis"].integer()), .is_distinct = replaces});
    } else if (primitive == matmul && node->inputs.size() == 3) {
      narrow(node->inputs[2], {.limit = length(0) + 1, .rises = true});
    }
    const bool passes_on = info(primitive).family == Family::view || primitive == cast || primitive == select;
    for (const ValueId input : node->inputs) {
      if (passes_on && (primitive != gather || input == node->inputs[0])) narrow(input, uses[node->outputs[0].index]);
    }
  }
  return uses;
}

Tensor invent_indices(DType dtype, Extents shape, IndexUse use, Random& random) {
  Tensor tensor(dtype, std::move(shape));
  const auto most = static_cast<std::int64_t>(std::clamp(static_cast<double>(use.limit - 1), 0.0, largest(dtype)));
  Extents indices(tensor.count());
  std::set<std::int64_t> taken;
  for (std::int64_t& index : indices) {
    do {
      index = random.between(0, most);
    } while (use.is_distinct && std::ssize(taken) <= most && !taken.insert(index).second);
  }
  if (use.rises && !indices.empty()) {
    std::ranges::sort(indices);
    indices.front() = 0;
  }
  for (std::int64_t i = 0; i < tensor.count(); ++i) tensor.set_integer(i, indices[i]);
  return tensor;
}

/// By value: whether all ranks must hold the same. A product is where a rank's own weights come in.
std::vector<bool> replicated_values(const Graph& graph) {
  std::vector<bool> replicated(graph.value_slots());
  const auto is_replicated = [&](ValueId value) { return value && replicated[value.index]; };
  const std::vector<const Node*> nodes = all_nodes(graph);
  for (const Node* node : nodes) {
    const Primitive primitive = node->primitive;
    replicated[node->outputs[0].index] = primitive == Primitive::all_reduce || primitive == Primitive::all_gather ||
                                         (!runs_once(primitive) && std::ranges::any_of(node->inputs, is_replicated));
  }
  for (const Node* node : nodes | std::views::reverse) {
    if (info(node->primitive).family == Family::collective || !is_replicated(node->outputs[0])) continue;
    for (const ValueId input : node->inputs) replicated[input.index] = true;
  }
  // What the ranks sum is each rank's own, whatever else reads it.
  for (const Node* node : nodes) {
    if (node->primitive == Primitive::all_reduce || node->primitive == Primitive::reduce_scatter) {
      replicated[node->inputs[0].index] = false;
    }
  }
  return replicated;
}

}  // namespace

Tensor invent_tensor(DType dtype, std::vector<std::int64_t> shape, Spread spread, Random& random,
                     const std::set<double>& thresholds) {
  Tensor tensor(dtype, std::move(shape));
  const bool has_edges = spread == Spread::edges && dtype != DType::boolean && dtype != DType::f8e8m0;
  const double edge = has_edges ? pick_edge(dtype, thresholds, random) : 0;
  for (std::int64_t i = 0; i < tensor.count(); ++i) {
    if (has_edges) {
      tensor.set(i, std::clamp(invent_beside(edge, dtype, random), -largest(dtype), largest(dtype)));
    } else if (is_float(dtype)) {
      tensor.set(i, round_to(invent_float(dtype == DType::f8e8m0 ? Spread::positive : spread, random), dtype, true));
    } else {
      tensor.set_integer(i, invent_integer(dtype, spread, random));
    }
  }
  return tensor;
}

Ranks invent_inputs(const Graph& graph, const SizeValues& sizes, Spread spread, Random& random, std::size_t ranks,
                    const std::set<double>& thresholds) {
  const std::vector<IndexUse> uses = index_uses(graph, sizes);
  const std::vector<bool> replicated = replicated_values(graph);
  const auto invent = [&](const GraphInput& input) {
    if (input.fallback) return (*input.fallback)();
    const TensorType& type = graph.type(input.value);
    const IndexUse use = uses[input.value.index];
    Extents shape = extents_of(type.dims(), sizes);
    return is_integer(type.dtype) && use.limit != IndexUse().limit
               ? invent_indices(type.dtype, std::move(shape), use, random)
               : invent_tensor(type.dtype, std::move(shape), spread, random, thresholds);
  };
  Ranks inputs(ranks);
  for (const GraphInput& input : graph.inputs()) {
    inputs[0].push_back(invent(input));
    for (std::size_t rank = 1; rank < ranks; ++rank) {
      inputs[rank].push_back(replicated[input.value.index] ? inputs[0].back() : invent(input));
    }
  }
  return inputs;
}

void invent_weights(Graph& graph, Random& random) {
  for (const NodeId id : graph.nodes()) {
    if (graph[id].primitive != Primitive::weight || graph[id].weight) continue;
    Node node = graph[id];
    const TensorType& type = graph.type(node.outputs[0]);
    node.weight = std::make_shared<const TensorLoader>(
        [dtype = type.dtype, shape = extents_of(type.dims(), {}), seed = random.bits()] {
          Random own(seed);
          Tensor tensor = invent_tensor(dtype, shape, Spread::normal, own);
          // Products then keep the scale of their inputs, as in a trained model.
          const double scale = shape.size() > 1 && is_float(dtype) ? 1 / std::sqrt(shape[shape.size() - 2]) : 1;
          for (std::int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, tensor.at(i) * scale);
          return tensor;
        });
    graph.insert(std::move(node), id);
    graph.remove(id);
  }
}

}  // namespace fusible::verify
