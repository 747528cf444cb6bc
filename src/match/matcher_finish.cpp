// The last checks on a match, and what its names stand for.

#include <algorithm>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "match/matcher.h"

namespace fusible {
namespace {

/// Follows a value forwards through precision casts, as long as each is its only reader.
ValueId after_casts(const Graph& graph, ValueId value) {
  while (graph[value].use_count() == 1 && !graph[value].users.empty() &&
         is_precision_cast(graph, graph[graph[value].users[0]])) {
    value = graph[graph[value].users[0]].outputs[0];
  }
  return value;
}

}  // namespace

/// When an optional step is absent, its other operands are `none`. That fails the match if a caller passed a subpattern
/// or a constant for one: `f(x, exp(b))` does not fit where `f`'s `add?(x, bias)` is absent.
void Matcher::check_absent_steps(Next next) {
  for (const FrameId frame : frames_) {
    const CallId call = pattern_[frame].call;
    if (!call || pattern_[call].kind != CallSite::Kind::optional || frame == pattern_[call].frames[0]) continue;
    for (const TermId argument : pattern_[call].arguments) {
      const TermId asked = pattern_.innermost(argument);
      const Term& term = pattern_[asked];
      const bool from_caller = pattern_[argument].kind == Term::Kind::name && term.frame < pattern_[call].frame &&
                               pattern_[term.frame].call != pattern_[pattern_[call].frame].call;
      const bool may_be_none = term.kind == Term::Kind::name || (term.literal != nullptr && term.literal->is_none());
      const bool was_met = bindings_[asked.index].is_bound() || bindings_[argument.index].is_bound();
      if (!from_caller || may_be_none || was_met || (is_trying_ && awaits_names(argument))) continue;
      if (reports_failures()) fail({.kind = Kind::other_value, .term = asked}, next);
      return;
    }
  }
  next();
}

void Matcher::check_guards(Next next) {
  std::optional<Mismatch> failed;
  const auto check = [&](FrameId frame, std::span<const Expr> guards) {
    std::optional<Scope> scope;
    for (const Expr& guard : guards) {
      // When explaining, keep going after an undecidable guard: if a later one is false, no `--assume` would help.
      if (failed && (failed->verdict.truth == Truth::no || !reports_failures())) return;
      const auto awaits = [&](TermId name) { return awaits_names(name); };
      if (is_trying_ && std::ranges::any_of(pattern_.names_in(guard, frame), awaits)) continue;
      if (!scope) scope.emplace(scope_of(frame));
      Verdict verdict = decide(guard, *scope, reports_failures());
      if (context_.observer != nullptr && verdict.truth == Truth::yes) {
        report(Event::Kind::guard, guard.span, fmt::format("{} holds", guard.span.text()));
      }
      if (verdict.truth == Truth::yes) continue;
      if (!failed || verdict.truth == Truth::no) {
        failed = {.kind = Kind::guard, .frame = frame, .verdict = std::move(verdict)};
      } else if (!failed->verdict.remedy.empty() && !verdict.remedy.empty()) {
        failed->verdict.remedy += " " + verdict.remedy;
      }
    }
  };
  // After a forgiven mismatch, names may be unbound or wrong.
  if (forgiven_.empty()) {
    for (const FrameId frame : frames_) {
      const Spelling* spelling = pattern_[frame].spelling;
      if (spelling != nullptr && spelling->guard) check(frame, {&*spelling->guard, 1});
    }
    if (!is_in_item()) check(frames_.front(), pattern_.rule->guards);
  }
  failed ? fail(*failed, next) : next();
}

void Matcher::record() {
  std::vector<NodeId>& nodes = scratch_ = covered_;
  std::vector<NodeId> roots;
  roots.reserve(2 * roots_.size());
  roots = roots_;
  for (const TermId root : pattern_.top().roots) {
    if (!node_value(root)) continue;
    roots.push_back(graph_[node_value(root)].producer);
    result_after_casts(node_value(root), nodes);
  }
  // An opened operator's constants are not part of the match, nor are its unused parts.
  std::erase_if(nodes, [&](NodeId node) {
    return !graph_.is_live(node) || (graph_[node].inputs.empty() && std::ranges::count(roots, node) == 0 &&
                                     graph_[node].primitive != Primitive::opaque);
  });
  std::ranges::sort(nodes, {}, [&](NodeId node) { return graph_.position(node); });
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  const auto earlier = std::span(*found_).subspan(first_found_);
  if (std::ranges::any_of(earlier,
                          [&](const Candidate& other) { return other.forgiven.empty() && other.nodes == nodes; })) {
    return;
  }

  Candidate candidate{.pattern = &pattern_, .nodes = nodes, .roots = std::move(roots), .uses = uses(frames_)};
  if (context_.wants_variables || !fuses_) candidate.variables = data_of(pattern_.top().variables);
  if (!fuses_) candidate.instances = instances(frames_);
  found_->push_back(std::move(candidate));
  if (context_.observer != nullptr) report(Event::Kind::match, pattern_.rule->span, {}, nodes);
}

/// Under `through cast` a result binds after its casts, which this adds to `nodes`.
ValueId Matcher::result_after_casts(ValueId made, std::vector<NodeId>& nodes) const {
  if (fuses_ || !pattern_.rule->through_cast) return made;
  const ValueId result = after_casts(graph_, made);
  for (ValueId value = result; value != made; value = graph_[nodes.back()].inputs[0]) {
    nodes.push_back(graph_[value].producer);
  }
  return result;
}

/// The value that an input name binds: the one before any casts that were looked through, but after any other views.
ValueId Matcher::as_input(ValueId value, ValueId made) const {
  if (splat_value(graph_, skipped(value)) != nullptr) return skipped(value);
  while (value != made && skips(value) && graph_.producer(value)->primitive == Primitive::cast) {
    value = graph_.producer(value)->inputs[0];
  }
  return value;
}

/// Resolves a term through names and through the spellings chosen so far.
TermId Matcher::resolved(TermId id) const {
  for (id = pattern_.innermost(id); pattern_[id].call && chosen_[pattern_[id].call.index];) {
    id = pattern_.innermost(pattern_[chosen_[pattern_[id].call.index]].results[pattern_[id].index]);
  }
  return id;
}

/// The result of the node that the term fits, if it is that kind of term and is bound.
ValueId Matcher::node_value(TermId id) const {
  id = resolved(id);
  const Term& term = pattern_[id];
  if (term.kind == Term::Kind::primitive || term.kind == Term::Kind::operation || term.kind == Term::Kind::steps)
    return bindings_[id.index].value;
  const Foreign* foreign = term.call ? foreigns_[term.call.index] : nullptr;
  return foreign != nullptr && term.index < foreign->outputs.size() ? foreign->outputs[term.index] : ValueId{};
}

Datum Matcher::datum_of(TermId id) const {
  const Term& term = pattern_[id];
  const TermId innermost = resolved(id);
  const ValueId made = node_value(id);
  if (made && !(term.is_parameter && bindings_[id.index].value)) {
    const bool is_result = !fuses_ && pattern_.rule->through_cast && std::ranges::count(pattern_.top().roots, id) != 0;
    return is_result ? after_casts(graph_, made) : made;
  }
  const Term& leaf = pattern_[innermost];
  const ValueId value = bindings_[id.index].value ? bindings_[id.index].value : bindings_[innermost.index].value;
  if (value && leaf.kind != Term::Kind::each) return as_input(value, made);
  if (leaf.literal != nullptr) return *leaf.literal;
  if (const Datum* datum = bindings_[innermost.index].datum) return *datum;
  // An argument that is never matched against the graph, only used in expressions, is evaluated here. Its names belong
  // to an outer frame, so the recursion ends.
  if (leaf.expr == nullptr || leaf.kind == Term::Kind::name || !term.is_parameter) return {};
  try {
    return compute(*leaf.expr,
                   pattern_[leaf.frame].call == pattern_[term.frame].call
                       ? Scope{context_.program, graph_, options_, Datum::List(pattern_[leaf.frame].variables.size())}
                       : scope_of(leaf.frame));
  } catch (const Error&) {
    return {};
  }
}

std::vector<Datum> Matcher::data_of(std::span<const TermId> terms) const {
  std::vector<Datum> data;
  data.reserve(terms.size());
  for (const TermId term : terms) data.push_back(datum_of(term));
  return data;
}

Scope Matcher::scope_of(FrameId frame) const {
  return {context_.program, graph_, options_, data_of(pattern_[frame].variables)};
}

std::vector<DefinitionId> Matcher::uses(std::span<const FrameId> frames) const {
  std::vector<DefinitionId> uses;
  uses.reserve(frames.size());
  for (const FrameId frame : frames) {
    if (pattern_[frame].spelling != nullptr) uses.push_back(pattern_[pattern_[frame].call].definition);
  }
  for (const Item* item : items_) uses.insert(uses.end(), item->uses.begin(), item->uses.end());
  return uses;
}

std::vector<Instance> Matcher::instances(std::vector<FrameId> frames) const {
  std::erase_if(frames, [&](FrameId frame) { return pattern_[frame].spelling == nullptr; });
  // Those that the rule itself calls come first, as it writes them.
  std::ranges::sort(frames, {}, [&](FrameId frame) {
    const CallId call = pattern_[frame].call;
    return std::pair(pattern_[call].frame != FrameId{0}, call);
  });
  std::vector<Instance> instances;
  for (const FrameId frame : frames) {
    const CallSite& call = pattern_[pattern_[frame].call];
    Instance& instance = instances.emplace_back(call.definition, data_of(call.arguments));
    for (const TermId result : pattern_[frame].results) {
      analyse_instance(result, call, instance);
      ValueId value = node_value(result);
      // A result of the rule keeps the casts after it.
      for (const TermId root : pattern_.top().roots) {
        if (value && node_value(root) == value) value = datum_of(root).value();
      }
      instance.results.push_back(value);
    }
  }
  for (const Item* item : items_) instances.insert(instances.end(), item->instances.begin(), item->instances.end());
  return instances;
}

/// Walks a call's body from the term down to its arguments, and fills in the fields of `Instance` that limit
/// rebuilding.
void Matcher::analyse_instance(TermId id, const CallSite& call, Instance& instance) const {
  if (!id || std::ranges::count(call.arguments, id) != 0) return;
  const Term& term = pattern_[id];
  const auto has_as_size = [&](const Term& typed) {
    return typed.type && std::ranges::count(typed.type->dims, id) != 0;
  };
  if (term.kind == Term::Kind::computed || (!term.name.empty() && std::ranges::any_of(pattern_.terms, has_as_size))) {
    instance.reads_sizes = true;
  }
  if (term.is_loop()) instance.reads_sizes = true;  // it may, and its items are cleared by now
  analyse_instance(term.inner, call, instance);
  for (const TermId operand : term.operands) analyse_instance(operand, call, instance);
  if (term.call && chosen_[term.call.index]) {
    analyse_instance(pattern_[chosen_[term.call.index]].results[term.index], call, instance);
    return;
  }
  if (term.call) {
    for (const TermId argument : pattern_[term.call].arguments) analyse_instance(argument, call, instance);
    instance.counts_axes = true;  // a foreign operator may
  }
  if (!term.inner && node_value(id)) instance.computed.push_back(node_value(id));
  for (std::size_t i = 0; i < term.attributes.size(); ++i) {
    const AttributeInfo& attribute = info(term.primitive).attributes[i];
    if (!attribute.is_axis) {
      if (attribute.name != "shape") analyse_instance(term.attributes[i], call, instance);
    } else if (term.attributes[i]) {
      const Datum axis = datum_of(term.attributes[i]);
      instance.counts_axes = instance.counts_axes || axis.get_if<Size>() == nullptr || axis.integer() >= 0;
    }
  }
}

}  // namespace fusible
