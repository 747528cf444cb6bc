#include "rewrite/grow.h"

#include <iterator>

#include "graph/primitives.h"
#include "rewrite/weigh.h"

namespace fusible {
namespace {

bool is_pointwise(const Node& node) { return info(node.primitive).family == Family::pointwise; }

/// The nodes, then `reader` with the nodes that feed only them.
std::vector<NodeId> with_reader(const Graph& graph, std::vector<NodeId> nodes, NodeId reader,
                                FunctionRef<bool(NodeId)> is_free) {
  const auto is_inside = [&](NodeId node) { return contains(nodes, node); };
  nodes.push_back(reader);
  for (std::size_t i = nodes.size() - 1; i < nodes.size() && nodes.size() < max_grown_nodes; ++i) {
    for (const ValueId operand : graph[nodes[i]].inputs) {
      const Value& value = graph[operand];
      if (!value.producer || is_inside(value.producer) || !is_free(value.producer)) continue;
      const Node& feeder = graph[value.producer];
      if (is_pointwise(feeder) && opened_source(graph, feeder) == nullptr && value.output_count == 0 &&
          std::ranges::all_of(value.users, is_inside)) {
        nodes.push_back(value.producer);
      }
    }
  }
  return nodes;
}

NodeId next_reader(const Graph& graph, const RegionPlan& plan, const std::vector<NodeId>& tried) {
  NodeId first;
  for (const ValueId output : plan.node.outputs) {
    for (const NodeId user : graph[output].users) {
      if (!is_pointwise(graph[user]) || contains(plan.members, user) || contains(tried, user)) continue;
      if (!first || graph.position(user) < graph.position(first)) first = user;
    }
  }
  return first;
}

/// Growth does not spread through a value with more readers. That is a table which all layers share, such as rope's.
constexpr std::size_t most_sibling_readers = 16;

void add_group(std::vector<GroupId>& list, const KernelGroups& groups, NodeId node) {
  const GroupId group = groups.group_of(node);
  if (group && !groups.is_library_call(group) && !contains(list, group)) list.push_back(group);
}

std::size_t computing_nodes(const Node& node) {
  if (node.region == nullptr) return is_view(node) || is_generated(node) ? 0 : 1;
  std::size_t count = 0;
  for (const Node& member : node.region->nodes) count += computing_nodes(member);
  return count;
}

/// Adds the views in front of the node's operands, back to the furthest cast, which would otherwise need a kernel of
/// its own.
void add_computed_views(const Graph& graph, const KernelGroups& groups, const Node& node,
                        std::vector<NodeId>& members) {
  for (ValueId value : node.inputs) {
    std::vector<NodeId> run;
    for (; groups.storage(value) != value && graph.is_live(groups.producer(value));
         value = graph[run.back()].inputs[0]) {
      run.push_back(groups.producer(value));
      if (graph[run.back()].primitive != Primitive::cast) continue;
      std::ranges::copy_if(run, std::back_inserter(members), [&](NodeId view) { return !contains(members, view); });
    }
  }
}

}  // namespace

RegionPlan with_readers(const Graph& graph, const Effects& effects, RegionPlan plan,
                        FunctionRef<bool(NodeId)> is_free) {
  const std::string rule = plan.node.region->rule;
  std::vector<NodeId> tried;
  while (const NodeId reader = next_reader(graph, plan, tried)) {
    if (plan.members.size() >= max_grown_nodes || tried.size() >= 4 * max_grown_nodes) {
      plan.left_out = reader;
      break;
    }
    tried.push_back(reader);
    // Taking only a cast out of a decomposed operator would leave a part that the host cannot run as that operator.
    if (!is_free(reader) || (is_view(graph[reader]) && opened_source(graph, graph[reader]) != nullptr)) continue;
    auto trial = plan_region(graph, effects, rule, with_reader(graph, plan.members, reader, is_free), plan.taken);
    auto* grown = std::get_if<RegionPlan>(&trial);
    // The reader may have brought the rest of an opened operator with it.
    if (grown != nullptr && std::ranges::all_of(grown->taken, [&](NodeId node) {
          return contains(plan.taken, node) || (is_free(node) && (is_pointwise(graph[node]) || is_view(graph[node])));
        })) {
      plan = std::move(*grown);
    }
  }
  return plan;
}

std::optional<RegionPlan> with_groups(const Graph& graph, const Effects& effects, const KernelGroups& groups,
                                      const RegionPlan& plan, const std::vector<GroupId>& wanted,
                                      FunctionRef<NodeId(NodeId)> holder) {
  std::vector<NodeId> reached;
  for (const Node& member : plan.node.region->nodes) reached.push_back(groups.producer(member.outputs[0]));
  std::erase(reached, NodeId{});
  std::vector<NodeId> members = plan.members;
  std::vector<NodeId> roots = plan.taken;
  std::size_t size = computing_nodes(plan.node);
  NodeId left_out = plan.left_out;
  const auto reach = [&](NodeId node) {
    if (!contains(wanted, groups.group_of(node)) || contains(reached, node)) return;
    const NodeId joining = holder(node);
    if (!joining) return;
    if (!contains(members, joining)) {
      if (size + computing_nodes(graph[joining]) > max_grown_nodes) {
        if (!left_out) left_out = node;
        return;
      }
      size += computing_nodes(graph[joining]);
      members.push_back(joining);
      roots.push_back(joining);
    }
    reached.push_back(node);
  };
  for (std::size_t i = 0; i < reached.size(); ++i) {
    const Node& node = graph[reached[i]];
    for (const ValueId output : node.outputs) {
      const bool is_own = groups.storage(output) == output && !is_generated(node);
      if (is_own && groups.readers(output).size() <= 4 * max_grown_nodes)
        std::ranges::for_each(groups.readers(output), reach);
    }
    for (const ValueId input : node.inputs) {
      reach(groups.producer(groups.storage(input)));
      if (groups.readers(input).size() <= most_sibling_readers) std::ranges::for_each(groups.readers(input), reach);
    }
  }
  if (members.size() == plan.members.size()) return std::nullopt;
  for (const NodeId node : reached) add_computed_views(graph, groups, graph[node], members);
  auto outcome = plan_region(graph, effects, plan.node.region->rule, std::move(members), roots);
  auto* grown = std::get_if<RegionPlan>(&outcome);
  // Planning adds nodes of its own: the rest of a decomposed operator, and views at the edges. Each must be free to
  // join.
  const auto may_join = [&](NodeId node) {
    return contains(roots, node) || is_view(graph[node]) || (holder(node) == node && !runs_once(graph[node].primitive));
  };
  if (grown == nullptr || !std::ranges::all_of(grown->taken, may_join)) return std::nullopt;
  for (const GroupId group : wanted) left_out = left_out ? left_out : groups.left_out(group);
  grown->left_out = left_out;
  return std::move(*grown);
}

std::vector<GroupId> own_groups(const KernelGroups& groups, const Region& region) {
  std::vector<GroupId> list;
  for (const NodeId node : grouped_nodes(groups, region)) add_group(list, groups, node);
  return list;
}

std::vector<GroupId> reading_groups(const KernelGroups& groups, const Node& region) {
  std::vector<GroupId> list;
  for (const ValueId output : region.outputs) {
    if (groups.readers(output).size() > max_grown_nodes) continue;
    for (const NodeId reader : groups.readers(output)) add_group(list, groups, reader);
  }
  return list;
}

std::vector<GroupId> groups_at_operands(const KernelGroups& groups, const Node& region) {
  std::vector<GroupId> list;
  for (const ValueId input : region.inputs) {
    add_group(list, groups, groups.producer(groups.storage(input)));
    if (groups.readers(input).size() > most_sibling_readers) continue;
    for (const NodeId reader : groups.readers(input)) add_group(list, groups, reader);
  }
  return list;
}

}  // namespace fusible
