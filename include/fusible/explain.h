#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusible/diagnostic.h"
#include "fusible/rewrite.h"

// Why a rule did not fire, and which rules a graph lacks.
namespace fusible {

struct WhyOptions {
  RewriteOptions rewrite;
  std::string rule;        // empty for all
  std::string at;          // only near misses that hold the node or value of this name
  std::size_t limit = 5;   // of explanations; 0 for all
  bool find_fixes = true;  // each edit that is tried costs a run of the pipeline
};

/// A suggested edit of the rule files. It was tried: with it, the rule fires at the place that was missed.
struct Fix {
  std::string summary;  // "let it be any constant"
  Span span;            // the text to replace; with no file, `text` is to be added to a rule file
  std::string text;
  int matches = 0;  // how many more it gave
  /// Empty if the fix is checked: every `rewrite` rule that it bears on passed `verify`. Otherwise why one of them
  /// cannot be verified, which is allowed only for an edit that leaves the formula of the match as it is.
  std::string unchecked;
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
  /// "layout", "repeated_name", "operand_order", "operand_count", "missing_root", "guard", "lost", "refused",
  /// "declined" or "switched_off".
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
  /// A weak near miss of a standard rule that `WhyOptions` does not name. The resemblance may be chance.
  bool is_faint = false;
  std::vector<std::string> notes;  // such as why the obvious edit is no fix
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
  std::vector<Diagnostic> unopened;  // the user's `extern op`s that calls in the graph do not fit
};

/// Replays the pipeline, and searches the graph that each rule's pass sees for its near misses.
/// Throws `Error` if the options name a rule or a node that there is not.
WhyResult why(const Graph& graph, const RuleSet& rules, const WhyOptions& options = {});

std::string to_text(const WhyResult& result, bool colour = false);
std::string to_json(const WhyResult& result);
/// For Graphviz: the graph before, with each region as a cluster and the near misses coloured.
std::string to_dot(const WhyResult& result);

/// What the page shows of the kernel that runs some regions of `WhyResult::after`.
struct KernelNote {
  std::string name;
  std::vector<NodeId> regions;
  std::string schedule;  // or why there is no kernel
  std::string source;
};

/// One page that needs no network: the graph before and after, beside the explanations and the lines of any trace.
std::string to_html(const WhyResult& result, std::string_view title, std::string_view trace = {},
                    const std::vector<KernelNote>& kernels = {});

struct ExtractOptions {
  std::vector<std::string>
      from;  // names of values or nodes, which become inputs; if none, all that `to` needs is taken
  std::vector<std::string> to;
  std::string name = "extracted";
};

/// The nodes on the paths between some values, as a rule file: a `fuse` rule and a test that it passes. Throws `Error`
/// if a name is unknown, or if there is no path.
std::string extract(const Graph& graph, const RuleSet& rules, const ExtractOptions& options);

/// In microseconds.
struct ChainTime {
  double unfused = 0;  // with each of the host's operators as a kernel of its own
  double fused = 0;
};

/// What `suggest` asks of a back end, one call at a time. `appraiser` in `appraiser.h` makes one.
struct Appraiser {
  std::string target;
  std::string profile;  // the file that its times come from, if any
  /// May give values to size symbols that have none.
  std::function<void(const Graph&, SizeValues&)> choose_sizes;
  /// Gives nothing for a chain that does not run. Throws `Error` if the chain has no kernel.
  std::function<std::optional<ChainTime>(const Graph&, std::span<const NodeId> chain, const SizeValues&)> time;
  /// Gives nothing if the rule passes `verify`.
  std::function<std::optional<std::string>(const RuleSet&, const std::string& rule)> why_unverified;
};

/// A chain of nodes that the pipeline leaves unfused, with all those like it. Its figures are for one run of the
/// model, at all places.
struct Suggestion {
  std::string rule;
  std::string text;                 // of the rule and its test
  std::vector<std::string> places;  // the user's name for the last node of each
  double bytes_saved = 0;           // of memory traffic
  ChainTime microseconds;           // zeros without an appraiser

  [[nodiscard]] double microseconds_saved() const { return microseconds.unfused - microseconds.fused; }
};

struct Suggestions {
  /// A chain that would save much, but whose generated rule did not fire or did not verify.
  struct Rejected {
    std::string place;
    std::string reason;
  };

  std::vector<Suggestion> chains;  // the greatest saving first. Each rule was run, and fired
  SizeValues assumed;              // the sizes that the graph leaves free, as they were taken
  std::string target;              // these two are the appraiser's
  std::string profile;
  std::vector<Rejected> rejected;
};

/// Ranks by the time saved, and verifies each rule. Without an appraiser it ranks by bytes, and runs no kernel.
/// A `limit` of 0 gives all.
Suggestions suggest(const Graph& graph, const RuleSet& rules, const RewriteOptions& options = {}, std::size_t limit = 5,
                    const Appraiser& appraiser = {});

/// As a rule file.
std::string to_text(const Suggestions& suggestions);
std::string to_json(const Suggestions& suggestions);

}  // namespace fusible
