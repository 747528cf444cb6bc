#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "explain/history.h"
#include "fusible/explain.h"
#include "match/candidate.h"

namespace fusible {

/// How the message of a match that was not applied starts.
inline constexpr std::string_view fits_but = "it fits, but ";

/// One place where one rule did not fire.
struct Finding {
  Candidate match;  // with no nodes if it is about the rule as a whole
  std::string pass;
  std::shared_ptr<const Graph> graph;  // in which the match was found
  std::string cause;
  Difference difference;
  Span span;
  RuleId winner;  // of a match that lost in its own pass
  bool is_faint = false;
  std::vector<std::string> notes;

  [[nodiscard]] const Rule& rule() const { return match.rule(); }
  /// Null if the whole rule fitted.
  [[nodiscard]] const Mismatch* mismatch() const { return match.forgiven.empty() ? nullptr : match.forgiven.data(); }
  /// The node to point at.
  [[nodiscard]] NodeId culprit() const;
  /// The match's nodes, with those that stand where it expected another or none, in order.
  [[nodiscard]] std::vector<NodeId> extent() const;
};

/// Whether the user asked about the rule, by writing it or by naming it. Such a rule is explained however poorly it
/// matches.
inline bool is_requested(const Rule& rule, const WhyOptions& options) {
  return !options.rule.empty() || !rule.is_standard;
}

/// Every near miss, lost match, refusal and disabled rule among those that the options cover.
std::vector<Finding> gather_findings(const History& history, const RuleSet& rules, const WhyOptions& options);

/// A cheap filter for the findings of a rule that is not requested. False if `select_findings` would drop it, whatever
/// else is found.
std::function<bool(Finding)> reportable_filter(const History& history, const WhyOptions& options);

/// The findings worth reporting, the closest first, and one for each place.
std::vector<Finding> select_findings(std::vector<Finding> findings, const History& history, const WhyOptions& options);

}  // namespace fusible
