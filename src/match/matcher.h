#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "fusible/observer.h"
#include "match/candidate.h"
#include "match/footprint.h"
#include "match/term_filter.h"
#include "support/function_ref.h"

namespace fusible {

struct MatchContext {
  const Program& program;
  const Graph& graph;
  const Attributes& options;
  const Signatures* signatures = nullptr;  // if null, there is no early pruning
  Observer* observer = nullptr;            // is told of each step of the search
  std::string_view pass;
  bool wants_variables = true;  // of `fuse` rules, which need none to be applied
  std::size_t forgive = 0;      // how many mismatches to tolerate. Above 0 it finds near misses
  int least_closeness = 0;
  bool thorough = false;  // one mismatch may be a whole subpattern, so signatures cannot prune
  bool forgives_only_guards = false;
};

/// With "rule.action", as the rule's guards see them.
Attributes options_for(const Rule& rule, Attributes options);
/// False if the options or the target alone make a guard of the rule fail.
bool meets_preconditions(const MatchContext& context, const Pattern& pattern);

/// The backtracking matcher for one rule, in continuation-passing style. Each step takes the rest of the match as
/// `next`, and calls it once for each way in which it fits: `a + b` calls it for both operand orders. A step undoes its
/// own bindings when it returns, so there is no trail.
/// The same code finds near misses, by approximate matching: it may *forgive* up to `MatchContext::forgive` mismatches,
/// that is, record each and go on as if that part had fitted.
class Matcher {
 public:
  static constexpr std::size_t max_steps = 10'000'000;         // at one node
  static constexpr std::size_t max_forgiving_steps = 200'000;  // a near-miss search then gives its best so far

  Matcher(const MatchContext& context, const Pattern& pattern);

  /// Appends each match whose first root is the node, once for each set of nodes. Each near miss that it appends is
  /// closer than the one before.
  void match_at(NodeId node, std::vector<Candidate>& found);
  /// What the last attempt inspected. Null if its outcome cannot be memoised, as when it calls an `extern fn`.
  [[nodiscard]] const Footprint* footprint() const { return keeps_footprint_ ? &footprint_ : nullptr; }
  /// The nodes downstream of the anchor that could be the root.
  const Readers& readers_near(ValueId anchor, TermId root);

 private:
  using Next = FunctionRef<void()>;
  using Kind = Mismatch::Kind;

  /// What a term is bound to: a value or a datum.
  struct Binding {
    ValueId value;  // as its first reader sees it; of a primitive, the result of its node
    const Datum* datum = nullptr;
    [[nodiscard]] bool is_bound() const { return value || datum != nullptr; }
  };

  /// A foreign operator: an opaque node, or the source of the nodes that it was opened into.
  struct Foreign {
    std::span<const ValueId> inputs;
    std::span<const ValueId> outputs;
    const Attributes* attributes = nullptr;
    std::span<const NodeId> nodes;
  };

  /// Where a datum comes from, which decides how it compares and what a mismatch is called.
  struct Site {
    Mismatch::Kind kind = Mismatch::Kind::attribute;
    ValueId value;
    std::string_view attribute;
    const Node* node = nullptr;  // the primitive whose attribute it is
    TermId typed;                // the name whose type it is part of
  };

  /// An expression to compare once all names are bound.
  struct Deferred {
    TermId term;
    const Datum* datum = nullptr;  // null to compare with the constant `site.value`
    Site site;
  };

  /// A term whose operands or items wait until the rest of the rule has bound its names: see matcher_postponed.cpp.
  struct Postponed {
    TermId term;
    ValueId value;  // the result of its node, or none for a list of `items`
    std::span<const ValueId> items;
    bool in_any_order = false;
  };

  /// An assignment problem: each term needs a value of its own. `values[i]` is the current assignment of `terms[i]`.
  struct Pairing {
    std::vector<TermId> terms;
    std::vector<ValueId> values;
  };
  /// Receives one way to split a postponed term's operands into assignment problems. True ends the search.
  using Arranged = FunctionRef<bool(std::vector<Pairing>)>;
  /// A memo of `may_fit`, valid for one set of bindings.
  using Trials = std::map<std::pair<TermId, ValueId>, bool>;

  /// The term of a pairing that is matched next, and the values to try. It is `tied` if it binds a name that other
  /// parts of the rule read, so that its choice may need backtracking; `free` if any value that fits will do; and a
  /// `misfit` if no value is left for it.
  struct Place {
    enum class Kind : std::uint8_t { free, tied, misfit };
    std::size_t pairing = 0;
    std::size_t term = 0;
    Kind kind = Kind::free;
    std::vector<std::size_t> values;
  };

