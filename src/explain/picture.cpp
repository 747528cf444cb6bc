#include "explain/picture.h"

#include <fmt/format.h>

#include "explain/excerpt.h"
#include "fusible/graph_text.h"
#include "rewrite/change.h"

namespace fusible {

Picture::Picture(const Graph& graph) {
  std::map<ValueId, std::size_t> makers;
  for (const GraphInput& input : graph.inputs()) {
    makers[input.value] = boxes.size();
    boxes.push_back(
        {.op = "input",
         .name = graph[input.value].name,
         .text = fmt::format("{}: {}", value_text(graph, input.value), to_string(graph.type(input.value)))});
  }
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    if (is_generated(node) || node.primitive == Primitive::weight) continue;
    Box box{.op = node.op.empty() ? std::string(to_string(node.primitive)) : node.op,
            .name = display_name(graph, node),
            .text = node_text(graph, node),
            .origin = origin_text(graph, node),
            .is_region = node.region != nullptr};
    if (node.region) {
      box.op = node.region->rule;
      for (const Node& member : node.region->nodes)
        box.text += is_generated(member) ? "" : "\n  " + node_text(graph, member);
    }
    for (const ValueId input : node.inputs) {
      const auto maker = makers.find(input);
      if (maker != makers.end() && !contains(box.operands, maker->second)) box.operands.push_back(maker->second);
    }
    for (const ValueId output : node.outputs) makers[output] = boxes.size();
    box_of[id] = boxes.size();
    boxes.push_back(std::move(box));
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
