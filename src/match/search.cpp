#include "match/search.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <set>
#include <tuple>

namespace fusible {
namespace {

/// A rule with several roots can find the same nodes from each of them.
void drop_repeats(std::vector<Candidate>& candidates) {
  std::set<std::pair<RuleId, std::vector<NodeId>>> seen;
  std::erase_if(candidates, [&](const Candidate& candidate) {
    const bool one_root = std::ranges::count(candidate.roots, candidate.roots[0]) == std::ssize(candidate.roots);
    return !one_root && !seen.emplace(candidate.pattern->id, candidate.nodes).second;
  });
}

std::vector<Candidate> by_preference(const Graph& graph, std::vector<Candidate> candidates) {
  struct Key {
    std::tuple<std::int64_t, bool, std::ptrdiff_t, std::uint64_t> rank;
    std::string_view rule;
    std::size_t index;  // in the order found, so that the nearest further root wins
    auto operator<=>(const Key&) const = default;
  };
  std::vector<Key> keys;
  keys.reserve(candidates.size());
  for (const Candidate& candidate : candidates) {
    const Rule& rule = candidate.rule();
    keys.push_back({{-std::int64_t{rule.priority}, rule.is_standard, -std::ssize(candidate.nodes),
                     graph.position(candidate.roots[0])},
                    rule.name,
                    keys.size()});
  }
  std::ranges::sort(keys);
  std::vector<Candidate> sorted;
  sorted.reserve(keys.size());
  for (const Key& key : keys) sorted.push_back(std::move(candidates[key.index]));
  return sorted;
}

using Matchers = std::vector<std::unique_ptr<Matcher>>;  // by rule, each made when it is first needed

Matcher& matcher_for(Matchers& matchers, const MatchContext& context, const Pattern& pattern) {
  std::unique_ptr<Matcher>& matcher = matchers[pattern.id.index];
  if (!matcher) matcher = std::make_unique<Matcher>(context, pattern);
  return *matcher;
}

}  // namespace

std::vector<Candidate> find_candidates(MatchContext context, const RuleIndex& index, std::span<const RuleId> rules) {
  if (rules.empty()) return {};
  const Graph& graph = context.graph;
  const std::vector<NodeId> order = graph.nodes();
  RulePicker picker(index, rules);
  const auto has_rules = [&](NodeId id) { return picker.has_rules_for(graph[id].primitive); };
  if (context.observer == nullptr && std::ranges::none_of(order, has_rules)) return {};
  const std::vector<Signature> signatures = signatures_of(graph, order);
  context.signatures = signatures;

  MatchContext unobserved = context;
  unobserved.observer = nullptr;
  Matchers quiet(context.program.rules.size());
  Matchers observed(context.program.rules.size());
  std::vector<Candidate> candidates;
  for (const NodeId id : order) {
    const Node& node = graph[id];
    if (node.outputs.empty()) continue;
    const auto picked = picker.has_rules_for(node.primitive)
                            ? picker.pick(node.primitive, signatures[node.outputs[0].index])
                            : std::span<const Pattern* const>();
    if (context.observer == nullptr) {
      for (const Pattern* pattern : picked) matcher_for(quiet, unobserved, *pattern).match_at(id, candidates);
      continue;
    }
    for (const RuleId rule : rules) {
      const Pattern& pattern = index[rule];
      const Interest interest = context.observer->interest(graph, pattern.rule->name, id);
      const bool is_close = interest == Interest::if_close && (pattern.tops & bit(node.primitive)) != 0 &&
                            signatures[node.outputs[0].index].nearly_covers(pattern.needs);
      if (interest != Interest::always && !is_close && std::ranges::count(picked, &pattern) == 0) continue;
      (interest == Interest::none ? matcher_for(quiet, unobserved, pattern) : matcher_for(observed, context, pattern))
          .match_at(id, candidates);
    }
  }
  drop_repeats(candidates);
  return by_preference(graph, std::move(candidates));
}

}  // namespace fusible
