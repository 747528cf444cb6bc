#pragma once

#include <optional>
#include <vector>

#include "match/candidates.h"
#include "rewrite/choice.h"
#include "support/function_ref.h"

namespace fusible {

/// Chooses by cost among `fuse` matches that overlap and have one rank. Matches come up in their order of preference.
/// For each, every set of those nearby that can stand together is weighed, and it yields unless it is in the best.
/// The bound on "nearby" keeps the time in proportion to the graph.
class Contests {
 public:
  /// The match as a region. None if it has lost already, or cannot be applied.
  using Planner = FunctionRef<std::optional<RegionPlan>(const Candidate&)>;

  Contests(const Graph& graph, const Candidates& candidates, const Chooser& chooser);

  /// How much faster the best set without the match is, if there is a faster one. Only later matches take part.
  [[nodiscard]] std::optional<Microseconds> outrun(std::size_t index, const Candidate& match, const RegionPlan& plan,
                                                   Planner planner) const;

 private:
  struct Entrant {
    std::size_t index = 0;
    Candidate match;
    RegionPlan plan;
  };

  [[nodiscard]] bool overlap(const Candidate& a, const Candidate& b) const;
  [[nodiscard]] std::vector<std::size_t> later_sharers(std::size_t first, const Candidate& match) const;

  const Graph& graph_;
  const Candidates& candidates_;
  const Chooser& chooser_;
  Lists<std::uint32_t> covering_;  // by node: the matches
};

/// Whether neither `priority` nor being a user's own puts one rule before the other.
inline bool have_one_rank(const Rule& a, const Rule& b) {
  return a.priority == b.priority && a.is_standard == b.is_standard;
}

}  // namespace fusible
