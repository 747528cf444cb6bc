// Associative-commutative matching of short sums and products, by backtracking. In a `fuse` rule, `a * b * c` also fits
// `c * (a * b)`. The pattern's tree, a *chain*, is flattened into leaves, also through the spellings of ops; its inner
// nodes are *links*. Each node of the graph then splits a bit set of leaves between its two operands, in every way.

#include <algorithm>
#include <array>
#include <bit>

#include "match/matcher.h"

namespace fusible {

struct Matcher::Chain {
  /// A link as the pattern writes it, with the set of leaves under it.
  struct Link {
    TermId term;
    unsigned leaves = 0;
  };

  std::array<TermId, max_chain_leaves> leaves{};
  std::array<Link, max_chain_leaves> links{};  // the first is the top
  std::size_t size = 1;

  [[nodiscard]] Chain opened(std::size_t leaf, const Term& link) const {
    Chain chain = *this;
    const unsigned old_leaf = 1U << leaf;
    const unsigned new_leaf = 1U << size;
    for (Link& above : chain.links) above.leaves |= (above.leaves & old_leaf) != 0 ? new_leaf : 0;
    chain.links[size - 1] = {leaves[leaf], old_leaf | new_leaf};
    chain.leaves[leaf] = link.operands[0];
    chain.leaves[chain.size++] = link.operands[1];
    return chain;
  }

  [[nodiscard]] TermId link_over(unsigned set) const {
    const auto* link = std::ranges::find(links, set, &Link::leaves);
    return link == links.end() ? TermId{} : link->term;
  }

  [[nodiscard]] TermId only(unsigned set) const { return leaves[static_cast<std::size_t>(std::countr_zero(set))]; }
};

void Matcher::match_chain(TermId id, const Node& node, Next next) {
  open_chain(Chain{.leaves = {id}}.opened(0, pattern_[id]), 0, node, next);
}

/// Flattens the leaves from `leaf` on, in each way that the spellings allow.
void Matcher::open_chain(const Chain& chain, std::size_t leaf, const Node& node, Next next) {
  if (leaf == chain.size || chain.size == max_chain_leaves) {
    split_chain(chain, (1U << chain.size) - 1, node, next);
    return;
  }
  const Primitive primitive = pattern_[chain.links[0].term].primitive;
  const Term& term = pattern_[chain.leaves[leaf]];
  const bool may_link = (term.root_primitives & bit(primitive)) != 0;

  if (term.kind == Term::Kind::primitive && may_link && !term.is_postponed) {
    open_chain(chain.opened(leaf, term), leaf, node, next);
    if (!term.may_fold) return;
  } else if (term.kind == Term::Kind::result && may_link && !pattern_[term.call].frames.empty() &&
             !chosen_[term.call.index]) {
    for (const FrameId frame : pattern_[term.call].frames) {
      Chain spelled = chain;
      spelled.leaves[leaf] = pattern_[frame].results[term.index];
      if (!admits(spelled.leaves[leaf], node.outputs[0], 1)) continue;
      choose(frame, [&] { open_chain(spelled, leaf, node, next); });
    }
    return;
  }
  open_chain(chain, leaf + 1, node, next);
}

void Matcher::split_chain(const Chain& chain, unsigned leaves, const Node& node, Next next) {
  // Each subset but the whole, in rising order: the operands as written come first.
  for (unsigned left = leaves & -leaves; left != leaves; left = (left - leaves) & leaves) {
    const unsigned right = leaves & ~left;
    if (node.inputs[0] == node.inputs[1] && left > right) continue;
    if (!may_place(chain, left, node.inputs[0]) || !may_place(chain, right, node.inputs[1])) continue;
    place_chain(chain, left, node.inputs[0], [&] { place_chain(chain, right, node.inputs[1], next); });
  }
}

bool Matcher::may_place(const Chain& chain, unsigned leaves, ValueId value) const {
  if (std::has_single_bit(leaves)) return admits(chain.only(leaves), value);
  const Node* node = graph_.producer(skipped(value));
  return (node != nullptr && node->primitive == pattern_[chain.links[0].term].primitive) ||
         (reports_failures() && may_differ(value));
}

void Matcher::place_chain(const Chain& chain, unsigned leaves, ValueId value, Next next) {
  if (std::has_single_bit(leaves)) {
    match_admitted(chain.only(leaves), value, next);
    return;
  }
  const TermId written = chain.link_over(leaves);
  const TermId link = written ? written : chain.links[0].term;
  const auto at_node = [&](ValueId at) {
    // Reassociation stops at a value with several readers, unless the pattern groups its leaves in just that way.
    if (written || (graph_[value].use_count() == 1 && graph_[at].use_count() == 1)) {
      split_chain(chain, leaves, *graph_.producer(at), next);
    }
  };
  find_node(link, value, at_node);
  if (!reports_failures() || !may_differ(value)) return;
  // Only a link that the pattern writes can be said to be missing.
  written ? forgive_operator(link, value, at_node, next) : forgive_node(link, value, at_node);
}

}  // namespace fusible
