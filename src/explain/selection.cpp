// Filters and ranks findings. Almost every rule nearly matches somewhere, so most findings are noise. The thresholds
// are on the scale of `Matcher::closeness`, where a node that fits scores 2.

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "explain/finding.h"
#include "explain/near_misses.h"
#include "fusible/trace.h"
#include "graph/primitives.h"
#include "rewrite/change.h"

namespace fusible {
namespace {

/// Below this a near miss may be chance. It is about three nodes, one of them wrong.
constexpr int convincing_closeness = 5;
/// From this score on, a near miss is reported even if other rules fused all its nodes, in several regions.
constexpr int striking_closeness = 12;
/// A near miss that covers at least 1 / this of the graph's work is not chance, whatever its score.
constexpr std::size_t convincing_share = 4;

/// Whether fusing these nodes, which are in order, would make a cycle: a path leaves the set and comes back.
bool closes_cycle(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::vector<NodeId> pending = nodes;
  std::set<NodeId> seen(nodes.begin(), nodes.end());
  for (std::size_t next = 0; next < pending.size(); ++next) {
    for (const ValueId input : graph[pending[next]].inputs) {
      const NodeId producer = input ? graph[input].producer : NodeId{};
      if (next >= nodes.size() && contains(nodes, producer)) return true;
      if (producer && graph.position(producer) > graph.position(nodes[0]) && seen.insert(producer).second)
        pending.push_back(producer);
    }
  }
  return false;
}

/// Keeps the true cause where a match was refused for a cycle. If a larger near miss at that root has no cycle, the
/// rule only fell back on a looser spelling, and the near miss is reported. Otherwise the refusal is, alone.
void keep_causes_of_refusals(std::vector<Finding>& findings) {
  std::map<std::pair<RuleId, NodeId>, bool> is_explained;
  const auto place_of = [](const Finding& finding) {
    return std::pair(finding.match.pattern->id, finding.match.roots[0]);
  };
  for (const Finding& finding : findings) {
    if (finding.cause == "refused" && closes_cycle(*finding.graph, finding.match.nodes))
      is_explained[place_of(finding)] = false;
  }
  for (const Finding& finding : findings) {
    if (finding.mismatch() == nullptr || !is_explained.contains(place_of(finding))) continue;
    if (!closes_cycle(*finding.graph, finding.extent())) is_explained[place_of(finding)] = true;
  }
  std::erase_if(findings, [&](const Finding& finding) {
    const auto entry = finding.match.roots.empty() ? is_explained.end() : is_explained.find(place_of(finding));
    return entry != is_explained.end() && entry->second == (finding.mismatch() == nullptr);
  });
}

/// Where a rule matches but for a guard, drops the overlapping near misses that would fail a guard too. Returns those
/// rules.
std::set<RuleId> prefer_guard_failures(std::vector<Finding>& findings) {
  std::set<RuleId> rules;
  std::set<std::pair<RuleId, NodeId>> guarded;
  for (const Finding& finding : findings) {
    if (!finding.match.fails_only_a_guard()) continue;
    rules.insert(finding.match.pattern->id);
    for (const NodeId node : finding.match.nodes) guarded.emplace(finding.match.pattern->id, node);
  }
  std::erase_if(findings, [&](const Finding& finding) {
    const auto is_guarded = [&](NodeId node) { return guarded.contains({finding.match.pattern->id, node}); };
    return finding.match.has_failed_guard && std::ranges::any_of(finding.match.nodes, is_guarded);
  });
  return rules;
}

/// Whether the rule's matmul or collective is in the mismatched part. What fitted is then too generic to mean anything.
bool misses_matmul_or_collective(const Finding& finding) {
  const TermId term = finding.mismatch()->term;
  const auto is_asked_for = [&](const PrimitiveInfo& row) {
    return ((*finding.match.pattern)[term].primitives_below & bit(row.primitive)) != 0 && runs_once(row.primitive) &&
           row.family != Family::foreign;
  };
  const auto is_core = [&](NodeId node) { return runs_once((*finding.graph)[node].primitive); };
  return term && std::ranges::any_of(all_primitives(), is_asked_for) &&
         std::ranges::none_of(finding.match.nodes, is_core);
}

/// Whether the finding skips a part of the rule, or has no mismatch to show. Such a one is dropped if it is also faint.
bool skips_part_of_rule(const Finding& finding) {
  const Mismatch* mismatch = finding.mismatch();
  return mismatch == nullptr || mismatch->kind == Mismatch::Kind::missing_node ||
         mismatch->kind == Mismatch::Kind::other_value;
}

class Selector {
 public:
  Selector(const History& history, const WhyOptions& options) : history_(history), options_(options) {
    for (const History::Outcome& outcome : history.outcomes) {
      if (outcome.kind != Event::Kind::applied) continue;
      for (const NodeId node : outcome.nodes) fired_.emplace(outcome.rule, node);
      const auto steps =
          std::ranges::count_if(outcome.nodes, [&](NodeId node) { return !is_view(history.result.graph[node]); });
      raise_best(outcome.rule, 2 * static_cast<int>(steps));
    }
    if (history.stages.empty()) return;
    const Graph& graph = *history.stages[0].before;
    work_ = static_cast<std::size_t>(
        std::ranges::count_if(graph.nodes(), [&](NodeId node) { return is_fusible_work(graph[node]); }));
  }

