#include "explain/finding.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "explain/near_misses.h"
#include "match/search.h"
#include "rewrite/change.h"
#include "rewrite/settings.h"

namespace fusible {
namespace {

/// The node that is in the graph but not in the rule, if that is the mismatch.
NodeId extra_node_of(const Graph& graph, const Mismatch& mismatch) {
  const ValueId value = mismatch.kind == Mismatch::Kind::extra_node ? mismatch.value : step_between(graph, mismatch);
  return value ? graph[value].producer : NodeId{};
}

std::string cause_of(const Graph& graph, const Candidate& miss) {
  const Mismatch& mismatch = miss.forgiven.front();
  return std::string(to_string(extra_node_of(graph, mismatch) ? Mismatch::Kind::extra_node : mismatch.kind));
}

class Gatherer {
 public:
  Gatherer(const History& history, const RuleSet& rules, const WhyOptions& options)
      : history_(history),
        rules_(rules),
        program_(rules.program()),
        options_(options),
        values_(option_values(program_, options.rewrite)),
        is_reportable_(reportable_filter(history, options)),
        matched_(program_.rules.size()) {}

  std::vector<Finding> gather() && {
    for (const History::Outcome& outcome : history_.outcomes) {
      if (outcome.kind != Event::Kind::refused) matched_[outcome.rule.index].insert(outcome.root);
      if (outcome.kind != Event::Kind::applied && is_asked(outcome.rule)) note_obstacle(outcome);
    }
    for (std::size_t stage = 0; stage < history_.stages.size(); ++stage) look_at_stage(stage);
    if (!options_.rule.empty()) note_unlisted(rule_named(program_, options_.rule));
    return std::move(findings_);
  }

 private:
  [[nodiscard]] bool is_asked(RuleId rule) const {
    return options_.rule.empty() || program_[rule].name == options_.rule;
  }

  [[nodiscard]] MatchContext context(const Graph& graph) const {
    return {.program = program_, .graph = graph, .options = values_};
  }

  Finding& add(Candidate match, const History::Stage& stage, std::string cause, std::string message) {
    const Span span = match.rule().span;
    // A full match is scored on the scale of `Matcher::closeness`: 2 for each node, and about 1 for its constants and
    // names.
    if (match.forgiven.empty()) match.closeness = 3 * static_cast<int>(match.nodes.size());
    return findings_.emplace_back(Finding{.match = std::move(match),
                                          .pass = stage.pass != nullptr ? stage.pass->name : "",
                                          .graph = stage.pass != nullptr ? stage.searched() : nullptr,
                                          .cause = std::move(cause),
                                          .difference = {.message = std::move(message)},
                                          .span = span});
  }

  void note_obstacle(const History::Outcome& outcome) {
    const std::string_view lead = outcome.kind == Event::Kind::declined  ? "the back end declined it: "
                                  : outcome.kind == Event::Kind::refused ? "was refused: "
                                                                         : "";
    Finding& finding = add({.pattern = &rules_.index()[outcome.rule], .nodes = outcome.nodes, .roots = {outcome.root}},
                           history_.stages[outcome.stage], std::string(to_string(outcome.kind)),
                           fmt::format("{}{}{}", fits_but, lead, outcome.detail));
    // In a pass that repeats, the winner has since removed the nodes.
    const std::shared_ptr<const Graph>& before = history_.stages[outcome.stage].before;
    const auto was_there = [&](NodeId node) { return node.index < before->node_slots() && before->is_live(node); };
    if (outcome.kind == Event::Kind::lost && std::ranges::all_of(outcome.nodes, was_there)) finding.graph = before;
    const auto taken =
        std::ranges::find_if(outcome.nodes, [&](NodeId node) { return history_.taker(node) != nullptr; });
    if (outcome.kind == Event::Kind::lost && taken != outcome.nodes.end())
      finding.winner = history_.taker(*taken)->rule;
  }

  void look_at_stage(std::size_t index) {
    const History::Stage& stage = history_.stages[index];
    std::vector<RuleId> running;
    for (const RuleId rule : stage.pass->rules) {
      if (!is_asked(rule)) continue;
      if (stage.off) {
        note_off(rule, stage, *stage.off);
      } else if (contains(options_.rewrite.disabled, program_[rule].name)) {
        note_off(rule, stage, {.message = fmt::format("it is switched off by --disable {}", program_[rule].name)});
      } else {
        running.push_back(rule);
      }
    }
    if (running.empty()) return;
    for (std::size_t earlier = 0; earlier < index; ++earlier) note_taken_earlier(running, earlier, stage);

    NearMissSearch search(context(*stage.searched()), history_);
    for (const RuleId rule : running) {
      const Pattern& pattern = rules_.index()[rule];
      const bool wanted = is_requested(*pattern.rule, options_);
      const std::set<NodeId>& matched = matched_[rule.index];
      // A near miss that is not worth reporting by itself may still explain a refusal.
      const bool was_refused = std::ranges::any_of(history_.outcomes, [&](const History::Outcome& outcome) {
        return outcome.rule == rule && outcome.kind == Event::Kind::refused;
      });
      const auto is_reportable = [&](const Candidate& miss) {
        return was_refused ||
               is_reportable_({.match = miss, .graph = stage.searched(), .cause = cause_of(*stage.searched(), miss)});
      };
      for (Candidate& miss :
           wanted ? search.exhaustive(pattern, matched) : search.sampled(pattern, matched, is_reportable)) {
        note_near_miss(std::move(miss), stage);
      }
      if (wanted && matched_[rule.index].empty())
        add({.pattern = &pattern}, stage, "operator", search.no_match_message(pattern));
    }
  }

