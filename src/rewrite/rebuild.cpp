#include "rewrite/rebuild.h"

#include <algorithm>

#include "graph/primitives.h"
#include "lang/expr.h"
#include "lang/host_ops.h"
#include "match/matcher.h"
#include "rewrite/change.h"

namespace fusible {
namespace {

ValueId mapped(std::span<const std::pair<ValueId, ValueId>> mapping, ValueId value) {
  const auto found = std::ranges::find(mapping, value, &std::pair<ValueId, ValueId>::first);
  return found == mapping.end() ? ValueId{} : found->second;
}

/// Adapts a reshape from `before` to `result` to a new operand `now`. Leading and trailing dimensions that passed
/// through still do: [t, 64] to [t, 8, 8] takes [u, 64] to [u, 8, 8].
Shape reshaped_alike(const Shape& before, Shape result, const Shape& now) {
  if (before.size() != now.size()) throw Error("the rank has changed");
  const std::size_t shared = std::min(before.size(), result.size());
  std::size_t front = 0;
  std::size_t back = 0;
  for (; front < shared && before[front] == result[front]; ++front) result[front] = now[front];
  for (; front + back < shared && before[before.size() - 1 - back] == result[result.size() - 1 - back]; ++back) {
    result[result.size() - 1 - back] = now[now.size() - 1 - back];
  }
  // Of those that were split or merged, the outermost takes up the difference.
  while (front + back + 1 < result.size() && result[front] == 1) ++front;
  if (front + back < result.size() && product(result) != product(now)) result[front] = -1;
  return result;
}

Shape broadcast_alike(const Shape& before, Shape result, const Shape& now) {
  if (before.size() != now.size()) throw Error("the rank has changed");
  const std::size_t added = result.size() - before.size();
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i] == result[added + i]) result[added + i] = now[i];
  }
  return result;
}

/// The node's attributes for an operand that may have another shape.
Attributes attributes_for(const Node& node, const TensorType& before, const TensorType& now) {
  Attributes attributes = node.attributes;
  if (attributes.find("stop") != nullptr) attributes.set("stop", argument_for(node, "stop"));
  if (before.shape == now.shape) return attributes;
  if (node.primitive == Primitive::reshape || node.primitive == Primitive::broadcast) {
    const auto alike = node.primitive == Primitive::reshape ? reshaped_alike : broadcast_alike;
    attributes.set("shape", alike(before.dims(), attributes["shape"].sizes(), now.dims()));
  } else if (node.primitive == Primitive::slice || node.primitive == Primitive::slice_scatter) {
    const std::int64_t axis = attributes["axis"].integer();
    if (before.dim(axis) != now.dim(axis)) throw Error("the sliced axis has changed");
  }
  return attributes;
}

}  // namespace

Rebuilder::Rebuilder(const Program& program, const Candidate& match, Builder& builder, Source own)
    : program_(program),
      match_(match),
      builder_(builder),
      graph_(builder.graph()),
      own_(std::move(own)),
      times_rebuilt_(match.instances.size()) {}

std::optional<std::vector<Datum>> Rebuilder::rebuild(const Expr& call, std::span<const Datum> arguments) {
  const Expr::Call& written = std::get<Expr::Call>(call.form);
  const Instance* instance = closest_instance(std::get<DefinitionId>(written.callee), arguments);
  if (instance == nullptr) return std::nullopt;
  const std::size_t before = builder_.added().size();
  try {
    if (std::optional<Mapping> mapping = map_arguments(*instance, written, arguments)) {
      std::vector<Datum> results;
      for (const ValueId result : instance->results) results.emplace_back(copy(result, *mapping));
      return results;
    }
  } catch (const Error&) {
    // The nodes do not fit the new arguments, but the op's first spelling may.
    in_operator_ = false;
    builder_.end_source({});
    builder_.begin_source(own_);
  }
  builder_.roll_back(before);
  const Definition& definition = program_[instance->definition];
  if (definition.kind == Definition::Kind::pattern && definition.spellings.size() > 1) {
    throw Error("'" + definition.name +
                "' cannot be rebuilt on these arguments, and its first choice may mean something else");
  }
  return std::nullopt;
}

/// Of several, the one that shares most arguments with the call; among equals, each in turn.
const Instance* Rebuilder::closest_instance(DefinitionId definition, std::span<const Datum> arguments) {
  std::optional<std::pair<int, int>> best_score;
  std::size_t best = 0;
  for (std::size_t i = 0; i < match_.instances.size(); ++i) {
    const Instance& instance = match_.instances[i];
    if (instance.definition != definition) continue;
    std::pair score(0, -times_rebuilt_[i]);
    for (std::size_t k = 0; k < arguments.size(); ++k) score.first += instance.arguments[k] == arguments[k] ? 1 : 0;
    if (best_score >= score) continue;
    best_score = score;
    best = i;
  }
  if (!best_score) return nullptr;
  ++times_rebuilt_[best];
  return &match_.instances[best];
}

