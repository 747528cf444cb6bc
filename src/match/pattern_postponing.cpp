// Chooses the terms for matcher_postponed.cpp, by estimating how many operand orders backtracking would try. Then finds
// the names that their operands share with the rest of the rule.

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "graph/primitives.h"
#include "lang/expr.h"
#include "match/pattern.h"

namespace fusible {
namespace {

/// Counts the orders in which backtracking would try the operands under each term, as far as the rule writes them out.
class Postponer {
 public:
  Postponer(Pattern& pattern, double most_orders)
      : pattern_(pattern), most_orders_(most_orders), counts_(pattern.terms.size()) {}

  void run() {
    for (const PatternFrame& frame : pattern_.frames) {
      for (const TermId root : frame.roots) count(root);
      for (const TermId result : frame.results) count(result);
    }
    for (const CallSite& call : pattern_.calls) {
      for (const TermId argument : call.arguments) {
        if (pattern_[argument].inner) count(pattern_[argument].inner);
      }
    }
  }

 private:
  /// The limit for a term that contains a postponed one. It is low, since each order repeats that term's bipartite
  /// matching.
  static constexpr double few_orders = 64;

  struct Count {
    bool is_known = false;
    double orders = 1;
    std::size_t leaves = 1;  // of the chain that it ends
    bool has_postponed = false;
    bool has_spelled_link = false;  // a leaf is an op that may continue the chain
  };

  [[nodiscard]] bool regroups(const Term& term) const {
    return pattern_.rule->action == Action::fuse && term.kind == Term::Kind::primitive &&
           (bit(term.primitive) & chainable) != 0;
  }

  [[nodiscard]] bool is_link(const Term& term, TermId operand) const {
    return regroups(term) && regroups(pattern_[operand]) && pattern_[operand].primitive == term.primitive;
  }

  static double factorial(std::size_t number) { return number < 2 ? 1 : std::tgamma(static_cast<double>(number) + 1); }

  Count count(TermId id) {
    const Term& term = pattern_[id];
    // A name is matched at its first use alone.
    if (counts_[id.index].is_known) return term.kind == Term::Kind::name ? Count{} : counts_[id.index];
    Count whole{.is_known = true};
    if (term.inner && !term.is_parameter) {
      const Count inner = count(term.inner);
      whole.orders = inner.orders;
      whole.has_postponed = inner.has_postponed;
    } else if (term.kind == Term::Kind::primitive) {
      whole = count_operands(id);
    } else {
      for (const TermId operand : term.operands) count(operand);
    }
    return counts_[id.index] = whole;
  }

  Count count_operands(TermId id) {
    const Term& term = pattern_[id];
    Count whole{.is_known = true, .leaves = 0};
    bool continues_postponed = false;
    for (const TermId operand : term.operands) {
      const Count part = count(operand);
      const bool links = is_link(term, operand);
      whole.leaves += links ? part.leaves : 1;
      whole.orders *= part.orders / (links ? factorial(std::min(part.leaves, max_chain_leaves)) : 1);
      whole.has_postponed |= part.has_postponed;
      whole.has_spelled_link |= links ? part.has_spelled_link
                                      : pattern_[operand].kind == Term::Kind::result &&
                                            (pattern_[operand].root_primitives & bit(term.primitive)) != 0;
      continues_postponed |= links && pattern_[operand].is_postponed;
    }
    if (info(term.primitive).commutative) whole.orders *= factorial(std::min(whole.leaves, max_chain_leaves));

    const bool is_long = regroups(term) && (whole.leaves > max_chain_leaves || continues_postponed);
    const bool has_too_many = whole.orders > (whole.has_postponed ? std::min(few_orders, most_orders_) : most_orders_);
    if (is_long || (has_too_many && may_postpone(term, whole))) {
      postpone(id);
      whole.orders = 1;
      whole.has_postponed = true;
      pattern_.has_postponed = true;
    }
    if (term.is_postponed && regroups(term)) pattern_.longest_chain = std::max(pattern_.longest_chain, whole.leaves);
    return whole;
  }

  /// Only backtracking regroups a chain through the spellings of ops.
  [[nodiscard]] bool may_postpone(const Term& term, const Count& count) const {
    return term.kind == Term::Kind::primitive && term.operands.size() > 1 &&
           !(regroups(term) && count.has_spelled_link);
  }

  /// Also postpones the rest of its sum or product, and any operand that would be slow to try against many values.
  void postpone(TermId id) {
    Term& term = pattern_.terms[id.index];
    if (std::exchange(term.is_postponed, true)) return;
    for (const TermId operand : term.operands) is_link(term, operand) ? postpone(operand) : postpone_if_slow(operand);
  }