  std::vector<Finding> select(std::vector<Finding> findings) && {
    std::erase_if(findings, [&](const Finding& finding) { return !is_at_asked_node(finding) || fired_there(finding); });
    keep_causes_of_refusals(findings);
    const std::set<RuleId> guarded = prefer_guard_failures(findings);
    for (Finding& finding : findings) {
      if (!finding.match.nodes.empty()) raise_best(finding.match.pattern->id, finding.match.closeness);
      finding.is_faint = is_faint(finding);
    }
    std::erase_if(findings, [&](const Finding& finding) { return !is_reportable(finding); });
    std::ranges::stable_sort(findings, {}, [&](const Finding& finding) {
      const bool comes_first = finding.mismatch() == nullptr && is_requested(finding.rule(), options_);
      const bool comes_last = finding.match.has_failed_guard && guarded.contains(finding.match.pattern->id);
      return std::tuple(finding.rule().is_standard, finding.is_faint, !comes_first, comes_last,
                        -finding.match.closeness);
    });
    std::erase_if(findings, [&](const Finding& finding) { return !is_first_explanation(finding); });
    return findings;
  }

  [[nodiscard]] bool could_be_reportable(Finding finding) const {
    finding.is_faint = is_faint(finding);
    return !fired_there(finding) && is_reportable(finding);
  }

 private:
  void raise_best(RuleId rule, int closeness) {
    int& best = best_.try_emplace(rule, closeness).first->second;
    best = std::max(best, closeness);
  }

  [[nodiscard]] bool is_at_asked_node(const Finding& finding) const {
    if (options_.at.empty() || finding.match.nodes.empty()) return true;
    const auto is_asked = [&](NodeId node) { return is_named(*finding.graph, node, options_.at); };
    return std::ranges::any_of(finding.extent(), is_asked) || is_asked(finding.culprit());
  }

  /// Whether the rule did fire here. A near miss that mostly overlaps one of its matches is that match, found from a
  /// later node.
  [[nodiscard]] bool fired_there(const Finding& finding) const {
    const auto is_fired = [&](NodeId node) { return fired_.contains({finding.match.pattern->id, node}); };
    const std::vector<NodeId>& nodes = finding.match.nodes;
    return !nodes.empty() &&
           (is_fired(finding.match.roots[0]) || 2 * std::ranges::count_if(nodes, is_fired) > std::ssize(nodes));
  }

  /// How many more nodes would be fused if the rule fired. For a very close miss, nodes that other rules split over
  /// several regions count too.
  [[nodiscard]] std::size_t gain(const Finding& finding) const {
    std::size_t unfused = 0;
    std::size_t steps = 0;
    std::size_t largest = 0;
    std::map<const History::Outcome*, std::size_t> taken;
    for (const NodeId id : finding.extent()) {
      const Node& node = (*finding.graph)[id];
      if (is_view(node)) continue;
      ++steps;
      // A node that a region took in only by growing is as good as left over.
      const bool is_left = !history_.is_gone(id) || history_.taker(id) == nullptr;
      if (is_left && (is_fusible_work(node) || node.primitive == Primitive::opaque)) ++unfused;
      if (history_.taker(id) != nullptr) largest = std::max(largest, ++taken[history_.taker(id)]);
    }
    const bool is_striking = finding.mismatch() != nullptr && finding.match.closeness >= striking_closeness;
    return is_striking && (taken.size() > 1 || unfused > 0) ? std::max(unfused, steps - largest) : unfused;
  }

