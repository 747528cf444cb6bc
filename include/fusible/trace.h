#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "fusible/context.h"
#include "fusible/observer.h"

namespace fusible {

/// An observer that tells each step as a line of text, and counts tries, hits and time for each rule.
class Trace : public Observer {
 public:
  /// An empty one lets everything through.
  struct Filter {
    std::string rule;
    std::string at;  // the user's name for the node where a rule is tried, or for one of its results

    /// Throws `Error` if there is no such rule or node.
    void check(const Graph& graph, const RuleSet& rules) const;
  };

  struct RuleCounts {
    int tries = 0;
    int hits = 0;  // matches, whether or not they were applied
    int applied = 0;
    double seconds = 0;  // of matching, tracing included
  };

  using Writer = std::function<void(std::string_view line)>;

  /// In `json`, each line is an object.
  enum class Style : std::uint8_t { text, json };

  Trace(Filter filter, Writer write, Style style = Style::text);

  void on_event(const Graph& graph, const Event& event) override;
  /// With no filter, only attempts that pass the rule index are traced. With a rule or a node, near misses are too.
  /// With both, the attempt is always made.
  [[nodiscard]] Interest interest(const Graph& graph, std::string_view rule, NodeId node) const override;

  [[nodiscard]] const std::map<std::string, RuleCounts, std::less<>>& counts() const { return counts_; }
  /// The counts, in the trace's style.
  [[nodiscard]] std::string table() const;

 private:
  [[nodiscard]] bool lets_through(const Graph& graph, const Event& event) const;
  void count(const Event& event);

  Filter filter_;
  Writer write_;
  Style style_;
  std::map<std::string, RuleCounts, std::less<>> counts_;
  std::set<std::string> told_;  // lines already printed in this attempt: reassociation reaches one dead end many times
  double attempt_began_ = 0;
};

/// Whether the user knows the node, or one of its results, by that name.
bool is_named(const Graph& graph, NodeId node, std::string_view name);
/// The last such node. Throws `Error` if there is none.
NodeId node_named(const Graph& graph, std::string_view name);

}  // namespace fusible
