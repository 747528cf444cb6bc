#include "explain/picture.h"

#include <fmt/format.h>

#include "explain/excerpt.h"
#include "fusible/graph_text.h"
#include "rewrite/change.h"

namespace fusible {
namespace {

/// The type with its symbols blanked, so that layers compare equal although each one's cache may have its own symbol.
std::string form_of(const TensorType& type) {
  std::string form(to_string(type.dtype));
  for (const Size& size : type.shape.value_or(Shape{})) form += size.is_constant() ? " " + to_string(size) : " _";
  return form;
}

std::string typed_name(const Graph& graph, ValueId value) {
  return fmt::format("{}: {}", value_text(graph, value), to_string(graph.type(value)));
}

Picture::Box box_of_node(const Graph& graph, const Node& node) {
  Picture::Box box{.op = node.op.empty() ? std::string(to_string(node.primitive)) : node.op,
                   .name = display_name(graph, node),
                   .text = node_text(graph, node),
                   .origin = origin_text(graph, node),
                   .is_region = node.region != nullptr};
  if (node.region) {
    box.op = node.region->rule;
    for (const Node& member : node.region->nodes)
      box.text += is_generated(member) ? "" : "\n  " + node_text(graph, member);
  }
  box.form = box.op;
  for (const ValueId input : node.inputs) {
    if (!input) continue;
    box.form += ", " + form_of(graph.type(input));
    const Node* producer = graph.producer(input);
    if (producer != nullptr && producer->primitive == Primitive::weight)
      box.weights.push_back(typed_name(graph, input));
  }
  return box;
}

}  // namespace

Picture::Picture(const Graph& graph) {
  std::map<ValueId, Operand> makers;
  const auto add = [&](Box box, const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      if (!value) continue;
      makers[value] = {boxes.size(), box.results.size()};
      box.results.push_back({value_text(graph, value), to_string(graph.type(value)), graph[value].output_count > 0});
    }
    boxes.push_back(std::move(box));
  };
  for (const GraphInput& input : graph.inputs()) {
    add({.op = "input",
         .name = graph[input.value].name,
         .text = typed_name(graph, input.value),
         .form = form_of(graph.type(input.value))},
        {input.value});
  }
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (is_generated(node) || node.primitive == Primitive::weight) continue;
    Box box = box_of_node(graph, node);
    for (const ValueId input : node.inputs) {
      const auto maker = makers.find(input);
      if (maker != makers.end() && !contains(box.operands, maker->second)) box.operands.push_back(maker->second);
    }
    box_of[id] = boxes.size();
    add(std::move(box), node.outputs);
  }
}

std::map<std::size_t, std::size_t> successors(const WhyResult& result, const Picture& before, const Picture& after) {
  std::map<ValueId, std::size_t> holders;
  for (const auto& [node, box] : after.box_of) {
    if (!result.after[node].region) continue;
    for (const Node& member : result.after[node].region->nodes) holders.emplace(member.outputs[0], box);
  }
  std::map<std::size_t, std::size_t> next;
  for (std::size_t input = 0; input < result.before.inputs().size(); ++input) next[input] = input;
  for (const auto& [node, box] : before.box_of) {
    const std::vector<ValueId>& outputs = result.before[node].outputs;
    const ValueId value = outputs.empty() ? ValueId{} : result.after.resolve(outputs[0]);
    const auto maker = after.box_of.find(value ? result.after[value].producer : node);
    if (maker != after.box_of.end()) {
      next[box] = maker->second;
    } else if (holders.contains(value)) {
      next[box] = holders.at(value);
    }
  }
  return next;
}

}  // namespace fusible
