#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fusible/observer.h"
#include "lang/program.h"

namespace fusible {

/// A recording of one run of the pipeline: the graph before and after each pass, and the outcome of each match.
struct History {
  struct Stage {
    const Pass* pass = nullptr;
    std::shared_ptr<const Graph> before;
    std::shared_ptr<const Graph> after;  // null for the last, unless it repeats
    std::optional<Diagnostic> off;       // why the pass did not run

    /// The graph in which the pass last looked for matches.
    [[nodiscard]] const std::shared_ptr<const Graph>& searched() const { return pass->repeat ? after : before; }
  };

  /// What became of one match.
  struct Outcome {
    Event::Kind kind = Event::Kind::applied;  // or lost, refused or declined
    RuleId rule;
    std::size_t stage = 0;
    NodeId root;
    std::vector<NodeId> nodes;
    std::string detail;
  };

  std::vector<Stage> stages;
  std::vector<Outcome> outcomes;
  std::vector<const Outcome*> takers;  // by node: the first applied match that covered it
  RewriteResult result;

  [[nodiscard]] const Outcome* taker(NodeId node) const { return takers[node.index]; }
  /// Whether the node was fused or replaced.
  [[nodiscard]] bool is_gone(NodeId node) const { return !result.graph.is_live(node); }
};

History replay(const Graph& graph, const RuleSet& rules, const RewriteOptions& options);

}  // namespace fusible
