#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fusible/diagnostic.h"
#include "fusible/graph.h"

namespace fusible {

/// One step of a rewrite. Its views are valid during the call only.
struct Event {
  enum class Kind : std::uint8_t {
    pass,       // a round of the pass begins, on `graph`
    pass_off,   // the pass is switched off
    rule_off,   // the rule is disabled
    attempt,    // the rule is tried at the node
    bind,       // a name takes a value
    backtrack,  // a part of the rule does not fit
    guard,      // a guard was decided
    match,      // the whole rule fits
    done,       // the attempt is over
    lost,       // the match overlaps one that was preferred
    refused,    // applying the match would be unsafe
    declined,   // the back end does not want the region
    applied,
  };

  Kind kind = Kind::pass;
  std::string_view pass;
  std::string_view rule;
  NodeId node;                // where the rule is tried
  std::vector<NodeId> nodes;  // of the match, from `match` on
  Span span;                  // in the rule file
  std::string detail;
};

std::string_view to_string(Event::Kind kind);

enum class Interest : std::uint8_t {
  none,
  if_tried,  // only where the rule passes the index's quick filter
  if_close,  // also where it might fit but for one node
  always,
};

class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  virtual void on_event(const Graph& graph, const Event& event) = 0;
  /// Whether to hear of the steps from `attempt` to `done`, which are many and make matching slower.
  [[nodiscard]] virtual bool wants_steps() const { return true; }
  /// If it wants steps, whether it wants those of this rule at this node.
  [[nodiscard]] virtual Interest interest(const Graph& /*graph*/, std::string_view /*rule*/, NodeId /*node*/) const {
    return Interest::if_tried;
  }
};

}  // namespace fusible
