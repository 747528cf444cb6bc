// A root that the first does not reach is sought among the readers of a value that is already bound.

#include <algorithm>
#include <map>
#include <set>

#include "match/matcher.h"

namespace fusible {

void Matcher::match_root(TermId id, NodeId node, Next next) {
  const std::size_t before = covered_.size();
  const auto unless_empty = [&] {
    if (covered_.size() > before) next();
  };
  for (const ValueId value : graph_[node].outputs) match(id, value, unless_empty);
}

void Matcher::match_remaining_roots(Next next) {
  TermId unreached;
  for (const FrameId frame : std::vector(frames_)) {
    for (const TermId root : pattern_[frame].roots) {
      if (node_value(root) || bindings_[root.index].is_bound()) continue;
      unreached = root;
      const std::vector<ValueId> anchors = anchors_of(root);
      if (anchors.empty()) continue;  // another root may bind what this one reads
      const ValueId anchor = std::ranges::min(anchors, {}, [&](ValueId value) {
        // Equal constants need not be one value, so a constant is the last resort.
        return std::pair(splat_value(graph_, value) != nullptr, graph_[value].users.size());
      });
      match_among(root, readers_near(anchor, pattern_[root]), [&] { match_remaining_roots(next); });
      if (reports_failures()) fail({.kind = Kind::missing_root, .term = root}, next);
      return;
    }
  }
  if (!unreached || !forgiven_.empty()) {
    next();
  } else if (reports_failures()) {
    fail({.kind = Kind::missing_root, .term = unreached}, next);
  }
}

/// Where every layer of a model reads one table, all pairs of its readers would match. A region can have only one
/// partner, so among a crowd a `fuse` rule stops at the nearest that fit.
void Matcher::match_among(TermId root, std::span<const NodeId> readers, Next next) {
  constexpr std::size_t crowd = 16;
  std::size_t wanted = fuses_ && readers.size() > crowd ? 2 : readers.size();
  for (const NodeId reader : readers) {
    if (std::ranges::count(roots_, reader) != 0) continue;
    const std::size_t before = found_->size();
    roots_.push_back(reader);
    match_root(root, reader, next);
    roots_.pop_back();
    if (found_->size() > before && --wanted == 0) return;
  }
}

/// The bound values that the term reads whichever way it is spelled.
std::vector<ValueId> Matcher::anchors_of(TermId id) const {
  using Values = std::set<ValueId>;
  std::map<TermId, Values> known;
  const auto visit = [&](const auto& self, TermId at) -> const Values& {
    if (const auto entry = known.find(at); entry != known.end()) return entry->second;
    const Term& term = pattern_[at];
    const auto of = [&](TermId part) -> const Values& { return self(self, part); };
    Values values;
    if (const ValueId bound = node_value(at) ? node_value(at) : bindings_[at.index].value) {
      if (term.literal == nullptr) values.insert(skipped(bound));
    } else if (term.inner) {
      values = of(term.inner);
    } else if (term.kind != Term::Kind::result || pattern_[term.call].frames.empty()) {
      for (const TermId part : term.call ? pattern_[term.call].arguments : term.operands) {
        values.insert(of(part).begin(), of(part).end());
      }
    } else if (const FrameId chosen = chosen_[term.call.index]) {
      values = of(pattern_[chosen].results[term.index]);
    } else {
      const std::vector<FrameId>& frames = pattern_[term.call].frames;
      values = of(pattern_[frames.front()].results[term.index]);
      for (const FrameId frame : frames) {
        std::erase_if(values, [&](ValueId value) { return !of(pattern_[frame].results[term.index]).contains(value); });
      }
    }
    return known[at] = std::move(values);
  };
  const Values& values = visit(visit, id);
  return {values.begin(), values.end()};
}

/// The nodes downstream of the anchor that could be the root, nearest first.
std::vector<NodeId> Matcher::readers_near(ValueId anchor, const Term& root) const {
  constexpr int regrouping = 4;  // how much deeper a chain can be in the graph than in the pattern
  const PrimitiveSet passable = can_forgive() ? ~PrimitiveSet{0} : root.mentions | skippable;
  const std::uint64_t home = graph_.position(roots_.front());
  std::vector<NodeId> readers;
  std::set<NodeId> seen;
  std::vector<ValueId> frontier{anchor};
  for (int distance = 0; distance < root.height + (fuses_ ? regrouping : 0) && !frontier.empty(); ++distance) {
    const auto first = static_cast<std::ptrdiff_t>(readers.size());
    std::vector<ValueId> further;
    while (!frontier.empty()) {
      const ValueId value = frontier.back();
      frontier.pop_back();
      for (const NodeId user : graph_[value].users) {
        const Node& node = graph_[user];
        if ((bit(node.primitive) & passable) == 0 || !seen.insert(user).second) continue;
        if ((bit(node.primitive) & root.tops) != 0 || can_forgive()) readers.push_back(user);
        std::vector<ValueId>& queue = (bit(node.primitive) & skippable) != 0 ? frontier : further;
        queue.insert(queue.end(), node.outputs.begin(), node.outputs.end());
      }
    }
    std::ranges::sort(readers.begin() + first, readers.end(), {}, [&](NodeId node) {
      const std::uint64_t at = graph_.position(node);
      return std::pair(std::max(at, home) - std::min(at, home), at);
    });
    frontier = std::move(further);
  }
  return readers;
}

}  // namespace fusible
