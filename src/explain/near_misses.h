#pragma once

#include <set>
#include <string>
#include <vector>

#include "explain/history.h"
#include "match/matcher.h"

namespace fusible {

/// Runs the matcher over one graph, forgiving. Each search gives the closest near miss at each root that has one,
/// and leaves out the roots in `matched`, where the rule fitted.
class NearMissSearch {
 public:
  NearMissSearch(const MatchContext& context, const History& history);

  /// Those with one small mismatch that do not end inside an applied match. One that is no news may be left out.
  [[nodiscard]] std::vector<Candidate> briefly(const Pattern& pattern, const std::set<NodeId>& matched,
                                               FunctionRef<bool(const Candidate&)> is_news) const;
  /// However faint, and with more mismatches than one if that accounts for much more of the rule. A match
  /// that fails only a guard is among them even where another miss is closer.
  [[nodiscard]] std::vector<Candidate> thoroughly(const Pattern& pattern, const std::set<NodeId>& matched) const;

  /// What to say of a rule that has no near miss.
  [[nodiscard]] std::string what_is_lacking(const Pattern& pattern) const;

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
bool is_work(const Node& node);

}  // namespace fusible
