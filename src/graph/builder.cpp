#include "graph/builder.h"

#include <algorithm>
#include <utility>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/fold.h"
#include "graph/primitives.h"
#include "graph/scalar.h"
#include "graph/shapes.h"
#include "graph/simplify.h"
#include "support/hash.h"
#include "support/text.h"

namespace fusible {
namespace {

std::size_t hash_of(const Node& node) {
  std::size_t seed = hash_combine(1, static_cast<std::size_t>(node.primitive));
  if (info(node.primitive).commutative) {
    const auto [low, high] = std::minmax(node.inputs[0].index, node.inputs[1].index);
    return hash_combine(hash_combine(seed, low), high);
  }
  for (const ValueId input : node.inputs) seed = hash_combine(seed, input.index);
  for (const auto& [name, datum] : node.attributes) seed = hash_combine(seed, datum.hash());
  return seed;
}

bool gives_same_value(const Node& a, const Node& b) {
  return a.primitive == b.primitive && a.attributes == b.attributes &&
         (a.inputs == b.inputs || (info(a.primitive).commutative && std::ranges::is_permutation(a.inputs, b.inputs)));
}

/// Drops the attributes that are none, and throws on one that the primitive does not have.
void check_attributes(const PrimitiveInfo& primitive, Attributes& attributes) {
  if (std::ranges::any_of(attributes, [](const Attributes::Entry& entry) { return entry.second.is_none(); })) {
    Attributes given;
    for (const auto& [name, datum] : attributes) {
      if (!datum.is_none()) given.set(name, datum);
    }
    attributes = std::move(given);
  }
  for (const auto& [name, datum] : attributes) {
    if (std::ranges::count(primitive.attributes, name, &AttributeInfo::name) == 0) {
      throw Error(fmt::format("there is no attribute '{}'", printable(name)));
    }
  }
}

void check_operands(const Graph& graph, const PrimitiveInfo& primitive, std::vector<ValueId>& inputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  if (inputs.size() < primitive.required_operands ||
      (inputs.size() > primitive.operands.size() && primitive.primitive != Primitive::concat)) {
    throw Error(
        fmt::format("expected {}, but found {}", counted(primitive.required_operands, "operand"), inputs.size()));
  }
  for (const ValueId input : inputs) {
    if (!input) throw Error("an operand is missing");
    if (!graph.type(input).is_known()) {
      throw Error(fmt::format("an operand's type is not fully known: {}", to_string(graph.type(input))));
    }
  }
}

TensorType infer_type(const Graph& graph, Node& node) {
  boost::container::small_vector<const TensorType*, 4> operands;
  for (const ValueId input : node.inputs) operands.push_back(&graph.type(input));
  return info(node.primitive).infer({operands.data(), operands.size()}, node.attributes, graph.facts);
}

/// Lowers `pow` on operands of different types, as ONNX allows, to casts around a `pow` in a common type.
ValueId mixed_power(Builder& builder, ValueId base, ValueId exponent) {
  const Graph& graph = builder.graph();
  const auto cast = [&](ValueId x, DType to) { return builder.add(Primitive::cast, {x}, {{"to", to}}); };
  const DType result = graph.type(base).dtype;
  const DType other = graph.type(exponent).dtype;
  const Datum* splat = splat_value(graph, exponent);
  const bool is_exact =
      splat != nullptr && constant_number(*splat) && round_to(splat->number(), result) == splat->number();

  DType common = is_float(result) && other != DType::f64 ? DType::f32 : DType::f64;
  if (!is_float(result) && !is_float(other)) common = DType::i64;
  if (converts_exactly(other, result) || result == DType::f64 || is_exact) common = result;
  return cast(builder.add(Primitive::pow, {cast(base, common), cast(exponent, common)}), result);
}

}  // namespace

struct Builder::State {
  Graph& graph;
  NodeId anchor;
  SourceId source;
  std::vector<NodeId> added;
  std::vector<NodeId> effects;
  boost::unordered_flat_map<std::size_t, NodeId> by_hash;  // for CSE; a collision only misses a merge
  bool simplifies = true;
  AsWritten kept;

  [[nodiscard]] bool is_kept(const Node& node) const {
    const Node* inner = kept.pairs.empty() || node.inputs.empty() ? nullptr : graph.producer(node.inputs[0]);
    const bool is_pair = inner != nullptr && inner->primitive == node.primitive;
    const auto is_hosts = [&](ValueId input) {
      return !source || std::ranges::count(graph[source].inputs, input) != 0;
    };
    const auto has = [&](const std::vector<Primitive>& steps) {
      return std::ranges::count(steps, node.primitive) != 0;
    };
    return ((is_pair && has(kept.pairs)) || has(kept.identities)) && std::ranges::all_of(node.inputs, is_hosts);
  }

  /// The last node with side effects. No simplification or CSE reaches across it.
  [[nodiscard]] NodeId barrier() const { return effects.empty() ? NodeId() : effects.back(); }

