#include "onnx/regroup.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <set>
#include <utility>

namespace fusible::onnx {

void regroup(Graph& graph, std::span<const NodeId> body, std::string rule, Source call) {
  Region region{.rule = std::move(rule)};
  std::vector<ValueId> outputs = call.outputs;
  std::erase(outputs, ValueId{});
  std::set<ValueId> needed(outputs.begin(), outputs.end());
  std::set<ValueId> inside;
  for (const NodeId id : std::views::reverse(body)) {
    const Node& node = graph[id];
    if (node.primitive == Primitive::opaque) return;
    if (node.primitive == Primitive::weight || !needed.contains(node.outputs.front())) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    inside.insert(node.outputs.front());
    region.nodes.push_back(node);
  }
  const auto is_own = [&](ValueId output) {
    return inside.contains(output) && std::ranges::count(outputs, output) == 1;
  };
  if (outputs.empty() || !std::ranges::all_of(outputs, is_own)) return;
  std::ranges::reverse(region.nodes);

  Node fused{.primitive = Primitive::region, .source = graph.add_source(std::move(call)), .outputs = outputs};
  for (const Node& member : region.nodes) {
    for (const ValueId input : member.inputs) {
      if (!inside.contains(input) && std::ranges::count(fused.inputs, input) == 0) fused.inputs.push_back(input);
    }
  }
  for (const NodeId id : body) {
    if (graph[id].primitive != Primitive::weight) graph.remove(id);
  }
  fused.region = std::make_shared<const Region>(std::move(region));
  const SourceId source = fused.source;
  const NodeId id = graph.insert(std::move(fused));
  graph.edit(source).nodes = {id};
}

}  // namespace fusible::onnx
