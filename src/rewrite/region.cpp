#include "rewrite/region.h"

#include <memory>
#include <ranges>

#include "graph/order.h"

namespace fusible {
namespace {

bool keeps_last_axis(const Node& transpose) {
  const Datum::List& perm = transpose.attributes["perm"].list();
  return perm.back().integer() == std::ssize(perm) - 1;
}

class RegionPlanner {
 public:
  RegionPlanner(const Graph& graph, const Effects& effects, std::vector<NodeId> nodes, const std::vector<NodeId>& roots)
      : graph_(graph), effects_(effects), members_(std::move(nodes)), roots_(roots) {
    list_results();
  }

  OrRefusal<RegionPlan> plan(const std::string& rule) && {
    take_rest_of_operators();
    take_output_edges();
    find_last();
    drop_uncopyable();
    take_input_edges();
    plan_.members.reserve(2 * members_.size());
    plan_.taken.reserve(members_.size());
    for (const NodeId member : members_) {
      if (graph_.is_live(member)) visit(member);
    }
    if (const NodeId effect = crossed_effect()) return crosses_effect(graph_, effect);

    leave_aliasing_reshapes();
    plan_.node = region_node(rule);
    if (plan_.node.outputs.empty()) return Refusal{"nothing reads its results"};
    plan_.moved = dependents_before(graph_, plan_.node.outputs, plan_.taken, plan_.last);
    for (const ValueId input : plan_.node.inputs) {
      if (contains(plan_.moved, graph_[input].producer)) return cycle_through(graph_, graph_[input].producer);
    }
    if (auto refusal = effects_.check_moving(plan_.moved, plan_.last)) return *refusal;
    return std::move(plan_);
  }

 private:
  /// A value that a region took keeps its id, so its producer in the graph may not be the member.
  [[nodiscard]] NodeId member_for(ValueId value) const {
    const auto found = std::ranges::find(results_, value, &std::pair<ValueId, NodeId>::first);
    return found == results_.end() ? NodeId{} : found->second;
  }

  void list_results() {
    results_.clear();
    results_.reserve(2 * members_.size());
    for (const NodeId member : members_) {
      for (const ValueId value : graph_[member].outputs) results_.emplace_back(value, member);
    }
  }

  void take(NodeId node) {
    if (contains(members_, node)) return;
    members_.push_back(node);
    for (const ValueId value : graph_[node].outputs) results_.emplace_back(value, node);
  }

  void take_rest_of_operators() {
    for (std::size_t i = 0, count = members_.size(); i < count; ++i) {
      const Node& node = graph_[members_[i]];
      const Source* source = opened_source(graph_, node);
      if (source == nullptr || is_view(node) || !graph_.is_live(members_[i])) continue;
      for (const NodeId part : source->nodes) {
        if (graph_.is_live(part) && !graph_[part].inputs.empty()) take(part);
      }
    }
  }

  /// Takes in the views after a result with one reader, where that saves memory traffic: narrowing casts, and
  /// transposes that keep the last axis. A reshape joins if its result has given strides, which the host would need a
  /// copy for, or if its operand is internal to a decomposed operator.
  void take_output_edges() {
    for (std::size_t i = 0, count = members_.size(); i < count; ++i) {
      if (!graph_.is_live(members_[i])) continue;
      for (ValueId value : graph_[members_[i]].outputs) {
        std::vector<NodeId> run;
        for (NodeId reader = sole_reader(value); reader && !contains(members_, reader); reader = sole_reader(value)) {
          const Node& node = graph_[reader];
          const bool saves =
              saves_at_output(node) || (node.primitive == Primitive::reshape && is_inside_operator(value));
          if (!saves && node.primitive != Primitive::reshape) break;
          if (is_inside_operator(node.outputs[0]) || effects_.between(members_[i], reader)) break;
          run.push_back(reader);
          if (saves) take_run(run);
          value = node.outputs[0];
        }
      }
    }
  }

  [[nodiscard]] bool saves_at_output(const Node& node) const {
    if (node.primitive == Primitive::reshape) return !graph_.type(node.outputs[0]).strides.empty();
    if (node.primitive == Primitive::cast) return widening(node) <= 0;
    return node.primitive == Primitive::transpose && keeps_last_axis(node);
  }

