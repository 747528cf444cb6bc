// Associative matching of a long sum or product in a `fuse` rule. The pattern's tree is flattened into n leaves. This
// enumerates the ways to cut the graph's tree into n subtrees, and a bipartite matching then assigns them to the
// leaves. A *link* is an inner node of either tree, and a *tip* is a leaf of the graph's.

#include <algorithm>
#include <iterator>

#include "match/matcher.h"

namespace fusible {

class Matcher::Regrouping {
 public:
  Regrouping(Matcher& matcher, TermId top, const Node& node, Trials& trials, Arranged visit)
      : matcher_(matcher), graph_(matcher.graph_), primitive_(node.primitive), trials_(trials), visit_(visit) {
    add_leaves(top);
    links_.pop_back();
    is_taken_.resize(leaves_.size());
    for (const ValueId input : node.inputs) add_operand(input, 2);
    operands_.emplace_back();
    for (std::size_t i = operands_.size() - 1; i-- > 0;) {
      operands_[i].reach = operands_[i + 1].reach + most_leaves(operands_[i]);
    }
  }

  bool run() && { return find_needed() && cut(0, leaves_.size(), 2); }

 private:
  /// A link as the pattern writes it, over a range of leaves.
  struct Link {
    TermId term;
    std::size_t first = 0;
    std::size_t count = 0;
  };

  /// A value in the graph's tree. They are stored in preorder.
  struct Operand {
    enum class Kind : std::uint8_t {
      tip,
      link,
      closed,    // a link that is read twice, which must be one that the pattern writes or else a leaf
      constant,  // which may be several leaves, folded
    };
    ValueId value;
    Kind kind = Kind::tip;
    std::size_t end = 0;     // one past the last of its subtree
    std::size_t reach = 0;   // the most leaves that the tips from here on can take
    bool is_needed = false;  // some leaf can only fit here, so cuts try to expose it first
  };

  void add_leaves(TermId id) {
    const Term& term = matcher_.pattern_[id];
    if (term.kind != Term::Kind::primitive || term.primitive != primitive_) {
      leaves_.push_back(id);
      return;
    }
    const std::size_t first = leaves_.size();
    for (const TermId operand : term.operands) add_leaves(operand);
    links_.push_back({id, first, leaves_.size() - first});
  }

  /// Reaching the value takes at least `leaves` leaves.
  void add_operand(ValueId value, std::size_t leaves) {
    const ValueId source = matcher_.skipped(value);
    const Node* node = graph_.producer(source);
    const std::size_t index = operands_.size();
    operands_.push_back({value});
    if (splat_value(graph_, source) != nullptr) {
      operands_[index].kind = Operand::Kind::constant;
    } else if (node != nullptr && node->primitive == primitive_ && leaves < leaves_.size()) {
      const bool opens = graph_[value].use_count() == 1 && graph_[source].use_count() == 1;
      operands_[index].kind = opens ? Operand::Kind::link : Operand::Kind::closed;
      if (opens) {
        for (const ValueId input : node->inputs) add_operand(input, leaves + 1);
      }
    }
    operands_[index].end = operands_.size();
  }

  [[nodiscard]] bool may_hold(const Operand& operand, const Link& link) const {
    if (operand.kind != Operand::Kind::constant) return operand.kind == Operand::Kind::closed;
    return matcher_.pattern_[link.term].may_fold;
  }

  [[nodiscard]] std::size_t most_leaves(const Operand& operand) const {
    std::size_t most = operand.kind == Operand::Kind::link ? 0 : 1;
    for (const Link& link : links_) most = std::max(most, may_hold(operand, link) ? link.count : 0);
    return most;
  }

  /// A search order for when the graph has more tips than the pattern has leaves, so that some leaves take whole
  /// subtrees. Leaves that cannot, such as `exp(x)` in a sum, are assigned tips in advance. False if that is
  /// impossible.
  bool find_needed() {
    if (operands_.front().reach <= leaves_.size() || matcher_.can_forgive()) return true;
    Pairing tip_leaves;
    for (const Operand& operand : operands_) {
      if (most_leaves(operand) > 1) return true;
      if (operand.value && operand.kind != Operand::Kind::link) tip_leaves.values.push_back(operand.value);
    }
    std::ranges::copy_if(leaves_, std::back_inserter(tip_leaves.terms),
                         [&](TermId leaf) { return (matcher_.pattern_[leaf].root_primitives & bit(primitive_)) == 0; });
    if (!matcher_.pair_up(tip_leaves, trials_, 0).empty()) return false;
    for (Operand& operand : operands_) operand.is_needed = std::ranges::count(tip_leaves.values, operand.value) != 0;
    return true;
  }