  [[nodiscard]] bool is_faint(const Finding& finding) const {
    if (is_requested(finding.rule(), options_) || !options_.at.empty()) return false;
    if (finding.cause == "declined" || finding.cause == "refused") return false;
    if (finding.mismatch() == nullptr) return finding.cause == "lost" && gain(finding) < 2;
    // A miss in one layer is not chance if the rule fires in others.
    const auto elsewhere = fired_.lower_bound({finding.match.pattern->id, NodeId{0}});
    const bool fires_elsewhere = elsewhere != fired_.end() && elsewhere->first == finding.match.pattern->id;
    const bool is_weak =
        (finding.match.closeness < convincing_closeness && (!fires_elsewhere || skips_part_of_rule(finding))) ||
        gain(finding) < 2;
    return is_weak && finding.extent().size() * convincing_share < work_;
  }

  [[nodiscard]] bool is_reportable(const Finding& finding) const {
    const RuleId rule = finding.match.pattern->id;
    if (finding.match.nodes.empty()) return finding.cause == "switched_off" || !best_.contains(rule);
    if (!is_requested(finding.rule(), options_)) {
      // A standard rule's guard excludes cases on purpose, so its failure is reported only if work is left unfused.
      const auto is_left = [&](NodeId id) {
        const Node& node = (*finding.graph)[id];
        return !history_.is_gone(id) && is_fusible_work(node);
      };
      if (finding.cause == "guard" && std::ranges::none_of(finding.extent(), is_left)) return false;
      if (finding.mismatch() != nullptr && skips_part_of_rule(finding) && misses_matmul_or_collective(finding))
        return false;
      return finding.cause == "declined" || (gain(finding) > 0 && !(finding.is_faint && skips_part_of_rule(finding)));
    }
    // Drop a miss that scores no more than half of the rule's best.
    const int best = best_.at(rule);
    return finding.mismatch() == nullptr || !options_.at.empty() ||
           finding.match.closeness >= std::min(best, best / 2 + 1);
  }

  /// Deduplicates: false if a closer finding of the same rule already explains these nodes. The standard rules share
  /// their ops, so they count as one rule.
  bool is_first_explanation(const Finding& finding) {
    const RuleId owner = finding.rule().is_standard ? RuleId{} : finding.match.pattern->id;
    std::vector<NodeId> nodes = finding.extent();
    if (nodes.size() > 1) std::erase_if(nodes, [&](NodeId node) { return is_view((*finding.graph)[node]); });
    const auto shared = std::ranges::count_if(nodes, [&](NodeId node) { return explained_.contains({owner, node}); });
    if (shared > 0 && (2 * shared >= std::ssize(nodes) || explained_.contains({owner, finding.culprit()})))
      return false;
    // Nor is a standard rule of interest where the user's own has been explained.
    const auto is_users = [&](NodeId node) { return explained_for_user_.contains(node); };
    if (!owner && !nodes.empty() && std::ranges::all_of(nodes, is_users)) return false;
    if (owner) explained_for_user_.insert(nodes.begin(), nodes.end());
    for (const NodeId node : nodes) explained_.emplace(owner, node);
    return true;
  }

  const History& history_;
  const WhyOptions& options_;
  std::size_t work_ = 0;
  std::map<RuleId, int> best_;  // the greatest closeness of each rule, matches included
  std::set<std::pair<RuleId, NodeId>> fired_;
  std::set<std::pair<RuleId, NodeId>> explained_;
  std::set<NodeId> explained_for_user_;
};

}  // namespace

std::function<bool(Finding)> reportable_filter(const History& history, const WhyOptions& options) {
  return std::bind_front(&Selector::could_be_reportable, Selector(history, options));
}

std::vector<Finding> select_findings(std::vector<Finding> findings, const History& history, const WhyOptions& options) {
  return Selector(history, options).select(std::move(findings));
}

}  // namespace fusible