  /// Takes in the views before an operand, where that saves memory traffic: widening casts, slices, broadcasts,
  /// transposes that keep the last axis, and views of generated constants.
  void take_input_edges() {
    for (std::size_t i = 0, count = members_.size(); i < count; ++i) {
      for (ValueId value : graph_[members_[i]].inputs) {
        std::vector<NodeId> run;
        while (value && !member_for(value)) {
          const NodeId producer = graph_[value].producer;
          if (producer && is_generated(graph_[producer])) take_run(run);
          if (!producer || !is_view(graph_[producer]) || !graph_.is_live(producer)) break;
          const Node& node = graph_[producer];
          if (is_end_of_operator(node) || effects_.between(producer, plan_.last)) break;
          run.push_back(producer);
          value = node.inputs[0];
          const bool costs = node.primitive == Primitive::cast
                                 ? widening(node) <= 0
                                 : node.primitive == Primitive::transpose && !keeps_last_axis(node);
          // Views of the region's own values must be inside it, or they would close a cycle.
          if (member_for(value) || (!costs && node.primitive != Primitive::reshape)) take_run(run);
          if (costs && !leads_to_member(value)) break;
        }
      }
    }
  }

  [[nodiscard]] bool leads_to_member(ValueId value) const {
    while (!member_for(value) && graph_.producer(value) != nullptr && is_view(*graph_.producer(value))) {
      value = graph_.producer(value)->inputs[0];
    }
    return static_cast<bool>(member_for(value));
  }

  void take_run(std::vector<NodeId>& run) {
    for (const NodeId node : run) take(node);
    run.clear();
  }

  [[nodiscard]] NodeId sole_reader(ValueId value) const {
    return graph_[value].use_count() == 1 && !graph_[value].users.empty() ? graph_[value].users[0] : NodeId{};
  }

  [[nodiscard]] int widening(const Node& cast) const {
    return bit_width(graph_.type(cast.outputs[0]).dtype) - bit_width(graph_.type(cast.inputs[0]).dtype);
  }

  // A region's inputs and outputs must exist in the host's graph, so its boundary may not fall inside a decomposed
  // operator.
  [[nodiscard]] bool is_inside_operator(ValueId value) const { return fusible::is_inside_operator(graph_, value); }
  [[nodiscard]] bool is_end_of_operator(const Node& view) const {
    const Node* before = graph_.producer(view.inputs[0]);
    return opened_source(graph_, view) != nullptr && before != nullptr && before->source == view.source &&
           !is_view(*before);
  }

  void find_last() {
    for (const NodeId member : members_) {
      if (graph_.is_live(member) && (!plan_.last || graph_.position(member) > graph_.position(plan_.last))) {
        plan_.last = member;
      }
    }
  }

  /// Drops the members that an earlier region took and that cannot be recomputed here, because an operand is no longer
  /// available or the graph has side effects. The region reads their results as inputs instead.
  void drop_uncopyable() {
    const auto is_available = [&](ValueId value) {
      const NodeId producer = graph_[value].producer;
      if (graph_[value].replacement) return false;
      return !producer || member_for(value) || is_generated(graph_[producer]) ||
             (graph_.is_live(value) && graph_.position(producer) < graph_.position(plan_.last));
    };
    for (std::size_t i = 0; i < members_.size();) {
      if (graph_.is_live(members_[i]) ||
          (effects_.empty() && std::ranges::all_of(graph_[members_[i]].inputs, is_available))) {
        ++i;
      } else {
        members_.erase(members_.begin() + static_cast<std::ptrdiff_t>(i));
        list_results();
      }
    }
  }

  /// Puts a member in the plan after those that it reads. A view of values from outside stays in the graph for its
  /// other readers, and the region gets a copy.
  void visit(NodeId member) {
    if (contains(plan_.members, member)) return;
    const Node& node = graph_[member];
    bool is_copy = (is_view(node) || is_generated(node)) && !contains(roots_, member);
    for (const ValueId value : node.inputs) {
      if (!value) continue;
      const NodeId producer = graph_[value].producer;
      NodeId before = member_for(value);
      if (!before && producer && is_generated(graph_[producer])) before = producer;
      if (before) visit(before);
      is_copy = is_copy && !contains(plan_.taken, before);
    }
    plan_.members.push_back(member);
    if (!is_copy && graph_.is_live(member)) plan_.taken.push_back(member);
  }

