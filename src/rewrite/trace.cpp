#include "fusible/trace.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "lang/node_printer.h"
#include "rewrite/change.h"
#include "rewrite/settings.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace fusible {

std::string_view to_string(Event::Kind kind) {
  constexpr std::array<std::string_view, 13> names{"pass",      "pass_off", "rule_off", "attempt", "bind",
                                                   "backtrack", "guard",    "match",    "done",    "lost",
                                                   "refused",   "declined", "applied"};
  return names.at(static_cast<std::size_t>(kind));
}

bool is_named(const Graph& graph, NodeId node, std::string_view name) {
  return display_name(graph, graph[node]) == name ||
         std::ranges::any_of(graph[node].outputs, [&](ValueId value) { return plain_name(graph, value) == name; });
}

NodeId node_named(const Graph& graph, std::string_view name) {
  const std::vector<NodeId> nodes = graph.nodes();
  const auto found =
      std::find_if(nodes.rbegin(), nodes.rend(), [&](NodeId node) { return is_named(graph, node, name); });
  if (found != nodes.rend()) return *found;
  std::vector<std::string> names;
  for (const NodeId node : nodes) {
    names.push_back(display_name(graph, graph[node]));
    for (const ValueId value : graph[node].outputs) names.push_back(plain_name(graph, value));
  }
  const std::optional<std::string> closest = closest_name(name, names);
  throw Error(printable(fmt::format("there is no node '{}' in the graph as rules see it, which 'fusible print' shows{}",
                                    name, closest ? fmt::format("; did you mean '{}'?", *closest) : "")));
}

void Trace::Filter::check(const Graph& graph, const RuleSet& rules) const {
  if (!rule.empty()) rule_named(rules.program(), rule);
  if (!at.empty()) node_named(graph, at);
}

Trace::Trace(Filter filter, Writer write) : filter_(std::move(filter)), write_(std::move(write)) {}

void Trace::on_event(const Graph& graph, const Event& event) {
  static const Stopwatch clock;
  if (!filter_.rule.empty() && !event.rule.empty() && event.rule != filter_.rule) return;
  if (!filter_.at.empty() && event.node && !is_named(graph, event.node, filter_.at)) return;
  if (event.node) {
    RuleCounts& counts = counts_[std::string(event.rule)];
    counts.tries += event.kind == Event::Kind::attempt ? 1 : 0;
    counts.hits += event.kind == Event::Kind::match ? 1 : 0;
    counts.applied += event.kind == Event::Kind::applied ? 1 : 0;
    if (event.kind == Event::Kind::attempt) attempt_began_ = clock.seconds();
    if (event.kind == Event::Kind::done) counts.seconds += clock.seconds() - attempt_began_;
  }
  if (event.kind != Event::Kind::done) write_(format(graph, event));
}

std::string Trace::format(const Graph& graph, const Event& event) const {
  std::string nodes;
  for (const NodeId node : event.nodes) nodes += (nodes.empty() ? "" : ", ") + quoted_name(graph, node);
  switch (event.kind) {
    case Event::Kind::pass:
      return fmt::format("pass {}{}{}", event.pass, event.detail.empty() ? "" : ", ", event.detail);
    case Event::Kind::pass_off:
      return event.detail;
    case Event::Kind::rule_off:
      return fmt::format("  skip {}: {}", event.rule, event.detail);
    case Event::Kind::attempt:
      return fmt::format("  attempt {} at {}", event.rule, quoted_name(graph, event.node));
    case Event::Kind::bind:
      return fmt::format("    bind {}", event.detail);
    case Event::Kind::backtrack:
    case Event::Kind::guard:
      return fmt::format("    {} {}: {}", to_string(event.kind), event.span.location(), event.detail);
    case Event::Kind::match:
      return fmt::format("    match {}", nodes);
    default:
      return fmt::format("  {} {} at {}: {}", to_string(event.kind), event.rule, quoted_name(graph, event.node),
                         event.detail.empty() ? nodes : event.detail);
  }
}

std::string Trace::table() const {
  std::size_t width = 4;
  for (const auto& [rule, counts] : counts_) width = std::max(width, rule.size());
  std::string text =
      fmt::format("{:<{}} {:>8} {:>8} {:>8} {:>10}\n", "rule", width, "tries", "hits", "applied", "time (ms)");
  for (const auto& [rule, counts] : counts_) {
    text += fmt::format("{:<{}} {:>8} {:>8} {:>8} {:>10.3f}\n", rule, width, counts.tries, counts.hits, counts.applied,
                        counts.seconds * 1e3);
  }
  return text;
}

}  // namespace fusible
