// Approximate matching. Each mismatch is reported to a trace. A near-miss search then tries each single edit that could
// explain it, as edit distance does: another operator, an extra node, or a missing one. It keeps the explanation with
// the highest `closeness`.

#include <algorithm>
#include <ranges>

#include "graph/primitives.h"
#include "match/matcher.h"

namespace fusible {
namespace {

/// What a mismatch takes off the closeness score, in which a node that fits is worth 2.
int penalty_of(Mismatch::Kind kind) {
  switch (kind) {
    case Mismatch::Kind::other_operator:
    case Mismatch::Kind::other_value:
    case Mismatch::Kind::operand_count:
      return 3;
    case Mismatch::Kind::extra_node:
    case Mismatch::Kind::missing_node:
      return 2;
    case Mismatch::Kind::guard:
      return 0;
    default:
      return 1;
  }
}

/// Whether two mismatches count as one. A pattern may reach one node twice, and a wrong axis recurs at each reduction.
bool is_same_fault(const Pattern& pattern, const Mismatch& a, const Mismatch& b) {
  using enum Mismatch::Kind;
  // Either value of a name may be the one that is met first.
  if (a.kind == repeated_name && b.kind == repeated_name && a.expected == b.found && a.found == b.expected) return true;
  // Several wrong sizes in one type annotation count once.
  if (a.kind == b.kind && (a.kind == shape || a.kind == layout) && a.term == b.term && a.value == b.value) return true;
  if (a.kind != b.kind || !a.value || a.attribute != b.attribute || a.expected != b.expected) return false;
  if (a.kind == axis || a.kind == attribute) return a.found == b.found;
  return a.value == b.value && pattern[a.term].primitive == pattern[b.term].primitive &&
         (a.kind != constant || pattern[a.term].span == pattern[b.term].span);
}

}  // namespace

/// Reports a mismatch. The match goes on only if this is a near-miss search with a mismatch to spare.
void Matcher::fail(Mismatch mismatch, Next next) {
  if (context_.observer != nullptr) {
    report(mismatch.kind == Kind::guard ? Event::Kind::guard : Event::Kind::backtrack, span_of(pattern_, mismatch),
           describe(context_.program, pattern_, graph_, mismatch).message);
  }
  if (std::ranges::any_of(forgiven_, [&](const Mismatch& other) { return is_same_fault(pattern_, mismatch, other); })) {
    next();
    return;
  }
  if (!can_forgive() || (context_.forgives_only_guards && mismatch.kind != Kind::guard)) return;
  const auto is_at_fault = [&](ValueId input) { return input && skipped(input) == skipped(mismatch.value); };
  const auto reader = std::find_if(covered_.rbegin(), covered_.rend(), [&](NodeId node) {
    return mismatch.value && !skips(graph_[node].outputs[0]) && std::ranges::any_of(graph_[node].inputs, is_at_fault);
  });
  if (reader != covered_.rend()) mismatch.reader = *reader;
  forgiven_.push_back(std::move(mismatch));
  next();
  forgiven_.pop_back();
}

/// The value's producer is not the term's operator. Tries each explanation: an unrelated value, another operand count,
/// a missing node, and those of `forgive_node`.
void Matcher::forgive_operator(TermId id, ValueId value, FunctionRef<void(ValueId)> at_node, Next next) {
  const Term& term = pattern_[id];
  const ValueId source = skipped(value);
  const Node* node = graph_.producer(source);
  const bool may_skip_it = context_.thorough || context_.observer != nullptr || term.height <= 1;
  if (may_skip_it && (node == nullptr || (bit(node->primitive) & term.root_primitives) == 0)) {
    fail({.kind = Kind::other_value, .term = id, .value = source}, next);
  }
  if (term.kind == Term::Kind::primitive && node != nullptr && node->primitive == term.primitive &&
      node->inputs.size() != term.operands.size()) {
    // The operands that both have are the first ones, or the last, or there are none.
    const std::size_t shared = std::min(node->inputs.size(), term.operands.size());
    const auto operands = [&] {
      match_each(std::span(term.operands).first(shared), std::span(node->inputs).first(shared), next);
      match_each(std::span(term.operands).last(shared), std::span(node->inputs).last(shared), next);
      next();
    };
    fail({.kind = Kind::operand_count, .term = id, .value = source},
         [&] { cover({&graph_[source].producer, 1}, [&] { bind(id, {.value = source}, operands); }); });
  }
  if (context_.forgive == 0) return;

  // A missing node: the graph has `x` where the pattern has `x * 2`. Only tried if the other operands are leaves.
  const auto branches =
      std::ranges::count_if(term.operands, [&](TermId operand) { return pattern_[operand].height > 0; });
  if (term.kind == Term::Kind::primitive && branches <= 1 &&
      (context_.thorough || graph_[source].producer != roots_.back())) {
    for (const TermId operand : term.operands) {
      const Term& stand_in = pattern_[pattern_.innermost(operand)];
      if (stand_in.kind == Term::Kind::literal || (branches == 1 && stand_in.height == 0)) continue;
      fail({.kind = Kind::missing_node, .term = id, .value = source}, [&] { match(operand, value, next); });
    }
  }
  forgive_node(id, value, at_node);
}

/// Two explanations: another operator of the same family in the term's place, or an extra node before the right one.
void Matcher::forgive_node(TermId id, ValueId value, FunctionRef<void(ValueId)> at_node) {
  if (context_.forgive == 0) return;
  const Term& term = pattern_[id];
  through_views(value, [&](ValueId at) {
    const Node* node = graph_.producer(at);
    if (skips(at) || node == nullptr || node->primitive == Primitive::region) return;
    if (std::ranges::count(node->inputs, ValueId{}) != 0) return;
    const NodeId producer = graph_[at].producer;
    const bool is_same_family =
        term.kind == Term::Kind::primitive && (bit(term.primitive) & skippable) == 0 &&
        (node->primitive == Primitive::opaque || info(node->primitive).family == info(term.primitive).family);
    if (is_same_family && node->primitive != term.primitive && node->inputs.size() == term.operands.size()) {
      fail({.kind = Kind::other_operator, .term = id, .value = at},
           [&] { cover({&producer, 1}, [&] { at_node(at); }); });
    }
    if (producer == roots_.back() || (node->primitive == Primitive::matmul && !context_.thorough)) return;
    for (const ValueId operand : node->inputs) {
      fail({.kind = Kind::extra_node, .term = id, .value = at}, [&] { find_node(id, operand, at_node); });
    }
  });
}

/// Of two uses of a name that disagree, the first may be the wrong one. This leaves it unbound for a later use to bind.
void Matcher::forgive_first_use(TermId id, ValueId value, Next next) {
  const Term& term = pattern_[id];
  if (term.name.empty() || (!context_.thorough && (*context_.signatures)[value].covers(term.needs))) return;
  fail({.kind = Kind::repeated_name, .term = id, .value = skipped(value), .found = skipped(value)}, next);
}

bool Matcher::may_differ(ValueId value) const {
  return context_.observer != nullptr || can_forgive() ||
         std::ranges::count(forgiven_, skipped(value), &Mismatch::value) != 0;
}

/// Whether a trace or a near-miss search should try a value that the signature filter rejects.
bool Matcher::admits_differing(TermId id, ValueId value, std::size_t slack) const {
  if (context_.forgive > forgiven_.size() + (context_.thorough ? 0 : 1)) return true;
  // If a name's second use is the mismatch, the subgraph that it is bound to need not be upstream, so signatures say
  // nothing.
  const auto is_bound_name = [&](TermId part) {
    return pattern_[part].kind == Term::Kind::name && bindings_[part.index].value;
  };
  if (can_forgive() &&
      (pattern_[id].kind == Term::Kind::name || std::ranges::any_of(pattern_[id].operands, is_bound_name)))
    return true;
  const auto may_lie_upstream = [&](const Mismatch& mismatch) {
    const NodeId fault = mismatch.value ? graph_[mismatch.value].producer : NodeId{};
    return fault && graph_[value].producer && graph_.position(fault) <= graph_.position(graph_[value].producer);
  };
  if (context_.observer == nullptr && !can_forgive() && std::ranges::none_of(forgiven_, may_lie_upstream)) return false;
  if ((*context_.signatures)[value].nearly_covers(pattern_[id].needs, slack)) return true;
  if (context_.observer != nullptr) {
    report(Event::Kind::backtrack, *pattern_[pattern_.innermost(id)].span,
           describe(graph_, value) + " is computed from other operators than this");
  }
  return false;
}

/// The score of a near miss: 2 for each node that fitted, 1 for each constant or repeated name that did, less the
/// penalties.
int Matcher::closeness() const {
  std::vector<NodeId> nodes = covered_;
  std::erase_if(nodes, [&](NodeId node) { return graph_[node].inputs.empty() || skips(graph_[node].outputs[0]); });
  std::ranges::sort(nodes);
  int points = 2 * static_cast<int>(std::ranges::unique(nodes).begin() - nodes.begin()) + agreements_;
  for (const Mismatch& mismatch : forgiven_) points -= step_between(graph_, mismatch) ? 0 : penalty_of(mismatch.kind);
  return points;
}

/// The outermost call whose result the term is, or else the term.
TermId Matcher::outermost(TermId id) const {
  TermId outer = id;
  for (std::uint32_t i = 0; i < pattern_.terms.size(); ++i) {
    const Term& term = pattern_.terms[i];
    const bool is_call = term.kind == Term::Kind::result && pattern_[term.call].kind == CallSite::Kind::definition;
    if (is_call && term.frame < pattern_[outer].frame && resolved({i}) == id) outer = {i};
  }
  return outer;
}

void Matcher::record_near_miss() {
  const int points = closeness();
  if (points < closest_) return;
  const bool has_failed_guard = forgiven_[0].kind != Kind::guard && !pattern_.calls_extern_fn && fails_a_guard();
  // A standard rule that the user did not name is dropped if a guard would stop it even without the mismatch.
  const bool is_unasked = pattern_.rule->is_standard && !context_.thorough && forgiven_.size() == 1;
  if (is_unasked && has_failed_guard) return;
  // So it is if a guard reads a name in the mismatched subpattern, and thus cannot be checked.
  const auto is_unbound = [&](TermId name) { return !bindings_[name.index].is_bound(); };
  if (is_unasked && forgiven_[0].kind == Kind::other_value &&
      std::ranges::any_of(pattern_.guard_names | std::views::join, is_unbound))
    return;
  Candidate miss{.pattern = &pattern_,
                 .nodes = covered_,
                 .roots = roots_,
                 .forgiven = forgiven_,
                 .frames = frames_,
                 .closeness = points,
                 .has_failed_guard = has_failed_guard};
  for (Mismatch& mismatch : miss.forgiven) {
    if (mismatch.kind == Kind::extra_node) mismatch.term = outermost(mismatch.term);
    if (mismatch.kind != Kind::repeated_name || !mismatch.expected.is_none()) continue;
    const ValueId bound = bindings_[mismatch.term.index].value;
    if (!bound || skipped(bound) == mismatch.value) return;
    mismatch.expected = skipped(bound);
  }
  std::erase_if(miss.nodes, [&](NodeId node) { return !graph_.is_live(node) || graph_[node].inputs.empty(); });
  std::ranges::sort(miss.nodes, {}, [&](NodeId node) { return graph_.position(node); });
  miss.nodes.erase(std::ranges::unique(miss.nodes).begin(), miss.nodes.end());
  closest_ = points + 1;
  found_->push_back(std::move(miss));
}

}  // namespace fusible
