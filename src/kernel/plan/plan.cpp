#include "kernel/plan/plan.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "kernel/plan/graph_maker.h"
#include "kernel/plan/mark_rounding.h"
#include "support/text.h"

namespace fusible::kernel {
namespace {

class Planner {
 public:
  Planner(const SplitGraph& region, Numerics numerics, bool is_plain)
      : graph_(&region.graph), partial_results_(&region.partial_results), numerics_(numerics), is_plain_(is_plain) {
    const Graph& graph = region.graph;
    for (const GraphInput& input : graph.inputs()) {
      sources_[input.value] = plan_.buffers.size();
      plan_.buffers.push_back({.role = Buffer::Role::input, .type = graph.type(input.value)});
    }
    rounding_ = mark_rounding(graph, sources_, numerics_);
    for (const GraphOutput& output : graph.outputs()) {
      const std::size_t buffer = add_buffer(output.value, Buffer::Role::output);
      const ValueId reshaped = before_reshapes(output.value).first;
      if (is_made_by(*graph_, reshaped, Primitive::scatter) && !sources_.contains(reshaped)) {
        add_scatter(reshaped, buffer);
      } else {
        add_target({output.value, buffer});
      }
    }
  }

  std::optional<Plan> run() && {
    materialise_in_advance();
    const std::size_t copies = plan_.launches.size();
    while (const Materialisation lacking = add_launches()) {
      if (sources_.contains(lacking.value)) return std::nullopt;
      plan_.launches.resize(copies);
      materialise(lacking);
    }
    return std::move(plan_);
  }

 private:
  // With whether that value, and each on the way, has just one use.
  [[nodiscard]] std::pair<ValueId, bool> before_reshapes(ValueId value) const {
    bool is_sole_use = (*graph_)[value].use_count() == 1;
    while (is_made_by(*graph_, value, Primitive::reshape)) {
      value = graph_->producer(value)->inputs[0];
      is_sole_use &= (*graph_)[value].use_count() == 1;
    }
    return {value, is_sole_use};
  }

  [[nodiscard]] Attempt attempt(std::span<const Target> targets) const {
    return make_nest(*graph_, sources_, rounding_, targets, is_plain_);
  }

  std::size_t add_buffer(ValueId value, Buffer::Role role) {
    plan_.buffers.push_back({.role = role, .type = {graph_->type(value).dtype, graph_->type(value).shape}});
    return plan_.buffers.size() - 1;
  }

  void add_target(const Target& target) {
    if (graph_->type(target.value).count() != 0) targets_.push_back(target);
  }

  // One launch fills the buffer and a later one writes the updates. The first is needless if the caller works in place.
  void add_scatter(ValueId value, std::size_t buffer) {
    const Node& node = *graph_->producer(value);
    sources_[value] = buffer;
    if (graph_->type(value).count() == 0) return;
    add_target({.value = node.inputs[2], .buffer = buffer, .scatter = &node});

    const auto [original, is_sole_use] = before_reshapes(node.inputs[0]);
    const bool is_dense_input = graph_->producer(original) == nullptr && graph_->type(original).strides.empty();
    if (is_dense_input && is_sole_use && plan_.buffers[buffer].role == Buffer::Role::output) {
      plan_.buffers[buffer].in_place_of = sources_.at(original);
      group({{original, buffer}}, plan_.launches.emplace_back(PlannedLaunch{.is_copy = true}).nests);
    } else {
      add_target({node.inputs[0], buffer});
    }
  }

  void materialise(const Materialisation& wanted) {
    const ValueId value = wanted.value;
    if (sources_.contains(value)) return;
    const auto stored = std::ranges::find_if(targets_, [&](const Target& target) {
      return target.value == value && target.scatter == nullptr && !is_scattered_to(target.buffer);
    });
    if (is_made_by(*graph_, value, Primitive::scatter)) {
      add_scatter(value, add_buffer(value, Buffer::Role::scratch));
    } else if (stored != targets_.end()) {
      sources_[value] = stored->buffer;
      stored->is_materialised = true;
    } else {
      sources_[value] = add_buffer(value, Buffer::Role::scratch);
      add_target({.value = value, .buffer = sources_[value], .is_materialised = true});
    }
    plan_.materialised[sources_[value]] =
        fmt::format("{} as {}: {}", name_of(value), printable(to_string(graph_->type(value))), wanted.reason);
  }

  [[nodiscard]] std::string name_of(ValueId value) const {
    if (!(*graph_)[value].name.empty()) return printable((*graph_)[value].name);
    const Node* node = graph_->producer(before_reshapes(value).first);
    return fmt::format("a {}", to_string(node != nullptr ? node->primitive : Primitive::reshape));
  }

  [[nodiscard]] bool is_scattered_to(std::size_t buffer) const {
    return std::ranges::any_of(
        targets_, [&](const Target& target) { return target.buffer == buffer && target.scatter != nullptr; });
  }