  void note_near_miss(Candidate miss, const History::Stage& stage) {
    Finding& finding = add(std::move(miss), stage, "", "");
    const Mismatch& mismatch = *finding.mismatch();
    const Pattern& pattern = *finding.match.pattern;
    finding.cause = cause_of(*finding.graph, finding.match);
    finding.difference = describe(program_, pattern, *finding.graph, mismatch);
    finding.span = span_of(pattern, mismatch);
  }

  /// The matches that the rules had before an earlier pass took their nodes.
  void note_taken_earlier(std::vector<RuleId> rules, std::size_t earlier, const History::Stage& stage) {
    const History::Stage& taking = history_.stages[earlier];
    // The standard passes are ordered on purpose, so one that pre-empts a standard rule is not reported unless
    // requested.
    const bool is_standard =
        std::ranges::all_of(taking.pass->rules, [&](RuleId rule) { return program_[rule].is_standard; });
    if (is_standard) std::erase_if(rules, [&](RuleId rule) { return !is_requested(program_[rule], options_); });
    if (taking.before == taking.after) return;
    for (Candidate& match : find_candidates(context(*taking.before), rules_.index(), rules).unpacked()) {
      const auto gone = std::find_if(match.nodes.rbegin(), match.nodes.rend(), [&](NodeId node) {
        return history_.taker(node) != nullptr && history_.taker(node)->stage == earlier &&
               !taking.after->is_live(node);
      });
      if (gone == match.nodes.rend()) continue;
      std::string message = fmt::format("{}it lost to rule '{}', which took {} in the earlier pass '{}'", fits_but,
                                        program_[history_.taker(*gone)->rule].name, quoted_name(*taking.before, *gone),
                                        taking.pass->name);
      add(std::move(match), stage, "lost", std::move(message)).graph = taking.before;
    }
  }

  void note_off(RuleId rule, const History::Stage& stage, const Diagnostic& reason) {
    std::vector<Candidate> matches = find_candidates(context(*stage.searched()), rules_.index(), {&rule, 1}).unpacked();
    if (matches.empty() && is_requested(program_[rule], options_))
      matches.push_back({.pattern = &rules_.index()[rule]});
    for (Candidate& match : matches) {
      Finding& finding = add(std::move(match), stage, "switched_off", reason.message);
      if (reason.span.file) finding.span = reason.span;
    }
  }

  /// A rule that the chosen pipeline does not hold never had its chance.
  void note_unlisted(RuleId rule) {
    if (std::ranges::any_of(history_.stages, [&](const auto& stage) { return contains(stage.pass->rules, rule); }))
      return;
    add({.pattern = &rules_.index()[rule]}, {}, "switched_off",
        contains(program_.normal_form.rules, rule)
            ? "it is part of the normal form, which is applied as a graph is loaded"
            : "it is in no pass of the pipeline that runs");
  }

  const History& history_;
  const RuleSet& rules_;
  const Program& program_;
  const WhyOptions& options_;
  const Attributes values_;
  const std::function<bool(Finding)> is_reportable_;
  std::vector<std::set<NodeId>> matched_;  // by rule: the roots at which it fitted and was not refused
  std::vector<Finding> findings_;
};

}  // namespace

NodeId Finding::culprit() const {
  using Kind = Mismatch::Kind;
  const NodeId root = match.roots.empty() ? NodeId{} : match.roots[0];
  const Mismatch* first = mismatch();
  if (first == nullptr || !first->value) return root;
  if (const NodeId extra = extra_node_of(*graph, *first)) return extra;
  // For a wrong operand, point at the node that reads it.
  const NodeId producer = (*graph)[first->value].producer;
  const bool is_operand = first->kind == Kind::repeated_name || first->kind == Kind::missing_node ||
                          (first->kind == Kind::other_value ? !producer || (*graph)[producer].inputs.empty()
                                                            : !contains(match.nodes, producer));
  if (!is_operand) return producer;
  return first->reader ? first->reader : root;
}

std::vector<NodeId> Finding::extent() const {
  std::vector<NodeId> nodes = match.nodes;
  for (const Mismatch& mismatch : match.forgiven) {
    if (const NodeId extra = extra_node_of(*graph, mismatch); extra && !contains(nodes, extra)) nodes.push_back(extra);
  }
  std::ranges::stable_sort(nodes, {}, [&](NodeId node) { return graph->position(node); });
  return nodes;
}

std::vector<Finding> gather_findings(const History& history, const RuleSet& rules, const WhyOptions& options) {
  return Gatherer(history, rules, options).gather();
}

}  // namespace fusible