  void postpone_if_slow(TermId id) {
    const Term& term = pattern_[id];
    Count& count = counts_[id.index];
    if (count.orders <= few_orders && !count.has_postponed) return;
    count.has_spelled_link &= !count.has_postponed;
    count.has_postponed = false;
    count.orders = 1;
    if (may_postpone(term, count)) {
      postpone(id);
      return;
    }
    if (term.inner) postpone_if_slow(term.inner);
    for (const TermId operand : term.operands) {
      if (!is_link(term, operand)) postpone_if_slow(operand);
    }
  }

  Pattern& pattern_;
  double most_orders_;
  std::vector<Count> counts_;
};

/// Finds shared names. Each root, each operand of a postponed term, and the rule's guards are matched or checked
/// separately. A name is shared if two of these read it.
class Sharing {
 public:
  explicit Sharing(Pattern& pattern) : pattern_(pattern), readers_(pattern.terms.size()), done_(pattern.terms.size()) {}

  void run() {
    for (const PatternFrame& frame : pattern_.frames) {
      for (const TermId root : frame.roots) read(root, ++last_reader_);
    }
    const std::size_t guards = ++last_reader_;
    for (const std::vector<TermId>& names : pattern_.guard_names) {
      for (const TermId name : names) read(name, guards);
    }
    for (const Term& term : pattern_.terms) {
      if (!term.is_postponed) continue;
      for (const TermId operand : term.operands) read(operand, ++last_reader_);
    }
    // Speculative matching skips the items of a `for`, so every name in one counts as shared.
    for (const Loop& loop : pattern_.loops) {
      for (const TermId list : loop.lists) read(list, several);
      read(loop.body, several);
    }
    for (std::uint32_t i = 0; i < pattern_.terms.size(); ++i) list_shared({i});
  }

 private:
  static constexpr std::size_t several = SIZE_MAX;

  /// All that the term reads, but its operands.
  [[nodiscard]] std::vector<TermId> other_parts(const Term& term) const {
    std::vector<TermId> parts = term.attributes;
    const auto add = [&](const std::vector<TermId>& more) { parts.insert(parts.end(), more.begin(), more.end()); };
    parts.push_back(term.inner);
    parts.push_back(term.op);
    if (term.is_loop()) add(pattern_.loops[term.index].lists);
    if (term.type) {
      parts.push_back(term.type->dtype);
      add(term.type->dims);
      add(term.type->strides);
    }
    if (term.kind == Term::Kind::computed) add(pattern_.names_in(*term.expr, term.frame));
    if (term.kind == Term::Kind::result) {
      const CallSite& call = pattern_[term.call];
      // The results of one call share its spelling, for which its arguments stand here.
      if (call.frames.empty() || pattern_[call.frames.front()].results.size() > 1) add(call.arguments);
      for (const FrameId id : call.frames) {
        const PatternFrame& frame = pattern_[id];
        parts.push_back(frame.results[term.index]);
        if (frame.spelling != nullptr && frame.spelling->guard) add(pattern_.names_in(*frame.spelling->guard, id));
      }
    }
    std::erase(parts, TermId{});
    return parts;
  }

  void read(TermId id, std::size_t reader) {
    std::size_t& known = readers_[id.index];
    if (known == reader || known == several) return;
    known = reader = known == 0 ? reader : several;
    const Term& term = pattern_[id];
    for (const TermId part : other_parts(term)) read(part, reader);
    if (term.is_postponed) return;
    for (const TermId operand : term.operands) read(operand, reader);
  }

  const std::vector<TermId>& list_shared(TermId id) {
    Term& term = pattern_.terms[id.index];
    if (done_[id.index]) return term.shared;
    done_[id.index] = true;
    if (term.kind == Term::Kind::name && readers_[id.index] == several) return term.shared = {id};
    std::vector<TermId> parts = other_parts(term);
    parts.insert(parts.end(), term.operands.begin(), term.operands.end());
    std::vector<TermId> shared;
    for (const TermId part : parts) std::ranges::copy(list_shared(part), std::back_inserter(shared));
    std::ranges::sort(shared);
    shared.erase(std::ranges::unique(shared).begin(), shared.end());
    return term.shared = std::move(shared);
  }

  Pattern& pattern_;
  std::vector<std::size_t> readers_;  // by term: 0 for none
  std::vector<bool> done_;
  std::size_t last_reader_ = 0;
};

}  // namespace

void choose_postponed(Pattern& pattern, double most_orders) {
  Postponer(pattern, most_orders).run();
  if (pattern.has_postponed) Sharing(pattern).run();
}

}  // namespace fusible