  [[nodiscard]] std::string_view reason_to_materialise(const Node& node, int depth) const {
    const ValueId value = node.outputs[0];
    if (node.primitive == Primitive::scatter) return "it is written where its indices say";
    if (partial_results_->contains(value)) return "the partial results of chunks that blocks reduce apart";
    if (const auto* reason = node.attributes["stored"].get_if<std::string>()) return *reason;
    if (rounding_.computed_once.contains(value)) return "it is compared with itself, so it is worked out once";
    const bool is_read =
        !(*graph_)[value].users.empty() && !is_made_by(*graph_, before_reshapes(value).first, Primitive::scatter);
    return is_read && depth >= (is_plain_ ? 1 : most_depth) ? "it ends a long chain" : "";
  }

  void materialise_in_advance() {
    std::vector<int> depths(graph_->value_slots());
    for (const NodeId id : graph_->nodes()) {
      const Node& node = (*graph_)[id];
      int depth = 1;
      for (const ValueId input : node.inputs) depth = std::max(depth, depths[input.index] + 1);
      const std::string_view reason = reason_to_materialise(node, depth);
      if (!reason.empty()) materialise({node.outputs[0], reason});
      depths[node.outputs[0].index] = reason.empty() ? depth : 0;
    }
  }

  // Stops at the first value that should have been materialised, and returns it.
  Materialisation add_launches() {
    rounding_ = mark_rounding(*graph_, sources_, numerics_);
    for (auto& [order, targets] : launches()) {
      if (const Materialisation lacking = group(std::move(targets), plan_.launches.emplace_back().nests))
        return lacking;
    }
    return {repeated_product(), "a matmul is too costly to work out for two loop nests"};
  }

  [[nodiscard]] ValueId repeated_product() const {
    std::set<ValueId> seen;
    for (const PlannedLaunch& launch : plan_.launches) {
      for (const LoopNest& nest : launch.nests) {
        if (!nest.core) continue;
        for (const ValueId value : std::set(nest.core->values.begin(), nest.core->values.end())) {
          if (!seen.insert(value).second && !sources_.contains(value)) return value;
        }
      }
    }
    return {};
  }

  // Each target goes in the first launch after those that write what it reads.
  [[nodiscard]] std::map<int, std::vector<Target>> launches() const {
    std::vector<int> written(graph_->value_slots());  // the launch that can compute each value
    const auto readable = [&](ValueId value) {
      return written[value.index] + (sources_.contains(value) && graph_->producer(value) != nullptr ? 1 : 0);
    };
    for (const NodeId id : graph_->nodes()) {
      const Node& node = (*graph_)[id];
      int& own = written[node.outputs[0].index];
      for (const ValueId input : node.inputs) own = std::max(own, readable(input));
      if (node.primitive == Primitive::scatter && !plan_.buffers[sources_.at(node.outputs[0])].in_place_of) {
        own = std::max(own, readable(node.inputs[0]) + 1);
      }
    }
    std::map<int, std::vector<Target>> all;
    for (const Target& target : targets_) {
      const ValueId result = target.scatter != nullptr ? target.scatter->outputs[0] : target.value;
      all[target.is_materialised || target.scatter != nullptr ? written[result.index] : readable(result)].push_back(
          target);
    }
    return all;
  }

  // Partial results come first: a store of the whole operand fits on their chunks, and not the other way round.
  [[nodiscard]] std::pair<bool, double> precedence(const Target& target) const {
    return {partial_results_->contains(target.value), typical(graph_->type(target.value).count())};
  }

  // The first target starts a nest, and takes along all that fit. Stops at what a nest lacks, and returns it.
  Materialisation group(std::vector<Target> targets, std::vector<LoopNest>& nests) const {
    std::ranges::stable_sort(targets, std::greater{}, [&](const Target& target) { return precedence(target); });
    while (!targets.empty()) {
      std::vector<Target> together{targets[0]};
      std::vector<Target> left;
      auto [nest, lacks] = attempt(together);
      if (lacks) return lacks;
      for (const Target& target : std::span(targets).subspan(1)) {
        together.push_back(target);
        if (std::optional<LoopNest> joined = is_plain_ ? std::nullopt : attempt(together).nest) {
          nest = std::move(joined);
        } else {
          together.pop_back();
          left.push_back(target);
        }
      }
      nests.push_back(std::move(nest).value());
      targets = std::move(left);
    }
    return {};
  }

  const Graph* graph_;
  const std::set<ValueId>* partial_results_;
  Numerics numerics_;
  bool is_plain_;
  Rounding rounding_;
  Sources sources_;
  std::vector<Target> targets_;
  Plan plan_;
};

}  // namespace

std::optional<Plan> plan_launches(const SplitGraph& region, Numerics numerics, bool is_plain) {
  return Planner(region, numerics, is_plain).run();
}

}  // namespace fusible::kernel
