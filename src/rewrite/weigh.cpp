#include "rewrite/weigh.h"

#include <ranges>

#include <fmt/format.h>

#include "rewrite/change.h"

namespace fusible {
namespace {

/// Adds up the two sides of a decision: the regions with what they leave of the host's kernels, and those kernels
/// whole.
class Comparison {
 public:
  Comparison(const Graph& graph, const CostModel& costs, const KernelGroups& kernels,
             FunctionRef<bool(NodeId)> runs_elsewhere)
      : graph_(graph), costs_(costs), kernels_(kernels), runs_elsewhere_(runs_elsewhere) {}

  void add(const Node& region) {
    const Appraisal appraisal = costs_.appraise(graph_, region);
    time_.with += appraisal.ours;
    time_.without += appraisal.host.value_or(appraisal.library);
    for (const ValueId output : region.outputs) time_.with += write_back(output);
    time_.is_measured = time_.is_measured || appraisal.is_measured;
    for (const NodeId node : grouped_nodes(kernels_, *region.region)) {
      covered_.push_back(node);
      if (appraisal.host) accounted_.push_back(node);
      // `Appraisal::host` already includes copying the operands, so the kernels that hold those views are not counted
      // again.
      if (!appraisal.host || !is_view(graph_[node])) touched_.push_back(kernels_.group_of(node));
    }
  }

  Microseconds finish() && {
    std::ranges::sort(covered_);
    std::ranges::sort(accounted_);
    std::ranges::sort(touched_);
    touched_.erase(std::ranges::unique(touched_).begin(), touched_.end());
    for (const GroupId group : touched_) add(group);
    return time_;
  }

 private:
  /// The time to copy a result back into the input that the model mutates. A `scatter` needs none: it runs in place.
  [[nodiscard]] double write_back(ValueId value) const {
    if (!kernels_.is_written_back(value)) return 0;
    const NodeId last = kernels_.producer(kernels_.storage(value));
    if (last && graph_[last].primitive == Primitive::scatter) return 0;
    const Node copy{.primitive = Primitive::abs, .inputs = {value}, .outputs = {value}};
    return costs_.copy_microseconds(graph_, {.nodes = {&copy}});
  }

  void add(GroupId group) {
    std::vector<NodeId> whole;
    std::vector<NodeId> accounted;
    for (const NodeId node : kernels_.members(group)) {
      if (is_covered(node) || !runs_elsewhere_(node)) whole.push_back(node);
      if (std::ranges::binary_search(accounted_, node)) accounted.push_back(node);
    }
    if (accounted == whole) return;
    time_.without += host(whole) - host(accounted);

    std::vector<NodeId> before;
    std::vector<NodeId> after;
    const auto feeds = [&](ValueId value) {
      const auto is_fed = [&](NodeId reader) { return is_covered(reader) || contains(before, reader); };
      return value && std::ranges::any_of(kernels_.readers(value), is_fed);
    };
    for (const NodeId node : std::views::reverse(whole)) {
      if (!is_covered(node)) (std::ranges::any_of(graph_[node].outputs, feeds) ? before : after).push_back(node);
    }
    std::ranges::reverse(before);
    std::ranges::reverse(after);
    time_.with += host(before) + host(after);
  }

  [[nodiscard]] bool is_covered(NodeId node) const { return std::ranges::binary_search(covered_, node); }

  [[nodiscard]] double host(std::span<const NodeId> nodes) const {
    return nodes.empty() ? 0 : costs_.host_microseconds(graph_, kernels_.fragment(nodes));
  }

  const Graph& graph_;
  const CostModel& costs_;
  const KernelGroups& kernels_;
  FunctionRef<bool(NodeId)> runs_elsewhere_;
  std::vector<NodeId> covered_;
  std::vector<NodeId> accounted_;  // by `Appraisal::host`
  std::vector<GroupId> touched_;
  Microseconds time_;
};

}  // namespace

std::string to_string(const Microseconds& time) {
  return fmt::format("{} {:.1f} microseconds with it and {:.1f} without",
                     time.is_measured ? "a measured" : "an estimated", time.with, time.without);
}

std::vector<NodeId> grouped_nodes(const KernelGroups& groups, const Region& region) {
  std::vector<NodeId> nodes;
  nodes.reserve(region.nodes.size());
  for (const Node& member : region.nodes) {
    if (const NodeId node = groups.producer(member.outputs[0]); groups.group_of(node)) nodes.push_back(node);
  }
  std::ranges::sort(nodes);
  return nodes;
}

Microseconds weigh(const Graph& graph, const CostModel& costs, const KernelGroups& host_kernels,
                   std::span<const Node* const> regions, FunctionRef<bool(NodeId)> runs_elsewhere) {
  Comparison comparison(graph, costs, host_kernels, runs_elsewhere);
  for (const Node* region : regions) comparison.add(*region);
  return std::move(comparison).finish();
}

}  // namespace fusible
