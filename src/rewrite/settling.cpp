#include "rewrite/settling.h"

#include <algorithm>

#include <fmt/format.h>

namespace fusible {

// Rules that multiply nodes would fill the memory long before a streak ends.
Settling::Settling(const Program& program, const Pass& pass, const Graph& graph)
    : program_(program), pass_(pass), graph_(graph), node_limit_(50'000 + 32 * graph.node_slots()) {}

void Settling::note(RuleId rule, std::span<const NodeId> covered, std::span<const NodeId> added) {
  int streak = 0;
  bool used_up = false;
  for (const NodeId node : covered) {
    const auto origin = origins_.find(node.index);
    if (origin == origins_.end()) {
      used_up = used_up || !graph_.is_live(node);
      continue;
    }
    feeds_.emplace(origin->second.rule.index, rule.index);
    streak = std::max(streak, origin->second.streak);
  }
  // A rule that leaves its match in place, such as `y -> f(y)`, finds it again.
  for (const NodeId node : covered) {
    if (!used_up && graph_.is_live(node)) origins_[node.index] = {rule, streak + 1};
  }
  streak = used_up ? 0 : streak + 1;
  for (const NodeId node : added) origins_[node.index] = {rule, streak};
  if (streak > max_streak || graph_.node_slots() > node_limit_) give_up(rule);
}

void Settling::give_up(RuleId rule) const {
  std::vector<std::size_t> cycle = find_cycle(program_.rules.size(), std::vector(feeds_.begin(), feeds_.end()));
  if (cycle.empty()) cycle = {rule.index};
  std::string names;
  Diagnostic error{.span = pass_.span};
  for (const std::size_t index : cycle) {
    const Rule& link = program_.rules[index];
    names += link.name + " -> ";
    error.notes.push_back(
        {.severity = Severity::note, .message = fmt::format("rule '{}' is here", link.name), .span = link.span});
  }
  error.message = fmt::format("pass '{}' does not settle: {}{}", pass_.name, names, program_.rules[cycle[0]].name);
  throw Error({error});
}

}  // namespace fusible
