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

/// One edit of the rule files, with which the pipeline was run again and the place was fused or rewritten.
struct Fix {
  std::string summary;  // "let it be any constant"
  Span span;            // the text to replace; with no file, `text` is to be added to a rule file
  std::string text;
  int matches = 0;  // how many more it gave
};

/// Where a rule came close.
struct Place {
  std::string name;           // the user's, of the node at fault
  NodeId node;                // that node
  std::vector<NodeId> nodes;  // those that fitted, the root last. One that an earlier pass built is only in `after`
};

/// A node or an input near the fault.
struct GraphLine {
  std::string text;    // `.fuse` text with types; "..." where nodes are left out
  std::string origin;  // the user's name for the node, its operator and where it was written, as far as they are known
  bool at_fault = false;
};

/// One reason why a rule did not fire, with every place where it is the reason.
struct Explanation {
  std::string rule;
  std::string pass;
  Span rule_text;
  /// "operator", "extra_node", "missing_node", "constant", "not_constant", "attribute", "axis", "type", "shape",
  /// "layout", "repeated_name", "missing_root", "guard", "lost", "refused", "declined" or "switched_off".
  std::string cause;
  std::string message;   // at the first place
  std::string expected;  // these two are empty if the whole rule fitted
  std::string found;
  Span span;                        // the part of the rule that failed
  std::vector<Diagnostic> through;  // the calls that lead there, the innermost first
  std::vector<Diagnostic> further;  // what else differs, if one difference does not account for the miss
  std::vector<GraphLine> graph;     // around the first place
  std::vector<Place> places;        // none if nothing in the graph resembles the rule
  std::optional<Fix> fix;
  /// Nobody asked about this standard rule, and the likeness may well be chance.
  bool is_faint = false;
};

/// A match that was applied.
struct Firing {
  std::string rule;
  Span rule_text;
  std::vector<NodeId> nodes;  // the root last
};

struct WhyResult {
  std::vector<Explanation> explanations;  // the closest first
  std::size_t omitted = 0;                // past the limit
  std::string rule;                       // as asked
  std::string at;                         // as asked
  std::vector<Firing> firings;            // that concern those two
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