std::optional<Rebuilder::Mapping> Rebuilder::map_arguments(const Instance& instance, const Expr::Call& call,
                                                           std::span<const Datum> arguments) {
  if (contains(instance.results, ValueId{})) return std::nullopt;
  Mapping mapping;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    // An argument that is left out takes its default, or else stays as it was matched.
    const std::optional<Expr>& fallback = program_[instance.definition].parameters[i].fallback;
    const auto* literal = fallback ? std::get_if<Expr::Literal>(&fallback->form) : nullptr;
    if (is_omitted(call.arguments[i]) && literal == nullptr) continue;
    const Datum& given = is_omitted(call.arguments[i]) ? literal->value : arguments[i];
    if (given.is_none() || instance.arguments[i].get_if<ValueId>() == nullptr) {
      if (given == instance.arguments[i]) continue;
      return std::nullopt;
    }
    const ValueId from = instance.arguments[i].value();
    ValueId to = from;
    if (const auto* value = given.get_if<ValueId>()) {
      to = *value;
    } else if (!equals_literal(graph_, from, given.number())) {
      to = builder_.scalar(given, graph_.type(from).dtype);
    }
    if (const ValueId earlier = mapped(mapping, from); earlier && earlier != to) return std::nullopt;
    const TensorType& old = graph_.type(from);
    const TensorType& now = graph_.type(to);
    if (to != from && contains(instance.computed, from)) return std::nullopt;
    if (old.shape != now.shape && (instance.reads_sizes || (instance.counts_axes && old.rank() != now.rank()))) {
      return std::nullopt;
    }
    if (to != from && splat_value(graph_, from) != nullptr) {
      // Equal constants are one value, so it may play other parts in the op, or have been folded into others.
      const auto readers =
          std::ranges::count_if(match_.nodes, [&](NodeId node) { return contains(graph_[node].inputs, from); });
      if (readers != 1 || program_[instance.definition].parameters[i].is_const) return std::nullopt;
    }
    mapping.emplace_back(from, to);
  }
  return mapping;
}

ValueId Rebuilder::copy(ValueId value, Mapping& mapping) {
  if (!value) return value;
  if (const ValueId known = mapped(mapping, value)) return known;
  const NodeId producer = graph_[value].producer;
  if (!contains(match_.nodes, producer)) return value;
  if (is_whole_operator(graph_[producer], mapping)) copy_operator(graph_[producer].source, mapping);
  if (!mapped(mapping, value)) copy_node(producer, mapping);
  return mapped(mapping, value);
}

void Rebuilder::copy_node(NodeId id, Mapping& mapping) {
  const Node node = graph_[id];
  std::vector<ValueId> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(copy(input, mapping));
  if (node.primitive != Primitive::opaque) {
    Attributes attributes = attributes_for(node, graph_.type(node.inputs[0]), graph_.type(inputs[0]));
    mapping.emplace_back(node.outputs[0], builder_.add(node.primitive, inputs, std::move(attributes)));
    return;
  }
  const auto type_of = [&](ValueId value) { return value ? graph_.type(value) : TensorType(); };
  std::vector<TensorType> types;
  if (std::ranges::equal(node.inputs, inputs, {}, type_of, type_of)) {
    for (const ValueId output : node.outputs) types.push_back(graph_.type(output));
  }
  const std::vector<ValueId> outputs = add_unopened(program_, builder_, {node.op, inputs, node.attributes, types});
  for (std::size_t i = 0; i < node.outputs.size(); ++i) mapping.emplace_back(node.outputs[i], outputs.at(i));
}

/// Whether the node is part of a foreign operator that lies wholly between the arguments and the results, and that
/// is not being copied already.
bool Rebuilder::is_whole_operator(const Node& node, const Mapping& mapping) const {
  const Source* source = opened_source(graph_, node);
  return source != nullptr && !in_operator_ && std::ranges::all_of(source->nodes, [&](NodeId part) {
           if (!graph_.is_live(part) || graph_[part].inputs.empty()) return true;
           return contains(match_.nodes, part) && !mapped(mapping, graph_[part].outputs[0]);
         });
}

/// The copy has a source of its own, so that the host gets its own operator back.
void Rebuilder::copy_operator(SourceId id, Mapping& mapping) {
  const Source original = graph_[id];
  Source source{.op = original.op, .name = own_.name, .attributes = original.attributes, .rule = own_.rule};
  for (const ValueId input : current_operands(graph_, original)) source.inputs.push_back(copy(input, mapping));
  builder_.end_source({});
  builder_.begin_source(std::move(source));
  in_operator_ = true;
  std::vector<ValueId> outputs;
  for (const ValueId output : original.outputs)
    outputs.push_back(output && graph_.is_live(output) ? copy(output, mapping) : ValueId{});
  in_operator_ = false;
  builder_.end_source(std::move(outputs));
  builder_.begin_source(own_);
}

}  // namespace fusible
