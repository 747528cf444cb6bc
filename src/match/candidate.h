#pragma once

#include <vector>

#include "match/mismatch.h"
#include "match/pattern.h"

namespace fusible {

/// One use of an op or pattern in a match. A `rewrite` that calls the same op copies these nodes: see `Rebuilder`.
struct Instance {
  DefinitionId definition;
  std::vector<Datum> arguments;
  std::vector<ValueId> results;  // none for one that the match did not need
  // These decide whether a copy of its nodes, on other arguments, still computes the op.
  std::vector<ValueId> computed;  // by its body, as opposed to its arguments
  bool counts_axes = false;       // it names an axis from the front, so a copy is wrong at another rank
  bool reads_sizes = false;
};

/// One way in which a rule fits the graph.
struct Candidate {
  const Pattern* pattern = nullptr;
  std::vector<NodeId> nodes;  // in order, with the views skipped between them
  std::vector<NodeId> roots;  // the first is where the rule was tried
  std::vector<DefinitionId> uses;
  std::vector<Datum> variables;     // the rule's
  std::vector<Instance> instances;  // of a rewrite rule, the outermost first

  // A near miss has these in place of uses, variables and instances.
  std::vector<Mismatch> forgiven;
  std::vector<FrameId> frames;    // the rule's, then the spellings and optional steps that it took
  int closeness = 0;              // a score: what fitted, less a penalty for each mismatch
  bool has_failed_guard = false;  // a guard of the rule would fail even without the mismatches

  /// Whether all of it fits, and only a guard of the rule itself stands in its way.
  [[nodiscard]] bool fails_only_a_guard() const {
    return forgiven.size() == 1 && forgiven[0].kind == Mismatch::Kind::guard && forgiven[0].frame == FrameId{0};
  }
  [[nodiscard]] const Rule& rule() const { return *pattern->rule; }
};

}  // namespace fusible