  NodeId append(Node node) {
    node.source = source;
    const NodeId id = graph.insert(std::move(node), anchor && !added.empty() ? added.back() : anchor);
    added.push_back(id);
    if (source) graph.edit(source).nodes.push_back(id);
    if (graph[id].has_effects) effects.push_back(id);
    return id;
  }

  NodeId append(Node node, TensorType type) {
    node.outputs = {graph.add_value(std::move(type))};
    return append(std::move(node));
  }

  NodeId find_or_append(Node node, TensorType type) {
    if (info(node.primitive).family == Family::collective) return append(std::move(node), std::move(type));
    NodeId& known = by_hash[hash_of(node)];
    const bool is_usable = known && graph.is_live(known) && (!barrier() || barrier() < known);
    if (!is_usable || !gives_same_value(graph[known], node)) known = append(std::move(node), std::move(type));
    return known;
  }
};

Builder::Builder(Graph& graph, NodeId anchor) : state_(std::make_unique<State>(State{graph, anchor})) {}
Builder::~Builder() = default;

Graph& Builder::graph() const { return state_->graph; }
void Builder::keep_identities() { state_->simplifies = false; }
void Builder::keep_as_written(AsWritten steps) { state_->kept = std::move(steps); }
const std::vector<NodeId>& Builder::added() const { return state_->added; }

SourceId Builder::begin_source(Source source) { return state_->source = graph().add_source(std::move(source)); }

void Builder::end_source(std::vector<ValueId> outputs) {
  graph().edit(std::exchange(state_->source, {})).outputs = std::move(outputs);
}

ValueId Builder::add(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes) {
  Node node{.primitive = primitive, .inputs = std::move(inputs), .attributes = std::move(attributes)};
  TensorType type;
  const std::size_t count_before = added().size();
  try {
    check_operands(graph(), info(primitive), node.inputs);
    check_attributes(info(primitive), node.attributes);
    if (primitive == Primitive::pow && graph().type(node.inputs[0]).dtype != graph().type(node.inputs[1]).dtype) {
      return mixed_power(*this, node.inputs[0], node.inputs[1]);
    }
    type = infer_type(graph(), node);
  } catch (const Error& error) {
    roll_back(count_before);
    throw Error(fmt::format("{}: {}", to_string(primitive), error.what()));
  }
  if (state_->simplifies && !state_->is_kept(node)) {
    if (const std::optional<ValueId> simpler = simplify(*this, node, type, state_->barrier())) return *simpler;
  }
  if (const std::optional<ValueId> constant = fold(*this, node, type)) return *constant;
  return graph()[state_->find_or_append(std::move(node), std::move(type))].outputs.front();
}

std::vector<ValueId> Builder::add_opaque(std::string op, std::vector<ValueId> inputs, Attributes attributes,
                                         std::vector<TensorType> results, bool has_effects) {
  std::vector<ValueId> outputs;
  outputs.reserve(results.size());
  for (TensorType& type : results) outputs.push_back(graph().add_value(std::move(type)));
  state_->append({.has_effects = has_effects,
                  .inputs = std::move(inputs),
                  .outputs = outputs,
                  .attributes = std::move(attributes),
                  .op = std::move(op)});
  return outputs;
}

ValueId Builder::scalar(const Datum& value, DType dtype) {
  return add(Primitive::full, {}, {{"dtype", dtype}, {"narrowest", dtype}, {"shape", Datum::List()}, {"value", value}});
}

ValueId Builder::sizes(const Shape& elements, Shape shape, DType dtype) {
  return add(Primitive::sizes, {}, {{"dtype", dtype}, {"shape", shape}, {"values", elements}});
}

ValueId Builder::constant(const Tensor& tensor) {
  const Shape shape = shape_of(tensor.shape());
  if (small_count(shape) && !is_float(tensor.dtype())) {
    Shape elements;
    for (std::int64_t i = 0; i < tensor.count(); ++i) elements.emplace_back(tensor.integer_at(i));
    return sizes(elements, shape, tensor.dtype());
  }
  if (small_count(shape)) {
    const std::vector<double> elements = tensor.elements();
    const Datum first = elements.empty() ? 0.0 : elements.front();
    if (std::ranges::all_of(elements, [&](double element) { return first == element; })) {
      return add(Primitive::full, {}, {{"dtype", tensor.dtype()}, {"shape", shape}, {"value", first}});
    }
  }
  return weight({tensor.dtype(), shape}, std::make_shared<const TensorLoader>([tensor] { return tensor; }));
}

ValueId Builder::weight(TensorType type, std::shared_ptr<const TensorLoader> loader) {
  const NodeId id = state_->append({.primitive = Primitive::weight, .weight = std::move(loader)}, std::move(type));
  return graph()[id].outputs.front();
}

void Builder::roll_back(std::size_t count) {
  for (std::vector<NodeId>& added = state_->added; added.size() > count; added.pop_back()) {
    const NodeId id = added.back();
    if (const SourceId source = graph()[id].source) std::erase(graph().edit(source).nodes, id);
    if (state_->barrier() == id) state_->effects.pop_back();
    graph().remove(id);
  }
}

}  // namespace fusible
