#include "explain/near_misses.h"

#include <algorithm>
#include <climits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/primitives.h"
#include "rewrite/change.h"

namespace fusible {
namespace {

constexpr int least_brief_closeness = 2;
constexpr std::size_t most_mismatches = 3;

/// Whether the near miss accounts for every part of its rule.
bool is_whole(const Candidate& miss) {
  using enum Mismatch::Kind;
  return std::ranges::none_of(miss.forgiven, [](const Mismatch& mismatch) {
    return mismatch.kind == other_value || mismatch.kind == missing_node || mismatch.kind == missing_root;
  });
}

}  // namespace

bool is_work(const Node& node) { return !node.inputs.empty() && !is_view(node) && !runs_once(node.primitive); }

NearMissSearch::NearMissSearch(const MatchContext& context, const History& history)
    : context_(context), roots_(context.graph.nodes()), depth_of_unfused_(context.graph.node_slots(), INT_MAX / 2) {
  const Graph& graph = context.graph;
  signatures_ = signatures_of(graph, roots_);
  std::erase_if(roots_, [&](NodeId node) {
    return graph[node].inputs.empty() || graph[node].outputs.empty() || graph[node].region;
  });
  for (const NodeId node : roots_) {
    int& depth = depth_of_unfused_[node.index];
    for (const ValueId input : graph[node].inputs) {
      if (!input || !graph[input].producer) continue;
      depth = std::min(depth, depth_of_unfused_[graph[input].producer.index] + (is_view(graph[node]) ? 0 : 1));
    }
    if ((is_work(graph[node]) || graph[node].primitive == Primitive::opaque) && !history.is_gone(node)) depth = 0;
  }
}

std::vector<Candidate> NearMissSearch::search(const Pattern& pattern, std::span<const NodeId> roots,
                                              std::size_t mismatches, int least_closeness, bool thorough) const {
  MatchContext context = context_;
  context.signatures = signatures_;
  context.forgive = mismatches;
  context.least_closeness = least_closeness;
  context.thorough = thorough;
  Matcher matcher(context, pattern);
  std::vector<Candidate> misses;
  std::vector<Candidate> found;
  for (const NodeId root : roots) {
    found.clear();
    matcher.match_at(root, found);
    const bool fits = std::ranges::any_of(found, [](const Candidate& match) { return match.forgiven.empty(); });
    if (!found.empty() && !fits) misses.push_back(std::move(found.back()));
  }
  return misses;
}

std::vector<Candidate> NearMissSearch::briefly(const Pattern& pattern, const std::set<NodeId>& matched) const {
  const int reach = pattern[pattern.top().roots.front()].height;
  std::vector<NodeId> roots;
  for (const NodeId node : roots_) {
    if (depth_of_unfused_[node.index] > reach || !signature_of(node).nearly_covers(pattern.needs)) continue;
    if (!matched.contains(node)) roots.push_back(node);
  }
  return search(pattern, roots, 1, least_brief_closeness, false);
}

std::vector<Candidate> NearMissSearch::thoroughly(const Pattern& pattern, const std::set<NodeId>& matched) const {
  std::vector<NodeId> roots = roots_;
  std::erase_if(roots, [&](NodeId node) { return matched.contains(node); });
  std::vector<Candidate> misses = search(pattern, roots, 1, -1, true);
  for (std::size_t mismatches = 2; mismatches <= most_mismatches && matched.empty(); ++mismatches) {
    const auto best = std::ranges::max_element(misses, {}, &Candidate::closeness);
    if (best != misses.end() && is_whole(*best)) break;
    std::ranges::move(search_further(pattern, mismatches, best == misses.end() ? 2 : best->closeness + 2),
                      std::back_inserter(misses));
  }
  return misses;
}

/// Each further mismatch multiplies the work, so this looks at one root of each signature, and then only at those
/// that are like the best.
std::vector<Candidate> NearMissSearch::search_further(const Pattern& pattern, std::size_t mismatches,
                                                      int least_closeness) const {
  std::set<std::size_t> seen;
  std::vector<NodeId> roots;
  std::ranges::copy_if(roots_, std::back_inserter(roots), [&](NodeId node) {
    return (bit(context_.graph[node].primitive) & skippable & ~pattern.tops) == 0 &&
           seen.insert(signature_of(node).hash()).second;
  });
  const std::vector<Candidate> samples = search(pattern, roots, mismatches, least_closeness, false);
  if (samples.empty()) return {};
  const int best = std::ranges::max(samples, {}, &Candidate::closeness).closeness;
  roots.clear();
  std::ranges::copy_if(roots_, std::back_inserter(roots), [&](NodeId node) {
    return std::ranges::any_of(samples, [&](const Candidate& sample) {
      return sample.closeness == best && signature_of(sample.roots[0]) == signature_of(node);
    });
  });
  return search(pattern, roots, mismatches, best, false);
}

std::string NearMissSearch::what_is_lacking(const Pattern& pattern) const {
  const Graph& graph = context_.graph;
  std::set<std::string> lacking;
  for (const PrimitiveInfo& row : all_primitives()) {
    const bool is_needed = (pattern.needs.levels.back().primitives & bit(row.primitive)) != 0;
    if (is_needed && row.family != Family::foreign && row.family != Family::generator) lacking.emplace(row.name);
  }
  for (const CallSite& call : pattern.calls) {
    if (call.kind == CallSite::Kind::foreign && !pattern[call.frame].call)
      lacking.insert(context_.program[call.definition].name);
  }
  for (const NodeId node : roots_) {
    lacking.erase(std::string(to_string(graph[node].primitive)));
    lacking.erase(graph[node].source && graph[node].op.empty() ? graph[graph[node].source].op : graph[node].op);
  }
  return lacking.empty()
             ? "nothing in the graph resembles it"
             : fmt::format("nothing in the graph resembles it: there is no {}", fmt::join(lacking, " and no "));
}

}  // namespace fusible