  /// The lengths of two work lists, to tell later what was added since.
  struct Mark {
    std::size_t postponed = 0;
    std::size_t deferred = 0;
  };

  /// A scope for speculative matching. Nothing is reported or forgiven in it, and a check that reads an unbound name
  /// passes.
  class Trial {
   public:
    explicit Trial(Matcher& matcher);
    Trial(const Trial&) = delete;
    Trial& operator=(const Trial&) = delete;
    ~Trial();

   private:
    Matcher& matcher_;
    Observer* observer_;
    std::size_t forgive_;
    bool was_trying_;
  };

  /// What one item of a `for` matched.
  struct Item {
    ValueId seen;             // where the body was tried
    ValueId value;            // as its list holds it
    ValueId before;           // in a chain of steps: the result of the previous step
    std::vector<Datum> data;  // for each name after `for`
    std::vector<NodeId> nodes;
    std::vector<DefinitionId> uses;
    std::vector<Instance> instances;
    bool binds_shared = false;  // a name that the items share had no value before
    std::vector<Mismatch> forgiven;
    int points = 0;  // as in `closeness`
  };

  /// The choices made and the checks still pending. Each item of a `for` is matched with a fresh one.
  struct Agenda {
    std::vector<FrameId> frames;
    std::vector<Deferred> deferred;
    std::vector<Postponed> postponed;
    std::vector<Pairing> pairings;
    std::vector<const Item*> items;
  };

  struct Chain;
  class Regrouping;

  // matcher.cpp: values.
  void match(TermId id, ValueId value, Next next);
  void match_admitted(TermId id, ValueId value, Next next);
  void match_name(TermId id, ValueId value, Next next);
  void match_literal(TermId id, ValueId value, Next next);
  void match_primitive(TermId id, ValueId value, Next next);
  void match_node(TermId id, const Node& node, Next next);
  void match_each(std::span<const TermId> terms, std::span<const ValueId> values, Next next);
  void match_result(TermId id, ValueId value, Next next);
  void choose(FrameId frame, Next next);
  void bind(TermId id, Binding binding, Next next);
  void cover(std::span<const NodeId> nodes, Next next);
  /// Visits the value, then each value behind the views that the rule looks through.
  void through_views(ValueId value, FunctionRef<void(ValueId)> visit);
  void find_node(TermId id, ValueId value, FunctionRef<void(ValueId)> at_node);
  void find_same(TermId id, ValueId bound, ValueId value, Next next);
  /// Counts a constant or a repeated name that fitted towards `closeness`.
  void count_agreement(Next next);
  /// False if the search is to go no further.
  bool take_step() { return (++steps_ <= max_forgiving_steps || may_go_on()) && !is_cut_; }
  [[nodiscard]] bool may_go_on() const;
  [[nodiscard]] bool skips(ValueId value) const;
  [[nodiscard]] ValueId skipped(ValueId value) const;
  /// The quick filter, by signatures. False only if the term cannot fit the value, nor any value up to `slack` nodes
  /// upstream.
  [[nodiscard]] bool admits(TermId id, ValueId value, std::size_t slack = 0) const {
    if (filter_ && !reports_failures()) return filter_->passes(id, value, slack);
    return context_.signatures == nullptr || (*context_.signatures)[value].covers(pattern_[id].needs, slack) ||
           admits_differing(id, value, slack);
  }
  // These need an observer. Being cold keeps them from slowing a search that has none.
  [[gnu::cold]] void report_binding(TermId id) const;
  [[gnu::cold]] void report(Event::Kind kind, const Span& span, std::string detail,
                            std::vector<NodeId> nodes = {}) const;

  // matcher_forgive.cpp: where the graph differs, for the trace and for near misses.
  [[gnu::cold]] void fail(Mismatch mismatch, Next next);
  [[gnu::cold]] void forgive_operator(TermId id, ValueId value, FunctionRef<void(ValueId)> at_node, Next next);
  [[gnu::cold]] void forgive_node(TermId id, ValueId value, FunctionRef<void(ValueId)> at_node);
  [[gnu::cold]] void forgive_first_use(TermId id, ValueId value, Next next);
  void record_near_miss();
  [[nodiscard]] bool can_forgive() const { return forgiven_.size() < context_.forgive; }
  [[nodiscard]] bool reports_failures() const { return reports_failures_; }
  [[nodiscard]] bool may_differ(ValueId value) const;
  [[nodiscard]] bool admits_differing(TermId id, ValueId value, std::size_t slack) const;
  [[nodiscard]] int closeness() const;
  [[nodiscard]] TermId outermost(TermId id) const;

