#pragma once

#include <set>
#include <span>
#include <unordered_map>

#include "graph/order.h"
#include "lang/program.h"

namespace fusible {

/// Detects non-termination of a `repeat` pass, as when one rule undoes another. A rewrite makes progress if it consumes
/// a node that was there before the pass; a *streak* is a chain of rewrites that do not.
class Settling {
 public:
  /// The longest streak that is allowed.
  static constexpr int max_streak = 256;

  Settling(const Program& program, const Pass& pass, const Graph& graph);

  /// Throws `Error`, with the cycle of rules, once the pass has gone on for too long.
  void note(RuleId rule, std::span<const NodeId> covered, std::span<const NodeId> added);

 private:
  struct Origin {
    RuleId rule;
    int streak = 0;
  };
  [[noreturn]] void give_up(RuleId rule) const;

  const Program& program_;
  const Pass& pass_;
  const Graph& graph_;
  std::size_t node_limit_;
  std::unordered_map<std::uint32_t, Origin> origins_;  // of the nodes that the pass built
  std::set<Edge> feeds_;                               // an edge from each rule to those that matched its output
};

}  // namespace fusible
