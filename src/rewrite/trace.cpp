#include "fusible/trace.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "lang/node_printer.h"
#include "rewrite/change.h"
#include "rewrite/settings.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace fusible {
namespace {

std::string on_one_line(const nlohmann::ordered_json& json) {
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

/// An operator that was opened into several nodes is named once.
std::vector<std::string> event_node_names(const Graph& graph, const Event& event) {
  std::vector<std::string> names;
  for (const NodeId node : event.nodes) {
    if (std::string name = display_name(graph, graph[node]); !contains(names, name)) names.push_back(std::move(name));
  }
  return names;
}

std::string event_text(const Graph& graph, const Event& event) {
  const std::string rule = printable(event.rule);
  const std::string nodes = printable(fmt::format("'{}'", fmt::join(event_node_names(graph, event), "', '")));
  switch (event.kind) {
    case Event::Kind::pass:
      return fmt::format("pass {}{}{}", printable(event.pass), event.detail.empty() ? "" : ", ", event.detail);
    case Event::Kind::pass_off:
      return printable(event.detail);
    case Event::Kind::rule_off:
      return fmt::format("  skip {}: {}", rule, printable(event.detail));
    case Event::Kind::attempt:
      return fmt::format("  attempt {} at {}", rule, quoted_name(graph, event.node));
    case Event::Kind::bind:
      return fmt::format("    bind {}", printable(event.detail));
    case Event::Kind::backtrack:
    case Event::Kind::guard:
      return fmt::format("    {} {}: {}", to_string(event.kind), event.span.location(), printable(event.detail));
    case Event::Kind::match:
      return fmt::format("    match {}", nodes);
    default:
      return fmt::format("  {} {} at {}: {}", to_string(event.kind), rule, quoted_name(graph, event.node),
                         event.detail.empty() ? nodes : printable(event.detail));
  }
}

std::string event_json(const Graph& graph, const Event& event) {
  nlohmann::ordered_json json{{"event", to_string(event.kind)}, {"pass", event.pass}};
  if (!event.rule.empty()) json["rule"] = event.rule;
  if (event.node) json["node"] = display_name(graph, graph[event.node]);
  if (!event.nodes.empty()) json["nodes"] = event_node_names(graph, event);
  if (event.span.file) json["location"] = event.span.location();
  if (!event.detail.empty()) json["detail"] = event.detail;
  return on_one_line(json);
}

}  // namespace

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
  throw Error(printable(fmt::format("there is no node '{}' in the graph as rules see it, which 'fusible print' shows{}",
                                    name, did_you_mean(name, names))));
}

void Trace::Filter::check(const Graph& graph, const RuleSet& rules) const {
  if (!rule.empty()) rule_named(rules.program(), rule);
  if (!at.empty()) node_named(graph, at);
}

Trace::Trace(Filter filter, Writer write, Style style)
    : filter_(std::move(filter)), write_(std::move(write)), style_(style) {
  if (!filter_.rule.empty()) counts_.try_emplace(filter_.rule);
}

Interest Trace::interest(const Graph& graph, std::string_view rule, NodeId node) const {
  if (!filter_.rule.empty() && rule != filter_.rule) return Interest::none;
  if (!filter_.at.empty() && !is_named(graph, node, filter_.at)) return Interest::none;
  if (filter_.rule.empty() && filter_.at.empty()) return Interest::if_tried;
  return filter_.rule.empty() || filter_.at.empty() ? Interest::if_close : Interest::always;
}

bool Trace::lets_through(const Graph& graph, const Event& event) const {
  if (!filter_.rule.empty() && !event.rule.empty() && event.rule != filter_.rule) return false;
  const auto is_asked = [&](NodeId node) { return is_named(graph, node, filter_.at); };
  return filter_.at.empty() || !event.node || is_asked(event.node) || std::ranges::any_of(event.nodes, is_asked);
}

void Trace::count(const Event& event) {
  static const Stopwatch clock;
  RuleCounts& counts = counts_[std::string(event.rule)];
  counts.tries += event.kind == Event::Kind::attempt ? 1 : 0;
  counts.hits += event.kind == Event::Kind::match ? 1 : 0;
  counts.applied += event.kind == Event::Kind::applied ? 1 : 0;
  if (event.kind == Event::Kind::attempt) attempt_began_ = clock.seconds();
  if (event.kind == Event::Kind::done) counts.seconds += clock.seconds() - attempt_began_;
}

void Trace::on_event(const Graph& graph, const Event& event) {
  if (!lets_through(graph, event)) return;
  if (event.node) count(event);
  if (event.kind == Event::Kind::done) {
    told_.clear();
    return;
  }
  const std::string line = style_ == Style::json ? event_json(graph, event) : event_text(graph, event);
  if (event.kind != Event::Kind::backtrack || told_.insert(line).second) write_(line);
}

std::string Trace::table() const {
  std::size_t width = 4;
  for (const auto& [rule, counts] : counts_) width = std::max(width, rule.size());
  std::string text =
      fmt::format("{:<{}} {:>8} {:>8} {:>8} {:>10}", "rule", width, "tries", "hits", "applied", "time (ms)");
  auto json = nlohmann::ordered_json::object();
  for (const auto& [rule, counts] : counts_) {
    text += fmt::format("\n{:<{}} {:>8} {:>8} {:>8} {:>10.3f}", printable(rule), width, counts.tries, counts.hits,
                        counts.applied, counts.seconds * 1e3);
    json[rule] = {
        {"tries", counts.tries}, {"hits", counts.hits}, {"applied", counts.applied}, {"seconds", counts.seconds}};
  }
  return style_ == Style::json ? on_one_line(json) : text;
}

}  // namespace fusible
