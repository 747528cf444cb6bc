#include "explain/near_misses.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/primitives.h"
#include "rewrite/change.h"

namespace fusible {
namespace {

constexpr int least_sampled_closeness = 2;
constexpr std::size_t most_mismatches = 3;

/// Whether the near miss accounts for every part of its rule.
bool is_whole(const Candidate& miss) {
  using enum Mismatch::Kind;
  return std::ranges::none_of(miss.forgiven, [](const Mismatch& mismatch) {
    return mismatch.kind == other_value || mismatch.kind == missing_node || mismatch.kind == missing_root;
  });
}

/// Whether the node could be the rule's root, or is of the same family as one that could, as `tanh` is of `sigmoid`.
bool may_be_root(const Pattern& pattern, const Node& node) {
  if ((pattern.root_primitives & bit(node.primitive)) != 0 || node.primitive == Primitive::opaque) return true;
  return (bit(node.primitive) & skippable) == 0 && std::ranges::any_of(all_primitives(), [&](const PrimitiveInfo& row) {
           return (pattern.root_primitives & ~skippable & bit(row.primitive)) != 0 &&
                  row.family == info(node.primitive).family;
         });
}

}  // namespace

bool is_fusible_work(const Node& node) { return !node.inputs.empty() && !is_view(node) && !runs_once(node.primitive); }

NearMissSearch::NearMissSearch(const MatchContext& context, const History& history)
    : context_(context), roots_(context.graph.nodes()) {
  const Graph& graph = context.graph;
  signatures_ = Signatures(graph, roots_);
  std::erase_if(roots_, [&](NodeId node) {
    return graph[node].inputs.empty() || graph[node].outputs.empty() || graph[node].region;
  });
  std::map<std::tuple<std::size_t, RuleId, std::size_t>, std::size_t> known;
  for (const NodeId node : roots_) {
    const History::Outcome* taker = history.taker(node);
    if (taker != nullptr && taker->root != node && taker->nodes.back() != node) continue;
    const std::tuple key(signature_of(node).hash(), taker != nullptr ? taker->rule : RuleId{},
                         taker != nullptr ? taker->nodes.size() : 0);
    const auto [entry, is_new] = known.try_emplace(key, alike_.size());
    if (is_new) alike_.emplace_back();
    alike_[entry->second].push_back(node);
  }
}

std::vector<Candidate> NearMissSearch::search(const Pattern& pattern, std::span<const NodeId> roots,
                                              std::size_t mismatches, int least_closeness, bool thorough,
                                              bool only_guards) const {
  if (roots.empty()) return {};
  MatchContext context = context_;
  context.signatures = &signatures_;
  context.forgive = mismatches;
  context.least_closeness = least_closeness;
  context.thorough = thorough;
  context.forgives_only_guards = only_guards;
  Matcher matcher(context, pattern);
  std::vector<Candidate> misses;
  std::vector<Candidate> found;
  for (const NodeId root : roots) {
    found.clear();
    matcher.match_at(root, found);
    // Where the rule also matches exactly, a near miss matters only if it covers more nodes.
    std::size_t fitted = 0;
    for (const Candidate& match : found) fitted = std::max(fitted, match.forgiven.empty() ? match.nodes.size() : 0);
    std::erase_if(found, [&](const Candidate& match) { return match.nodes.size() <= fitted; });
    if (!found.empty()) misses.push_back(std::move(found.back()));
  }
  return misses;
}

/// Samples each group of similar roots, which are usually one node in every layer. The rest of a group is searched only
/// if its first or last root gives a reportable miss.
std::vector<Candidate> NearMissSearch::sampled(const Pattern& pattern, const std::set<NodeId>& matched,
                                               FunctionRef<bool(const Candidate&)> is_reportable) const {
  std::vector<NodeId> samples;
  std::map<NodeId, std::vector<NodeId>> others;
  for (std::vector<NodeId> group : alike_) {
    if (!may_be_root(pattern, context_.graph[group[0]]) || !signature_of(group[0]).nearly_covers(pattern.needs))
      continue;
    std::erase_if(group, [&](NodeId node) { return matched.contains(node); });
    for (std::size_t i = 0; i < group.size(); ++i) {
      if (i != 0 && i + 1 != group.size()) continue;
      samples.push_back(group[i]);
      others[group[i]] = group;
    }
  }
  std::vector<Candidate> misses = search(pattern, samples, 1, least_sampled_closeness, false);
  std::set<NodeId> rest;
  for (const Candidate& miss : misses) {
    if (is_reportable(miss)) rest.insert(others[miss.roots[0]].begin(), others[miss.roots[0]].end());
  }
  for (const NodeId sample : samples) rest.erase(sample);
  std::ranges::move(search(pattern, std::vector(rest.begin(), rest.end()), 1, least_sampled_closeness, false),
                    std::back_inserter(misses));
  std::ranges::sort(misses, {}, [&](const Candidate& miss) { return context_.graph.position(miss.roots[0]); });
  return misses;
}

std::vector<Candidate> NearMissSearch::exhaustive(const Pattern& pattern, const std::set<NodeId>& matched) const {
  std::vector<NodeId> roots = roots_;
  std::erase_if(roots, [&](NodeId node) { return matched.contains(node); });
  std::vector<Candidate> misses = search(pattern, roots, 1, -1, true);
  for (std::size_t mismatches = 2; mismatches <= most_mismatches && matched.empty(); ++mismatches) {
    const auto best = std::ranges::max_element(misses, {}, &Candidate::closeness);
    if (best != misses.end() && is_whole(*best)) break;
    std::ranges::move(search_further(pattern, mismatches, best == misses.end() ? 2 : best->closeness + 2,
                                     misses.empty() && pattern.top().roots.size() == 1),
                      std::back_inserter(misses));
  }
  if (pattern.rule->guards.empty()) return misses;
  std::erase_if(misses, std::mem_fn(&Candidate::fails_only_a_guard));
  std::ranges::copy_if(search(pattern, roots, 1, -1, false, true), std::back_inserter(misses),
                       &Candidate::fails_only_a_guard);
  return misses;
}

/// Each further mismatch multiplies the work, so this looks at one root of each signature, and then only at those
/// that are like the best.
std::vector<Candidate> NearMissSearch::search_further(const Pattern& pattern, std::size_t mismatches,
                                                      int least_closeness, bool thorough) const {
  std::set<std::size_t> seen;
  std::vector<NodeId> roots;
  std::ranges::copy_if(roots_, std::back_inserter(roots), [&](NodeId node) {
    return (thorough || may_be_root(pattern, context_.graph[node])) && seen.insert(signature_of(node).hash()).second;
  });
  const std::vector<Candidate> samples = search(pattern, roots, mismatches, least_closeness, thorough);
  if (samples.empty()) return {};
  const int best = std::ranges::max(samples, {}, &Candidate::closeness).closeness;
  roots.clear();
  std::ranges::copy_if(roots_, std::back_inserter(roots), [&](NodeId node) {
    return std::ranges::any_of(samples, [&](const Candidate& sample) {
      return sample.closeness == best && signature_of(sample.roots[0]) == signature_of(node);
    });
  });
  return search(pattern, roots, mismatches, best, thorough);
}

std::string NearMissSearch::no_match_message(const Pattern& pattern) const {
  const Graph& graph = context_.graph;
  std::set<std::string> lacking;
  for (const PrimitiveInfo& row : all_primitives()) {
    const bool is_needed = (pattern.needs.levels.back().primitives & in_one_word(bit(row.primitive))) != 0 &&
                           std::ranges::count(pattern.terms, bit(row.primitive), &Term::root_primitives) > 0;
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