  /// Gives `left` leaves to the `subtrees` that start at the operand `at`. True ends the search.
  bool cut(std::size_t at, std::size_t left, std::size_t subtrees) {
    if (!has_room(at, left, subtrees) || !matcher_.take_step()) return false;
    if (subtrees == 0) return finish();
    const Operand& operand = operands_[at];
    if (operand.kind != Operand::Kind::link) return keep(operand, left, subtrees) || fill(operand, left, subtrees);
    const bool opens_first =
        std::ranges::any_of(std::span(operands_).subspan(at, operand.end - at), &Operand::is_needed);
    return (opens_first && open(at, left, subtrees)) || keep(operand, left, subtrees) ||
           (!opens_first && open(at, left, subtrees));
  }

  [[nodiscard]] bool has_room(std::size_t at, std::size_t left, std::size_t subtrees) const {
    return subtrees <= left && left <= operands_[at].reach;
  }

  bool open(std::size_t at, std::size_t left, std::size_t subtrees) {
    bool ends = false;
    matcher_.find_node(links_.front().term, operands_[at].value,
                       [&](ValueId /*link*/) { ends = cut(at + 1, left, subtrees + 1); });
    return ends;
  }

  /// Gives the operand's whole subtree to one leaf.
  bool keep(const Operand& operand, std::size_t left, std::size_t subtrees) {
    if (!has_room(operand.end, left - 1, subtrees - 1)) return false;
    const auto fits = [&](TermId leaf) { return matcher_.may_fit(leaf, operand.value, trials_); };
    const bool may_misfit = matcher_.reports_failures() && operand.kind != Operand::Kind::link &&
                            (matcher_.can_forgive() || operands_.front().reach == leaves_.size());
    if (!may_misfit && !fits(leaves_[kept_.size()]) && std::ranges::none_of(leaves_, fits)) return false;
    kept_.push_back(operand.value);
    const bool ends = cut(operand.end, left - 1, subtrees - 1);
    kept_.pop_back();
    return ends;
  }

  /// Gives the operand to one inner node of the pattern, with all the leaves under that.
  bool fill(const Operand& operand, std::size_t left, std::size_t subtrees) {
    return std::ranges::any_of(links_, [&](const Link& link) {
      const auto first = is_taken_.begin() + static_cast<std::ptrdiff_t>(link.first);
      const auto last = first + static_cast<std::ptrdiff_t>(link.count);
      if (!may_hold(operand, link) || link.count > left || std::find(first, last, true) != last) return false;
      std::fill(first, last, true);
      filled_.push_back({{link.term}, {operand.value}});
      const bool ends = cut(operand.end, left - link.count, subtrees - 1);
      filled_.pop_back();
      std::fill(first, last, false);
      return ends;
    });
  }

  bool finish() {
    std::vector<Pairing> pairings = filled_;
    if (!kept_.empty()) pairings.push_back({.values = kept_});
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      if (!is_taken_[i]) pairings.back().terms.push_back(leaves_[i]);
    }
    return visit_(std::move(pairings));
  }

  Matcher& matcher_;
  const Graph& graph_;
  Primitive primitive_;
  Trials& trials_;
  Arranged visit_;
  std::vector<TermId> leaves_;
  std::vector<Link> links_;
  std::vector<Operand> operands_;  // and one for the end
  std::vector<bool> is_taken_;     // by leaf: it is under a filled link
  std::vector<ValueId> kept_;
  std::vector<Pairing> filled_;
};

bool Matcher::regroup(TermId id, const Node& node, Trials& trials, Arranged visit) {
  return Regrouping(*this, id, node, trials, visit).run();
}

}  // namespace fusible
