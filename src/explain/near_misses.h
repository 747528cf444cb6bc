#pragma once

#include <set>
#include <string>
#include <vector>

#include "explain/history.h"
#include "match/matcher.h"

namespace fusible {

/// Approximate matching over one graph. Each search gives the closest near miss at each root that has one, and skips
/// the roots in `matched`, where the rule fitted.
class NearMissSearch {
 public:
  NearMissSearch(const MatchContext& context, const History& history);

  /// The cheap search, for rules that are not requested: one small mismatch, at roots outside applied matches. A miss
  /// that is not reportable may be left out.
  [[nodiscard]] std::vector<Candidate> sampled(const Pattern& pattern, const std::set<NodeId>& matched,
                                               FunctionRef<bool(const Candidate&)> is_reportable) const;
  /// The full search: every root, and up to three mismatches if that explains much more of the rule. A match that fails
  /// only a guard is included even where another miss is closer.
  [[nodiscard]] std::vector<Candidate> exhaustive(const Pattern& pattern, const std::set<NodeId>& matched) const;

  /// The message for a rule with no near miss. It names the operators that the graph lacks.
  [[nodiscard]] std::string no_match_message(const Pattern& pattern) const;

 private:
  [[nodiscard]] std::vector<Candidate> search(const Pattern& pattern, std::span<const NodeId> roots,
                                              std::size_t mismatches, int least_closeness, bool thorough,
                                              bool only_guards = false) const;
  [[nodiscard]] std::vector<Candidate> search_further(const Pattern& pattern, std::size_t mismatches,
                                                      int least_closeness, bool thorough) const;
  [[nodiscard]] const Signature& signature_of(NodeId node) const {
    return signatures_[context_.graph[node].outputs[0]];
  }

  MatchContext context_;
  Signatures signatures_;
  std::vector<NodeId> roots_;
  /// The roots that are not inside an applied match, grouped by what is upstream and by what became of them.
  std::vector<std::vector<NodeId>> alike_;
};

/// Whether fusing the node would save anything: it is no view, and no operator that must run as it is.
bool is_fusible_work(const Node& node);

}  // namespace fusible
