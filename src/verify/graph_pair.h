#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "fusible/rewrite.h"

namespace fusible::verify {

/// Puts its meaning in the place of each foreign operator that a rule built, so that the evaluator can run it.
void open_meanings(Graph& graph, const Program& program);

/// A graph and its rewrite, both of which the evaluator can run. A foreign operator with a meaning is opened. One with
/// none is cut out: its operands become outputs, and its results inputs.
struct GraphPair {
  GraphPair(Graph original, Graph rewritten, const RuleSet& rules, const RewriteOptions& options);

  Graph before;
  Graph after;
  /// An operator with no meaning that only one of them has, so that they cannot be compared.
  std::optional<std::string> obstacle;
  std::size_t ranks = 1;  // on which the collectives run
  bool has_invented_results = false;
};

}  // namespace fusible::verify