  // matcher_chain.cpp: sums and products in any grouping.
  void match_chain(TermId id, const Node& node, Next next);
  void open_chain(const Chain& chain, std::size_t leaf, const Node& node, Next next);
  void split_chain(const Chain& chain, unsigned leaves, const Node& node, Next next);
  void place_chain(const Chain& chain, unsigned leaves, ValueId value, Next next);
  [[nodiscard]] bool may_place(const Chain& chain, unsigned leaves, ValueId value) const;

  // matcher_postponed.cpp and matcher_regroup.cpp: operands with too many orders to try them all.
  void postpone(const Postponed& postponed, Next next);
  void resume(Next next);
  bool arrange(const Postponed& postponed, Trials& trials, Arranged visit);
  bool regroup(TermId id, const Node& node, Trials& trials, Arranged visit);
  void place_operand(Next next);
  [[nodiscard]] Place next_place() const;
  void try_place(const Place& place, Next next);
  /// Solves a pairing by bipartite matching, and drops spare values. Returns the terms that no value is left for.
  std::vector<std::size_t> pair_up(Pairing& pairing, Trials& trials, std::size_t most_unpaired);
  bool can_pair(std::vector<Pairing> pairings, Trials& trials);
  bool can_pair_ahead(const std::vector<Pairing>& pairings, std::size_t index);
  static std::vector<Pairing> without(std::vector<Pairing> pairings, std::size_t index, std::size_t term,
                                      std::size_t value);
  /// Whether the term fits the value by itself. Optimistic if it binds names that other parts of the rule read.
  bool may_fit(TermId id, ValueId value, Trials& trials);
  bool holds_so_far(const Mark& mark);
  [[nodiscard]] bool awaits_names(TermId id) const;
  [[nodiscard]] Mark mark() const { return {postponed_.size(), deferred_.size()}; }

  // matcher_lists.cpp: operators of a class, and lists of operands.
  void match_operation(TermId id, const Node& node, Next next);
  std::vector<ValueId> cover_links(const Node& node);
  void match_list(TermId id, std::span<const ValueId> values, bool in_any_order, Next next);
  void match_joined(const Term& term, std::span<const ValueId> values, bool in_any_order, Next next);
  void pick_items(std::span<const TermId> terms, std::span<const ValueId> values, TermId rest, Next next);
  void bind_items(TermId id, std::span<const ValueId> values, bool in_any_order, Next next);
  void match_item_types(TermId id, std::span<const ValueId> values, Next next);

  // matcher_loops.cpp: `for`.
  void match_loop(TermId id, ValueId value, Next next);
  void resume_loop(const Postponed& loop, Next next);
  void match_operands(const Postponed& list, Next next);
  void match_readers(const Postponed& list, Next next);
  std::vector<NodeId> other_readers(TermId id);
  void match_steps(const Postponed& chain, Next next);
  void match_item(TermId id, ValueId value, std::span<const Datum> given, FunctionRef<void(const Item&)> visit);
  std::vector<Item> further_items(TermId id, ValueId value, std::span<const Datum> given, bool forgives);
  [[nodiscard]] Item item_of(const Loop& loop, ValueId seen, std::size_t first_node) const;
  void outside_item(const Loop& loop, Agenda outer, Next next);
  Agenda exchange_agenda(Agenda agenda);
  [[nodiscard]] bool is_in_item() const { return frames_.empty() || pattern_[frames_.front()].call; }
  void accept(TermId id, const std::vector<const Item*>& items, Next next);
  void bind_lists(const Loop& loop, const std::vector<const Item*>& items, std::size_t index, Next next);

  // matcher_foreign.cpp: extern ops.
  void match_foreign(TermId id, ValueId value, Next next);
  void find_foreign(TermId id, ValueId value, FunctionRef<void(const Foreign&)> visit);
  void forgive_foreign(TermId id, ValueId value, FunctionRef<void(const Foreign&)> visit, Next next);
  void match_arguments(const CallSite& call, const Foreign& foreign, std::size_t parameter, Next next);

  // matcher_data.cpp: attributes and types.
  void match_attributes(const Term& term, const Node& node, std::size_t index, Next next);
  void match_datum(TermId id, const Datum& datum, const Site& site, Next next);
  void match_data(std::span<const TermId> terms, std::span<const Datum> data, const Site& site, Next next);
  void match_type(TermId id, ValueId seen, Next next);
  void match_shape(TermId id, ValueId value, Next next);
  void defer(const Deferred& deferred, Next next);
  void check_deferred(std::size_t index, Next next);
  void compare(TermId id, const Datum& expected, const Datum& found, const Site& site, Next next);
  [[nodiscard]] std::optional<Datum> computed(TermId id) const;
  [[nodiscard]] bool same_datum(const Datum& expected, const Datum& found, const Site& site) const;
  [[nodiscard]] bool same_size(const Size& expected, const Size& found, const Site& site) const;