  [[nodiscard]] NodeId crossed_effect() const {
    for (const NodeId member : plan_.members) {
      if (effects_.empty() || is_generated(graph_[member])) continue;
      if (const NodeId effect = effects_.between(member, plan_.last)) return effect;
    }
    return {};
  }

  [[nodiscard]] bool is_read_outside(ValueId value) const {
    return graph_[value].output_count > 0 ||
           std::ranges::any_of(graph_[value].users, [&](NodeId user) { return !contains(plan_.taken, user); });
  }

  /// If both a result and a reshape of it are read outside, the reshape stays outside, where it is a free view. The
  /// kernel would otherwise store the same elements twice.
  void leave_aliasing_reshapes() {
    for (const NodeId member : std::views::reverse(plan_.members)) {
      const Node& node = graph_[member];
      if (node.primitive != Primitive::reshape || member == plan_.last || !contains(plan_.taken, member)) continue;
      const auto is_dense_result = [&](ValueId value) {
        return graph_.type(value).strides.empty() && is_read_outside(value);
      };
      if (contains(plan_.taken, member_for(node.inputs[0])) && opened_source(graph_, node) == nullptr &&
          !contains(roots_, member) && is_dense_result(node.inputs[0]) && is_dense_result(node.outputs[0])) {
        std::erase(plan_.taken, member);
      }
    }
  }

  [[nodiscard]] Node region_node(const std::string& rule) const {
    Node node{.primitive = Primitive::region};
    for (const NodeId member : plan_.taken) {
      for (const ValueId value : graph_[member].outputs) {
        if (is_read_outside(value)) node.outputs.push_back(value);
      }
    }
    auto region = std::make_shared<Region>(rule);
    const std::vector<const Node*> parts = needed_for(node.outputs);
    region->nodes.reserve(parts.size());
    std::vector<ValueId> known;
    known.reserve(2 * parts.size());
    for (const Node* part : parts) {
      if (contains(known, part->outputs[0])) continue;  // a merged region had its own copy
      const Node& copy = region->nodes.emplace_back(*part);
      for (const ValueId operand : copy.inputs) {
        if (!operand || contains(known, operand)) continue;
        known.push_back(operand);
        node.inputs.push_back(operand);
      }
      known.insert(known.end(), copy.outputs.begin(), copy.outputs.end());
    }
    node.region = std::move(region);
    return node;
  }

  /// The members, with regions opened, less those that the outputs do not need.
  [[nodiscard]] std::vector<const Node*> needed_for(std::vector<ValueId> needed) const {
    std::vector<const Node*> parts;
    parts.reserve(plan_.members.size());
    for (const NodeId member : std::views::reverse(plan_.members)) {
      const Node& node = graph_[member];
      for (const Node& part : std::views::reverse(node.region ? std::span(node.region->nodes) : std::span(&node, 1))) {
        if (std::ranges::find_first_of(needed, part.outputs) == needed.end()) continue;
        parts.push_back(&part);
        for (const ValueId operand : part.inputs) {
          if (operand) needed.push_back(operand);
        }
      }
    }
    std::ranges::reverse(parts);
    return parts;
  }

  const Graph& graph_;
  const Effects& effects_;
  std::vector<NodeId> members_;
  std::vector<std::pair<ValueId, NodeId>> results_;  // of the members
  const std::vector<NodeId>& roots_;
  RegionPlan plan_;
};

}  // namespace

OrRefusal<RegionPlan> plan_region(const Graph& graph, const Effects& effects, const std::string& rule,
                                  std::vector<NodeId> nodes, const std::vector<NodeId>& roots) {
  return RegionPlanner(graph, effects, std::move(nodes), roots).plan(rule);
}

Change commit_region(Graph& graph, RegionPlan plan) {
  Change change;
  for (const ValueId output : plan.node.outputs) change.replaced.emplace_back(output, output);
  const NodeId region = graph.insert(std::move(plan.node), plan.last);
  change.added = {region};
  graph.move_after(region, plan.moved);
  for (const NodeId member : std::views::reverse(plan.taken)) graph.remove(member);
  for (const NodeId member : std::views::reverse(plan.members)) {
    if (graph.is_live(member)) graph.remove_if_unused(member);
  }
  return change;
}

}  // namespace fusible
