#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "fusible/diagnostic.h"
#include "fusible/rewrite.h"

// Why a rule did not fire.
namespace fusible {

struct WhyOptions {
  RewriteOptions rewrite;
  std::string rule;       // empty for all
  std::string at;         // only near misses that hold the node or value of this name
  std::size_t limit = 5;  // of explanations; 0 for all
};

/// One edit of the rule files, with which the pipeline was run again and the rule fired.
struct Fix {
  std::string summary;  // "make the constant a name"
  Span span;            // the text to replace; with no file, `text` is to be added to a rule file
  std::string text;
  int matches = 0;  // how many more it gave
};

/// Where a rule came close.
struct Place {
  std::string name;           // the user's, of the node at fault
  NodeId node;                // none if an input of the graph is at fault
  std::vector<NodeId> nodes;  // those that fitted, the root last. One that an earlier pass built is only in `after`
};

/// One reason why a rule did not fire, with every place where it is the reason.
struct Explanation {
  std::string rule;
  std::string pass;
  /// "operator", "extra_node", "missing_node", "constant", "not_constant", "attribute", "axis", "type", "shape",
  /// "layout", "repeated_name", "missing_root", "guard", "lost", "refused", "declined" or "switched_off".
  std::string cause;
  std::string message;             // what was expected and what was found, at the first place
  Span span;                       // the part of the rule that failed
  std::vector<Span> through;       // the calls that lead there, the innermost first
  std::vector<std::string> graph;  // the nodes around the first place, as `.fuse` text with types
  std::size_t graph_line = 0;      // which of those is at fault
  std::vector<Place> places;
  std::optional<Fix> fix;
};

struct WhyResult {
  std::vector<Explanation> explanations;  // the closest first
  std::size_t omitted = 0;                // past the limit
  std::string rule;                       // as asked
  Graph before;
  Graph after;
  Report report;
};

/// Replays the pipeline, and searches the graph that each rule's pass sees for its near misses.
/// Throws `Error` if the options name a rule or a node that there is not.
WhyResult why(const Graph& graph, const RuleSet& rules, const WhyOptions& options = {});

std::string to_text(const WhyResult& result, bool colour = false);
std::string to_json(const WhyResult& result);

}  // namespace fusible
