#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "fusible/rewrite.h"

namespace fusible {

/// How the text of a culprit's graph begins.
inline constexpr std::string_view culprit_heading = "# Found by bisection";

/// The match that a bisection blames, with a minimal graph that reproduces it.
struct Culprit {
  Report::Applied match;
  std::string rule_location;   // "mine.fuse:3:6"
  std::string model_location;  // such as a line of Python, if the host gave one
  /// A `.fuse` file of the match's nodes, which brings the rules and settings with it.
  std::string text;
  bool fires = false;  // whether the rule applies in that graph too
};

struct IsolatedMatch {
  Culprit culprit;
  Graph graph;  // as its text reads
  RewriteOptions options;
  Graph before;                   // the model just before the match
  std::vector<ValueId> operands;  // in `before`, one for each input of `graph`
};

/// Of the match that the pipeline applies as its `number`th, from 1.
IsolatedMatch isolate_match(const Graph& graph, const RuleSet& rules, RewriteOptions options, std::size_t number);

}  // namespace fusible
