// A root that the first does not reach is sought among the readers of a value that is already bound.

#include <algorithm>
#include <bit>
#include <ranges>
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
      match_among(root, readers_near(anchor, root), [&] { match_remaining_roots(next); });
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

/// The bound values that the term reads whichever way it is spelled. Any one will do, so the first 63 are enough.
std::vector<ValueId> Matcher::anchors_of(TermId id) const {
  using Set = std::uint64_t;  // of places in `met`
  constexpr Set unvisited = ~Set{0};
  constexpr std::ptrdiff_t most = 63;
  std::vector<ValueId> met;
  const auto only = [&](ValueId value) {
    const std::ptrdiff_t place = std::ranges::find(met, value) - met.begin();
    if (place == std::ssize(met) && place < most) met.push_back(value);
    return place < most ? Set{1} << place : 0;
  };
  std::vector<Set> known(pattern_.terms.size(), unvisited);
  const auto visit = [&](const auto& self, TermId at) -> Set {
    if (known[at.index] != unvisited) return known[at.index];
    const Term& term = pattern_[at];
    const ValueId made = node_value(at);
    Set values = 0;
    if (const ValueId bound = made ? made : bindings_[at.index].value) {
      if (term.literal == nullptr) values = only(skipped(bound));
    } else if (term.inner) {
      values = self(self, term.inner);
    } else if (term.kind != Term::Kind::result || pattern_[term.call].frames.empty()) {
      for (const TermId part : term.call ? pattern_[term.call].arguments : term.operands) values |= self(self, part);
    } else if (const FrameId chosen = chosen_[term.call.index]) {
      values = self(self, pattern_[chosen].results[term.index]);
    } else {
      values = unvisited;
      for (const FrameId frame : pattern_[term.call].frames) {
        if (values != 0) values &= self(self, pattern_[frame].results[term.index]);
      }
    }
    return known[at.index] = values;
  };
  std::vector<ValueId> anchors;
  for (Set left = visit(visit, id); left != 0; left &= left - 1) anchors.push_back(met[std::countr_zero(left)]);
  std::ranges::sort(anchors);
  return anchors;
}

/// The nodes downstream of the anchor that could be the root, each with its distance.
Matcher::Readers Matcher::readers_of(ValueId anchor, const Term& root) const {
  constexpr int regrouping = 4;  // how much deeper a chain can be in the graph than in the pattern
  const PrimitiveSet passable = can_forgive() ? ~PrimitiveSet{0} : root.mentions | skippable;
  Readers readers;
  std::set<NodeId> seen;
  std::vector<ValueId> frontier{anchor};
  for (int distance = 0; distance < root.height + (fuses_ ? regrouping : 0) && !frontier.empty(); ++distance) {
    std::vector<ValueId> further;
    while (!frontier.empty()) {
      const ValueId value = frontier.back();
      frontier.pop_back();
      for (const NodeId user : graph_[value].users) {
        const Node& node = graph_[user];
        if ((bit(node.primitive) & passable) == 0 || !seen.insert(user).second) continue;
        if ((bit(node.primitive) & root.tops) != 0 || can_forgive()) readers.emplace_back(distance, user);
        std::vector<ValueId>& queue = (bit(node.primitive) & skippable) != 0 ? frontier : further;
        queue.insert(queue.end(), node.outputs.begin(), node.outputs.end());
      }
    }
    frontier = std::move(further);
  }
  return readers;
}

/// Nearest to the anchor first, and then to the first root.
std::vector<NodeId> Matcher::readers_near(ValueId anchor, TermId root) {
  const auto [entry, is_new] = readers_.try_emplace({anchor, root, can_forgive()});
  if (is_new) entry->second = readers_of(anchor, pattern_[root]);

  const std::uint64_t home = graph_.position(roots_.front());
  std::vector<std::tuple<int, std::uint64_t, std::uint64_t, NodeId>> ranked;
  ranked.reserve(entry->second.size());
  for (const auto& [distance, node] : entry->second) {
    const std::uint64_t at = graph_.position(node);
    ranked.emplace_back(distance, std::max(at, home) - std::min(at, home), at, node);
  }
  std::ranges::sort(ranked);
  const auto nodes = std::views::elements<3>(ranked);
  return {nodes.begin(), nodes.end()};
}

}  // namespace fusible
