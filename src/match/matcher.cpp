#include "match/matcher.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "graph/primitives.h"

namespace fusible {

bool is_precision_cast(const Graph& graph, const Node& node) {
  const auto is_wide_float = [&](ValueId value) {
    return is_float(graph.type(value).dtype) && bit_width(graph.type(value).dtype) >= 16;
  };
  return node.primitive == Primitive::cast && is_wide_float(node.inputs[0]) && is_wide_float(node.outputs[0]);
}

Matcher::Matcher(const MatchContext& context, const Pattern& pattern)
    : context_(context),
      graph_(context.graph),
      pattern_(pattern),
      fuses_(pattern.rule->action == Action::fuse),
      seeks_near_misses_(context.forgive > 0),
      prunes_by_guards_(context.forgive == 1 && !context.thorough && !context.forgives_only_guards &&
                        context.observer == nullptr && pattern.rule->is_standard && !pattern.calls_extern_fn &&
                        !pattern.has_postponed && pattern.loops.empty()),
      can_fire_(!prunes_by_guards_ || meets_preconditions(context, pattern)),
      reports_failures_(context.observer != nullptr || context.forgive > 0),
      options_(options_for(*pattern.rule, context.options)),
      bindings_(pattern.terms.size()),
      chosen_(pattern.calls.size()),
      foreigns_(pattern.calls.size()),
      frames_{FrameId{0}} {
  if (context.signatures != nullptr && (!reports_failures() || prunes_by_guards_))
    filter_.emplace(pattern, *context.signatures);
}

void Matcher::match_at(NodeId node, std::vector<Candidate>& found) {
  found_ = &found;
  first_found_ = found.size();
  steps_ = 0;
  has_reported_guard_ = false;
  closest_ = context_.least_closeness;
  roots_ = {node};
  footprint_.opened.clear();
  footprint_.searches.clear();
  keeps_footprint_ = fuses_ && !context_.wants_variables && !pattern_.calls_extern_fn && !reports_failures();
  if (context_.observer != nullptr) report(Event::Kind::attempt, pattern_.rule->span, {});
  const auto complete = [&] {
    ++completions_;
    forgiven_.empty() ? record() : record_near_miss();
  };
  const auto guards = [&] { expects_failed_guard_ ? report_failed_guard(complete) : check_guards(complete); };
  const auto checks = [&] { check_deferred(0, [&] { check_absent_steps(guards); }); };
  const auto further = [&] { match_remaining_roots(checks); };
  const auto roots = [&] {
    match_root(pattern_.top().roots.front(), node,
               [&] { prunes_by_guards_ ? prune_before_further_roots(further) : further(); });
  };
  can_fire_ ? roots() : fit_but_for_guard(roots);
  if (context_.observer != nullptr) report(Event::Kind::done, pattern_.rule->span, {});
}

void Matcher::match(TermId id, ValueId value, Next next) {
  if (admits(id, value)) match_admitted(id, value, next);
}

bool Matcher::may_go_on() const {
  if (seeks_near_misses_) return false;
  if (steps_ > max_steps) {
    throw Error({{.message = fmt::format("rule '{}' backtracks for more than {} steps at node '{}'",
                                         pattern_.rule->name, max_steps, display_name(graph_, graph_[roots_.front()])),
                  .span = pattern_.rule->span}});
  }
  return true;
}

void Matcher::match_admitted(TermId id, ValueId value, Next next) {
  if (!take_step()) return;
  switch (pattern_[id].kind) {
    case Term::Kind::name:
      match_name(id, value, next);
      break;
    case Term::Kind::each:
    case Term::Kind::steps:
      match_loop(id, value, next);
      break;
    case Term::Kind::primitive:
    case Term::Kind::operation:
      match_primitive(id, value, next);
      break;
    case Term::Kind::result:
      match_result(id, value, next);
      break;
    default:
      match_literal(id, value, next);
  }
}

void Matcher::match_name(TermId id, ValueId value, Next next) {
  const Term& term = pattern_[id];
  const Binding held = bindings_[id.index];
  const auto typed = [&] { term.type ? match_type(id, value, next) : next(); };
  const auto named = [&] {
    if (term.inner) {
      match_admitted(term.inner, value, typed);
    } else if (fuses_) {
      typed();  // the region decides which views at its edges to take in
    } else {
      through_views(value, [&](ValueId at) { skips(at) ? void() : typed(); });
    }
  };
  const auto bound = [&] {
    if (!held.is_bound()) {
      const bool may_decide = prunes_by_guards_ && term.frame == FrameId{0} && !term.inner;
      may_decide ? bind(id, {.value = value}, [&] { prune_by_guards(id, named); }) : bind(id, {.value = value}, named);
      if (can_forgive()) forgive_first_use(id, value, next);
    } else if (held.value && skipped(held.value) == skipped(value)) {
      term.inner ? named() : count_agreement(named);
    } else {  // two constants may still be equal
      compare(id, held.value ? Datum(skipped(held.value)) : *held.datum, skipped(value),
              {.kind = Kind::repeated_name, .value = skipped(value)}, typed);
    }
  };
  if (term.is_const && !is_constant(graph_, skipped(value))) {
    fail({.kind = Kind::not_constant, .term = id, .value = skipped(value)}, bound);
  } else {
    bound();
  }
}

void Matcher::match_literal(TermId id, ValueId value, Next next) {
  const Term& term = pattern_[id];
  const Site site{.kind = Kind::constant, .value = skipped(value)};
  if (term.kind != Term::Kind::literal) {
    defer({.term = id, .site = site}, next);
  } else if (same_datum(*term.literal, site.value, site)) {
    bind(id, {.value = value}, [&] { count_agreement(next); });
  } else if (reports_failures()) {
    fail({.kind = term.literal->is_none() ? Kind::other_value : Kind::constant, .term = id, .value = site.value},
         [&] { bind(id, {.value = value}, next); });
  }
}

void Matcher::match_primitive(TermId id, ValueId value, Next next) {
  const Term& term = pattern_[id];
  if (const ValueId bound = bindings_[id.index].value) {
    find_same(id, bound, value, next);
    return;
  }
  if (term.may_fold && splat_value(graph_, skipped(value)) != nullptr) {
    match_literal(id, value, next);
    return;
  }
  const auto at_node = [&](ValueId at) {
    bind(id, {.value = at}, [&] { match_node(id, *graph_.producer(at), next); });
  };
  find_node(id, value, at_node);
  if (reports_failures() && may_differ(value)) forgive_operator(id, value, at_node, next);
}

void Matcher::match_node(TermId id, const Node& node, Next next) {
  const Term& term = pattern_[id];
  if (term.kind == Term::Kind::operation) {
    match_operation(id, node, next);
    return;
  }
  if (fuses_ && (bit(term.primitive) & chainable) != 0 && !term.is_postponed) {
    match_chain(id, node, next);
    return;
  }
  const auto operands = [&] {
    if (term.is_postponed) {
      postpone({id, node.outputs[0]}, next);
      return;
    }
    match_each(term.operands, node.inputs, next);
    if (node.inputs.size() != 2 || node.inputs[0] == node.inputs[1]) return;
    const auto swapped = [&] { match_each(term.operands, std::array{node.inputs[1], node.inputs[0]}, next); };
    if (info(term.primitive).commutative) {
      swapped();
    } else if (can_forgive() && context_.observer == nullptr && node.primitive == term.primitive) {
      fail({.kind = Kind::operand_order, .term = id, .value = node.outputs[0]}, swapped);
    }
  };
  // If a different operator was forgiven, the term's attributes do not apply to it.
  node.primitive == term.primitive ? match_attributes(term, node, 0, operands) : operands();
}

void Matcher::match_each(std::span<const TermId> terms, std::span<const ValueId> values, Next next) {
  if (terms.empty()) {
    next();
    return;
  }
  match(terms[0], values[0], [&] { match_each(terms.subspan(1), values.subspan(1), next); });
}

void Matcher::match_result(TermId id, ValueId value, Next next) {
  const Term& term = pattern_[id];
  const CallSite& call = pattern_[term.call];
  if (call.kind == CallSite::Kind::foreign) {
    match_foreign(id, value, next);
  } else if (const FrameId frame = chosen_[term.call.index]) {
    match(pattern_[frame].results[term.index], value, next);
  } else {
    if (context_.thorough && can_forgive() && call.kind == CallSite::Kind::definition) {
      fail({.kind = Kind::other_value, .term = id, .value = skipped(value)}, next);
    }
    for (const FrameId option : call.frames) {
      const TermId result = pattern_[option].results[term.index];
      if (admits(result, value)) choose(option, [&] { match_admitted(result, value, next); });
    }
  }
}

void Matcher::choose(FrameId frame, Next next) {
  FrameId& chosen = chosen_[pattern_[frame].call.index];
  chosen = frame;
  frames_.push_back(frame);
  next();
  frames_.pop_back();
  chosen = {};
}

void Matcher::bind(TermId id, Binding binding, Next next) {
  const Binding before = std::exchange(bindings_[id.index], binding);
  if (context_.observer != nullptr) report_binding(id);
  next();
  bindings_[id.index] = before;
}

void Matcher::cover(std::span<const NodeId> nodes, Next next) {
  const std::size_t before = covered_.size();
  for (const NodeId node : nodes) covered_.push_back(node);
  next();
  covered_.resize(before);
}

/// The views are added to the match while the values behind them are visited.
void Matcher::through_views(ValueId value, FunctionRef<void(ValueId)> visit) {
  const std::size_t before = covered_.size();
  for (visit(value); skips(value); visit(value)) {
    covered_.push_back(graph_[value].producer);
    value = graph_.producer(value)->inputs[0];
  }
  covered_.resize(before);
}

/// Looks through views for a node with the term's primitive, and visits each with that node added to the match.
void Matcher::find_node(TermId id, ValueId value, FunctionRef<void(ValueId)> at_node) {
  const Term& term = pattern_[id];
  through_views(value, [&](ValueId at) {
    const Node* node = graph_.producer(at);
    if (node == nullptr || (bit(node->primitive) & term.root_primitives) == 0) return;
    if (node->inputs.size() != term.operands.size() && term.kind == Term::Kind::primitive) return;
    covered_.push_back(graph_[at].producer);
    if (keeps_footprint_) footprint_.opened.push_back(covered_.back());
    at_node(at);
    covered_.pop_back();
  });
}

/// A term that is already bound fits only the same value again.
void Matcher::find_same(TermId id, ValueId bound, ValueId value, Next next) {
  bool found = false;
  through_views(value, [&](ValueId at) {
    if (at != bound) return;
    found = true;
    count_agreement(next);
  });
  if (!found && reports_failures()) {
    fail({.kind = Kind::repeated_name, .term = id, .value = value, .expected = bound, .found = skipped(value)}, next);
  }
}

void Matcher::count_agreement(Next next) {
  ++agreements_;
  next();
  --agreements_;
}

bool Matcher::skips(ValueId value) const {
  if (!fuses_ && !pattern_.rule->through_cast) return false;
  const NodeId producer = graph_[value].producer;
  if (!producer || producer == roots_.back()) return false;
  return fuses_ ? (bit(graph_[producer].primitive) & skippable) != 0 : is_precision_cast(graph_, graph_[producer]);
}

ValueId Matcher::skipped(ValueId value) const {
  while (skips(value)) value = graph_.producer(value)->inputs[0];
  return value;
}

void Matcher::report_binding(TermId id) const {
  const Term& term = pattern_[id];
  const Binding& binding = bindings_[id.index];
  if (term.name.empty() || term.is_parameter) return;
  report(Event::Kind::bind, *term.span,
         fmt::format("{} = {}", term.name, describe(graph_, binding.value ? Datum(binding.value) : *binding.datum)));
}

void Matcher::report(Event::Kind kind, const Span& span, std::string detail, std::vector<NodeId> nodes) const {
  context_.observer->on_event(graph_, {.kind = kind,
                                       .pass = context_.pass,
                                       .rule = pattern_.rule->name,
                                       .node = roots_.front(),
                                       .nodes = std::move(nodes),
                                       .span = span,
                                       .detail = std::move(detail)});
}

}  // namespace fusible
