// Rules with several roots, such as rope on both q and k. The first root is matched upstream from the given node. Each
// further one is sought downstream of an *anchor*, a value that is already bound and that the root must read.

#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "match/matcher.h"

namespace fusible {

void Matcher::match_root(TermId id, NodeId node, Next next) {
  const std::size_t before = covered_.size() + postponed_.size();
  const auto unless_empty = [&] {
    if (covered_.size() + postponed_.size() > before) next();
  };
  for (const ValueId value : graph_[node].outputs) match(id, value, unless_empty);
}

void Matcher::match_remaining_roots(Next next) {
  TermId unreached;
  for (std::size_t i = 0; i < frames_.size(); ++i) {  // `frames_` grows and shrinks meanwhile
    for (const TermId root : pattern_[frames_[i]].roots) {
      if (bindings_[root.index].is_bound() || node_value(root)) continue;
      unreached = root;
      const ValueId anchor = anchor_of(root);
      if (!anchor) continue;  // another root may bind what this one reads
      if (has_failed_guard()) return;
      match_among(root, anchor, [&] { match_remaining_roots(next); });
      if (context_.thorough && !can_forgive()) {
        next();  // a further root is likely to differ as the first did
      } else if (reports_failures()) {
        fail({.kind = Kind::missing_root, .term = root}, next);
      }
      return;
    }
  }
  if (!postponed_.empty() || !pairings_.empty()) {
    resume([&] { match_remaining_roots(next); });
  } else if (!unreached || !forgiven_.empty()) {
    next();
  } else if (reports_failures()) {
    fail({.kind = Kind::missing_root, .term = unreached}, next);
  }
}

/// Tries the readers nearest first: by distance from the anchor, then outwards from the first root.
/// If every layer reads one table, all pairs of its readers would match, which is quadratic. A node can be in only one
/// region, so among many readers a `fuse` rule stops at the first that fits on each side.
void Matcher::match_among(TermId root, ValueId anchor, Next next) {
  constexpr std::size_t crowd = 16;
  const auto position = [&](NodeId node) { return graph_.position(node); };
  const auto fits = [&](NodeId reader) {
    if (std::ranges::count(roots_, reader) != 0) return false;
    const std::size_t before = found_->size();
    roots_.push_back(reader);
    match_root(root, reader, next);
    roots_.pop_back();
    return found_->size() > before;
  };
  const std::size_t search = footprint_.searches.size();
  if (keeps_footprint_) footprint_.searches.push_back({&pattern_, root, anchor});
  for (const std::vector<NodeId>& group : readers_near(anchor, root)) {
    // Nearly any reader is a near miss, so that search takes a few on each side, whether or not they fit.
    const auto try_side = [&](auto reader, auto end) {
      ReaderSearch::Side side;
      for (bool is_enough = false; !is_enough; ++reader) {
        if (reader == end) return ReaderSearch::Side{side.tried, true};
        const bool fitted = fits(*reader);
        ++side.tried;
        is_enough = group.size() > crowd && (context_.forgive > 0 ? side.tried == crowd / 2 : fitted && fuses_);
      }
      return side;
    };
    const auto later = std::ranges::upper_bound(group, position(roots_.front()), {}, position);
    const ReaderSearch::Group tried{group.size(), try_side(later, group.end()),
                                    try_side(std::reverse_iterator(later), group.rend())};
    if (keeps_footprint_) footprint_.searches[search].groups.push_back(tried);
  }
  if (!keeps_footprint_) return;
  // Backtracking often repeats a search exactly, and the footprint needs it only once.
  const auto own = footprint_.searches.begin() + static_cast<std::ptrdiff_t>(search);
  if (std::find(footprint_.searches.begin(), own, *own) != own) footprint_.searches.erase(own);
}

/// Of the bound values nearest to the root, the one with the fewest readers; or none.
ValueId Matcher::anchor_of(TermId root) {
  std::vector<std::pair<TermId, ValueId>> bound;
  for (const TermId term : always_read(resolved(root))) {
    const ValueId value = node_value(term) ? node_value(term) : bindings_[term.index].value;
    if (value) bound.emplace_back(term, skipped(value));
  }
  // Equal constants need not be one value, so a constant is the last resort.
  const auto cost = [&](ValueId value) {
    return std::pair(splat_value(graph_, value) != nullptr, graph_[value].users.size());
  };
  ValueId best;
  for (const auto& [term, value] : bound) {
    const auto hides_it = [&](const auto& other) {
      return other.first != term && std::ranges::binary_search(always_read(other.first), term);
    };
    if ((!best || cost(value) < cost(best)) && std::ranges::none_of(bound, hides_it)) best = value;
  }
  return best;
}

/// The term and all that it reads whichever way it is spelled, less the literals. Sorted.
const std::vector<TermId>& Matcher::always_read(TermId id) {
  if (const auto known = always_read_.find(id); known != always_read_.end()) return known->second;
  const Term& term = pattern_[id];
  std::vector<TermId> read;
  if (term.inner) {
    read = always_read(term.inner);
  } else if (term.kind != Term::Kind::result || pattern_[term.call].frames.empty()) {
    for (const TermId part : term.call ? pattern_[term.call].arguments : term.operands) {
      std::ranges::copy(always_read(part), std::back_inserter(read));
    }
  } else {
    const std::vector<FrameId>& frames = pattern_[term.call].frames;
    read = always_read(pattern_[frames.front()].results[term.index]);
    for (const FrameId frame : std::span(frames).subspan(1)) {
      const std::vector<TermId>& there = always_read(pattern_[frame].results[term.index]);
      std::erase_if(read, [&](TermId part) { return !std::ranges::binary_search(there, part); });
    }
  }
  if (term.literal == nullptr) read.push_back(id);
  std::ranges::sort(read);
  read.erase(std::ranges::unique(read).begin(), read.end());
  return always_read_[id] = std::move(read);
}

/// Memoised, since many attempts share an anchor.
const Readers& Matcher::readers_near(ValueId anchor, TermId root) {
  const auto [entry, is_new] = readers_.try_emplace({anchor, root, can_forgive()});
  Readers& readers = entry->second;
  if (!is_new) return readers;

  // Reassociation can make a sum or product this much deeper in the graph than in the pattern.
  const int regrouping = static_cast<int>(std::max(pattern_.longest_chain, max_chain_leaves)) - 2;
  const Term& term = pattern_[root];
  const PrimitiveSet passable = can_forgive() ? ~PrimitiveSet{0} : term.primitives_below | skippable;
  const auto may_be_root = [&](const Node& node) {
    return (bit(node.primitive) & term.root_primitives) != 0 && !node.outputs.empty() &&
           (reports_failures() || admits(root, node.outputs[0]));
  };
  std::unordered_set<std::uint32_t> seen;
  std::vector<ValueId> frontier{anchor};
  while (std::ssize(readers) < term.height + (fuses_ ? regrouping : 0) && !frontier.empty()) {
    std::vector<NodeId>& group = readers.emplace_back();
    std::vector<ValueId> further;
    while (!frontier.empty()) {
      const ValueId value = frontier.back();
      frontier.pop_back();
      for (const NodeId user : graph_[value].users) {
        const Node& node = graph_[user];
        if ((bit(node.primitive) & passable) == 0 || !seen.insert(user.index).second) continue;
        if (can_forgive() || may_be_root(node)) group.push_back(user);
        std::vector<ValueId>& queue = (bit(node.primitive) & skippable) != 0 ? frontier : further;
        queue.insert(queue.end(), node.outputs.begin(), node.outputs.end());
      }
    }
    std::ranges::sort(group, {}, [&](NodeId node) { return graph_.position(node); });
    frontier = std::move(further);
  }
  return readers;
}

}  // namespace fusible