  // matcher_roots.cpp: further roots.
  void match_root(TermId id, NodeId node, Next next);
  void match_remaining_roots(Next next);
  void match_among(TermId root, ValueId anchor, Next next);
  ValueId anchor_of(TermId root);
  const std::vector<TermId>& always_read(TermId id);

  // matcher_guards.cpp: guards ahead of time.
  /// Whether a guard of the rule fails on what is bound so far.
  [[nodiscard]] bool has_failed_guard() const;
  [[nodiscard]] bool fails_a_guard() const;
  [[nodiscard]] bool guard_holds(std::size_t index) const;
  [[gnu::cold]] void prune_by_guards(TermId name, Next next);
  [[gnu::cold]] void prune_before_further_roots(Next next);
  [[gnu::cold]] void fit_but_for_guard(Next next);
  [[gnu::cold]] void report_failed_guard(Next next);
  void expect_failed_guard(bool expects);

  // matcher_finish.cpp: guards, and what a match yields.
  void check_absent_steps(Next next);
  void check_guards(Next next);
  void record();
  [[nodiscard]] TermId resolved(TermId id) const;
  [[nodiscard]] ValueId node_value(TermId id) const;
  [[nodiscard]] Datum datum_of(TermId id) const;
  [[nodiscard]] std::vector<Datum> data_of(std::span<const TermId> terms) const;
  [[nodiscard]] Scope scope_of(FrameId frame) const;
  [[nodiscard]] ValueId as_input(ValueId value, ValueId made = {}) const;
  ValueId result_after_casts(ValueId made, std::vector<NodeId>& nodes) const;
  // Of these frames, and of the items.
  [[nodiscard]] std::vector<DefinitionId> uses(std::span<const FrameId> frames) const;
  [[nodiscard]] std::vector<Instance> instances(std::vector<FrameId> frames) const;
  void analyse_instance(TermId id, const CallSite& call, Instance& instance) const;

  MatchContext context_;
  const Graph& graph_;
  const Pattern& pattern_;
  const bool fuses_;
  const bool seeks_near_misses_;
  const bool prunes_by_guards_;  // see `prune_by_guards`
  const bool can_fire_;          // false if it prunes by guards and a precondition fails
  bool expects_failed_guard_ = false;
  bool has_reported_guard_ = false;  // at this node
  bool reports_failures_;
  bool is_trying_ = false;            // see `Trial`
  bool is_cut_ = false;               // a cut, as in Prolog: try no other way for the current operand
  Attributes options_;                // see `options_for`
  std::optional<TermFilter> filter_;  // used while no failure is reported

  std::vector<Binding> bindings_;         // by term
  std::vector<FrameId> chosen_;           // by call
  std::vector<const Foreign*> foreigns_;  // by call
  std::vector<FrameId> frames_;           // the rule's, then those chosen
  std::vector<NodeId> covered_;
  std::vector<NodeId> roots_;
  std::vector<Deferred> deferred_;
  std::vector<Postponed> postponed_;
  std::vector<Pairing> pairings_;
  std::vector<const Item*> items_;
  std::vector<Mismatch> forgiven_;
  std::vector<Candidate>* found_ = nullptr;
  std::size_t first_found_ = 0;
  std::size_t steps_ = 0;
  std::size_t completions_ = 0;  // how often the whole rule has fitted
  std::size_t paired_ = 0;       // how often the bipartite matching was complete
  int agreements_ = 0;           // constants and repeated names that fitted, for `closeness`
  int closest_ = 0;              // of the near misses at this node
  Footprint footprint_;
  bool keeps_footprint_ = false;
  std::vector<NodeId> scratch_;
  std::map<TermId, std::vector<TermId>> always_read_;
  std::map<std::tuple<ValueId, TermId, bool>, Readers> readers_;
  mutable std::map<std::pair<std::size_t, std::vector<ValueId>>, bool> verdicts_;  // by guard and its values
};

/// The operands of a host's operator that was decomposed into primitives, following the replacements made since.
std::vector<ValueId> current_operands(const Graph& graph, const Source& source);

/// Whether `through cast` looks through this node. It is a cast among the 16-bit and wider floats: any other changes
/// more than the rounding.
bool is_precision_cast(const Graph& graph, const Node& node);

}  // namespace fusible
