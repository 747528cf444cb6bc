#include "onnx/weight_folding.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include "eval/evaluate.h"
#include "graph/order.h"
#include "graph/primitives.h"

namespace fusible::onnx {
namespace {

/// Enough for a cast from f16 to f32, but not for one from 8 bits.
constexpr std::int64_t most_growth = 2;

bool has_symbol(const Datum& datum) {
  if (const auto* items = datum.get_if<Datum::List>()) return std::ranges::any_of(*items, has_symbol);
  return datum.get_if<Size>() != nullptr && !datum.size().is_constant();
}

/// Whether the evaluator can run the node with nothing but its operands.
bool is_self_contained(const Graph& graph, const Node& node) {
  const Family family = info(node.primitive).family;
  if (family == Family::foreign || family == Family::collective || node.has_effects) return false;
  if (node.primitive == Primitive::weight && !(node.weight && *node.weight)) return false;
  const auto is_fixed = [&](ValueId output) {
    return graph.type(output).is_known() && graph.type(output).count().is_constant();
  };
  return std::ranges::all_of(node.outputs, is_fixed) &&
         std::ranges::none_of(node.attributes, has_symbol, &Attributes::Entry::second);
}

}  // namespace

WeightFolding::WeightFolding(const Graph& graph, const OnnxOrigin& origin, std::int64_t most_bytes)
    : graph_(graph), most_bytes_(most_bytes) {
  std::set<std::string_view> sparse;  // they are never read
  for (const Scope& scope : origin.scopes) {
    for (const auto& tensor : scope.proto->sparse_initializer()) sparse.insert(tensor.values().name());
  }
  for (const Node* node : all_nodes(graph)) {
    if (node->primitive != Primitive::weight || !sparse.contains(graph[node->outputs.front()].name))
      consider(*node, origin.definitions.size());
  }
}

void WeightFolding::consider(const Node& node, std::size_t original_values) {
  if (!std::ranges::all_of(node.inputs, [&](ValueId input) { return known_.contains(input); })) return;
  if (!is_self_contained(graph_, node)) return;
  std::string key = fmt::format("{} {}", to_string(node.primitive), fmt::ptr(node.weight.get()));
  for (const auto& [name, datum] : node.attributes) key += fmt::format(" {}={}", name, to_string(datum));
  bool follows_rewrite = !node.inputs.empty() && node.outputs.front().index >= original_values && node.source &&
                         !graph_[node.source].rule.empty();
  for (const ValueId input : node.inputs) {
    key += fmt::format(" {}", known_.at(input).identity);
    follows_rewrite |= known_.at(input).follows_rewrite;
  }
  for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
    const std::size_t identity = identities_.emplace(fmt::format("{} {}", slot, key), identities_.size()).first->second;
    known_.emplace(node.outputs[slot], Known{&node, identity, follows_rewrite});
  }
}

std::vector<const Node*> WeightFolding::recipe(ValueId value) const {
  std::vector<const Node*> nodes;
  std::set<const Node*> seen;
  std::vector<std::pair<const Node*, std::size_t>> path{{known_.at(value).node, 0}};  // with the next operand
  while (!path.empty()) {
    auto& [node, slot] = path.back();
    if (slot == node->inputs.size()) {
      nodes.push_back(node);
      path.pop_back();
    } else if (const Node* operand = known_.at(node->inputs[slot++]).node; seen.insert(operand).second) {
      path.emplace_back(operand, 0);
    }
  }
  return nodes;
}

bool WeightFolding::folds(ValueId value) const {
  const auto known = known_.find(value);
  if (known == known_.end() || !known->second.follows_rewrite) return false;
  const auto [verdict, is_new] = verdicts_.try_emplace(value);
  if (!is_new) return verdict->second;
  std::int64_t weight_bytes = 0;
  for (const Node* node : recipe(value)) {
    if (node->primitive == Primitive::weight) weight_bytes += graph_.type(node->outputs.front()).bytes().offset();
  }
  const std::int64_t room = std::max(most_growth * weight_bytes, small_tensor_bytes);
  verdict->second = weight_bytes > 0 && weight_bytes <= most_bytes_ && graph_.type(value).bytes().offset() <= room;
  return verdict->second;
}

bool WeightFolding::folds_any() const {
  return std::ranges::any_of(std::views::keys(known_), [&](ValueId value) { return folds(value); });
}

std::set<std::string> WeightFolding::weights_left() const {
  std::set<std::string> names;
  for (const auto& [value, known] : known_) {
    if (!known.follows_rewrite || folds(value)) continue;
    for (const Node* node : recipe(value)) {
      if (node->primitive == Primitive::weight) names.insert(graph_[node->outputs.front()].name);
    }
  }
  return names;
}

std::string WeightFolding::stem(ValueId value) const {
  const std::vector<const Node*> nodes = recipe(value);
  const std::string& name = graph_[(*std::ranges::find(nodes, Primitive::weight, &Node::primitive))->outputs[0]].name;
  return name.empty() ? "weight" : name;
}

Tensor WeightFolding::compute(ValueId value) const {
  const auto body = std::make_shared<Region>();
  for (const Node* node : recipe(value)) body->nodes.push_back(*node);
  return evaluate_node(graph_, {.primitive = Primitive::region, .outputs = {value}, .region = body}, {}, {}).front();
}

}  // namespace fusible::onnx
