#include <algorithm>
#include <tuple>

#include "explain/excerpt.h"
#include "explain/finding.h"
#include "explain/fixes.h"
#include "explain/unopened.h"
#include "explain/unopposed.h"
#include "explain/uses.h"
#include "fusible/trace.h"
#include "rewrite/settings.h"
#include "support/groups.h"

namespace fusible {
namespace {

using Group = std::vector<const Finding*>;

/// What the places of one explanation have in common: all but their names.
auto grouping_key(const Finding& finding) {
  const std::string& message = finding.difference.message;
  // The rewriter's reasons end in the name of a node, and that of a lost match has the winner's before it.
  const std::size_t names = finding.cause == "lost" ? message.find(',', message.find('\'')) : message.find('\'');
  const Mismatch* mismatch = finding.mismatch();
  return std::tuple(finding.match.pattern->id, finding.cause, finding.span.location(), finding.is_faint,
                    finding.match.forgiven.size(),
                    mismatch == nullptr ? message.substr(0, names) : finding.difference.found,
                    mismatch == nullptr ? std::string() : mismatch->verdict.remedy);
}

Explanation explanation_of(const Program& program, const Group& group) {
  const Finding& first = *group.front();
  Explanation explanation{.rule = first.rule().name,
                          .pass = first.pass,
                          .rule_text = first.rule().extent,
                          .cause = first.cause,
                          .message = first.difference.message,
                          .span = first.span,
                          .graph = graph_excerpt(first),
                          .is_faint = first.is_faint,
                          .notes = first.notes};
  for (const Finding* finding : group) {
    const NodeId node = finding->culprit();
    if (node)
      explanation.places.push_back(
          {display_name(*finding->graph, (*finding->graph)[node]), node, finding->match.nodes});
  }
  const Mismatch* mismatch = first.mismatch();
  if (mismatch == nullptr) return explanation;
  explanation.expected = first.difference.expected;
  explanation.found = first.difference.found;
  explanation.through = calls_to(program, first.match, *mismatch);
  if (mismatch->kind == Mismatch::Kind::repeated_name) {
    if (const std::vector<Span> uses = uses_of_name(first.match, mismatch->term); !uses.empty())
      explanation.span = uses.back();
  }
  const Pattern& pattern = *first.match.pattern;
  for (const Mismatch& other : std::span(first.match.forgiven).subspan(1)) {
    explanation.further.push_back(
        {Severity::note, describe(program, pattern, *first.graph, other).message, span_of(pattern, other)});
  }
  return explanation;
}

std::vector<Firing> firings_of(const History& history, const Program& program, const WhyOptions& options) {
  std::vector<Firing> firings;
  for (const History::Outcome& outcome : history.outcomes) {
    const Rule& rule = program[outcome.rule];
    const auto is_asked = [&](NodeId node) { return is_named(history.result.graph, node, options.at); };
    if (outcome.kind != Event::Kind::applied || (!options.rule.empty() && rule.name != options.rule)) continue;
    if (options.at.empty() || std::ranges::any_of(outcome.nodes, is_asked))
      firings.push_back({rule.name, rule.extent, outcome.nodes});
  }
  return firings;
}

}  // namespace

WhyResult why(const Graph& graph, const RuleSet& rules, const WhyOptions& options) {
  Trace::Filter{options.rule, options.at}.check(graph, rules);
  History history = replay(graph, rules, options.rewrite);
  std::vector<Finding> findings = select_findings(gather_findings(history, rules, options), history, options);
  try_unopposed(findings, rules, options.rewrite);
  std::vector<Group> groups = grouped_by(findings, grouping_key);

  WhyResult result{.rule = options.rule,
                   .at = options.at,
                   .firings = firings_of(history, rules.program(), options),
                   .before = graph,
                   .unopened = unopened_operators(graph, rules.program())};
  if (options.limit != 0 && groups.size() > options.limit) {
    result.omitted = groups.size() - options.limit;
    groups.resize(options.limit);
  }
  for (const Group& group : groups) {
    Explanation& explanation = result.explanations.emplace_back(explanation_of(rules.program(), group));
    if (!options.find_fixes || explanation.is_faint) continue;
    FixSearch found = find_fix(graph, rules, options.rewrite, history.result.report, *group.front());
    explanation.fix = std::move(found.fix);
    if (!explanation.fix && !found.warning.empty()) explanation.notes.push_back(std::move(found.warning));
  }
  result.after = std::move(history.result.graph);
  result.report = std::move(history.result.report);
  return result;
}

}  // namespace fusible
