// Computes each term's `Signature`: a necessary condition on what lies upstream of a value that it fits.

#include <algorithm>

#include "graph/primitives.h"
#include "lang/expr.h"
#include "match/pattern.h"

namespace fusible {
namespace {

constexpr PrimitiveSet anything = ~PrimitiveSet{0};
/// How far a further root is sought from a value, where the pattern allows any number of nodes in between.
constexpr int any_height = 32;
constexpr PrimitiveSet arithmetic =
    bit(Primitive::add) | bit(Primitive::sub) | bit(Primitive::mul) | bit(Primitive::div) | bit(Primitive::neg);

class Deriver {
 public:
  Deriver(const Program& program, Pattern& pattern)
      : program_(program), pattern_(pattern), states_(pattern.terms.size()) {}

  const Term& derive(TermId id) {
    Term& term = pattern_.terms[id.index];
    State& state = states_[id.index];
    if (state.done) return term;
    if (state.begun) throw Error({{.message = "this value is defined in terms of itself", .span = *term.span}});
    state.begun = true;
    if (term.kind == Term::Kind::primitive) {
      derive_primitive(term, state);
    } else if (term.kind == Term::Kind::result) {
      derive_result(term, state);
    } else if (term.kind == Term::Kind::operation) {
      derive_operation(term, state);
    } else if (term.is_loop()) {
      derive_loop(term, state, pattern_.loop_of(id));
    } else {
      derive_leaf(term, state);
    }
    if (!term.may_fold) term.needs = state.as_node;
    state.done = true;
    return term;
  }

  [[nodiscard]] const Signature& as_node(TermId id) const { return states_[id.index].as_node; }

 private:
  struct State {
    bool begun = false;
    bool done = false;
    bool is_constant = false;  // it fits nothing but constants
    Signature as_node;         // its signature where the graph has not constant-folded it
  };

  void derive_leaf(Term& term, State& state) {
    if (term.inner) {
      const Term& inner = derive(term.inner);
      state.as_node = as_node(term.inner);
      state.is_constant = term.is_const || states_[term.inner.index].is_constant;
      if (inner.primitive == Primitive::cast && term.type &&
          term.type->pattern->dtype_class == TypePattern::Class::f8) {
        state.as_node.add_operand(Primitive::cast, Signature::of_cast_to(DType::f8e4m3));
      }
      term.needs = inner.needs;
      term.root_primitives = inner.root_primitives;
      term.primitives_below = inner.primitives_below;
      term.height = inner.height;
      term.may_fold = inner.may_fold;
      return;
    }
    for (const TermId item : term.operands) include(term, derive(item), 0);
    const bool is_name = term.kind == Term::Kind::name;
    state.is_constant = !is_name || term.is_const;
    term.may_fold = true;
    term.root_primitives = is_name ? anything : bit(Primitive::full);
    if (term.literal != nullptr &&
        (term.literal->get_if<double>() != nullptr || term.literal->get_if<Size>() != nullptr)) {
      term.needs = Signature::of_literal(term.literal->number());
    }
  }

  void derive_primitive(Term& term, State& state) {
    term.root_primitives = term.primitives_below = bit(term.primitive);
    const Term* to = term.primitive == Primitive::cast && term.attributes[0] ? &pattern_[term.attributes[0]] : nullptr;
    const DType* dtype = to != nullptr && to->literal != nullptr ? to->literal->get_if<DType>() : nullptr;
    state.as_node = dtype != nullptr ? Signature::of_cast_to(*dtype) : Signature::of(term.primitive);
    state.is_constant = term.may_fold = info(term.primitive).family == Family::pointwise;
    for (const TermId id : term.operands) {
      const Term& operand = derive(id);
      include(term, operand, 1);
      // A view that the pattern asks for counts as a step, which only makes the bound looser.
      const bool is_view = (bit(term.primitive) & skippable) != 0;
      state.as_node.add_operand(is_view ? Primitive::opaque : term.primitive, operand.needs);
      term.may_fold = term.may_fold && operand.may_fold;
      state.is_constant = state.is_constant && states_[id.index].is_constant;
    }
    term.height = std::max(term.height, 1);
    term.may_fold = term.may_fold && (state.is_constant || (bit(term.primitive) & arithmetic) != 0);
  }

  void derive_operation(Term& term, State& state) {
    const Term& list = derive(term.operands.front());
    term.primitives_below = term.root_primitives;
    include(term, list, term.folds ? any_height : 1);
    if (term.root_primitives == bit(term.primitive)) state.as_node = Signature::of(term.primitive);
    term.may_fold = term.folds;
  }

  void derive_loop(Term& term, State& state, const Loop& loop) {
    for (const TermId part : term.operands) include(term, derive(part), loop.start ? any_height : 0);
    for (const TermId list : loop.lists) derive(list);
    term.root_primitives = pattern_[loop.body].root_primitives;
    state.as_node = as_node(loop.body);
  }

  void derive_result(Term& term, State& state) {
    const CallSite& call = pattern_[term.call];
    if (call.kind == CallSite::Kind::foreign) {
      derive_foreign(term, state, call);
      return;
    }
    for (const FrameId frame : call.frames) {
      const Term& result = derive(pattern_[frame].results[term.index]);
      if (frame == call.frames.front()) state.as_node = result.needs;
      state.as_node.intersect(result.needs);
      term.root_primitives |= result.root_primitives;
      include(term, result, 0);
    }
  }

  void derive_foreign(Term& term, State& state, const CallSite& call) {
    const Definition& op = program_[call.definition];
    for (const TermId argument : call.arguments) include(term, derive(argument), 1);
    if (op.spellings.empty()) {
      term.root_primitives = bit(Primitive::opaque);
      term.primitives_below |= term.root_primitives;
      state.as_node = Signature::of_foreign(op.name);
    } else {  // once opened, it is any number of any nodes
      term.root_primitives = term.primitives_below = anything;
      term.height += any_height;
    }
  }

  static void include(Term& term, const Term& part, int distance) {
    term.primitives_below |= part.primitives_below;
    term.height = std::max(term.height, part.height + distance);
  }

  const Program& program_;
  Pattern& pattern_;
  std::vector<State> states_;
};

bool calls_extern_fn(const Program& program, const Expr& expr) {
  bool asks = false;
  const auto note = [&](const auto& self, const Expr& part) -> void {
    const DefinitionId id = called_definition(part);
    if (!id) return;
    const auto within = [&](const Expr& inner) { self(self, inner); };
    asks = asks || program[id].kind == Definition::Kind::extern_fn;
    for (const Spelling& spelling : program[id].spellings) for_each_part(spelling, within);
    for (const Parameter& parameter : program[id].parameters) {
      if (parameter.fallback) for_each_part(*parameter.fallback, within);
    }
  };
  for_each_part(expr, [&](const Expr& part) { note(note, part); });
  return asks;
}

bool calls_extern_fn(const Program& program, const Pattern& pattern) {
  const auto asks = [&](const Expr& expr) { return calls_extern_fn(program, expr); };
  const auto in_term = [&](const Term& term) { return term.kind == Term::Kind::computed && asks(*term.expr); };
  const auto in_frame = [&](const PatternFrame& frame) {
    return frame.spelling != nullptr && frame.spelling->guard && asks(*frame.spelling->guard);
  };
  return std::ranges::any_of(pattern.rule->guards, asks) || std::ranges::any_of(pattern.terms, in_term) ||
         std::ranges::any_of(pattern.frames, in_frame);
}

/// Collects the conjuncts of a guard that read no matched name, such as `target.vendor == "amd"`, also inside patterns
/// that it calls.
void find_preconditions(const Program& program, const Expr& condition, std::vector<const Expr*>& found) {
  for (const Expr* term : conjuncts(condition)) {
    bool has_names = false;
    for_each_part(*term, [&](const Expr& part) { has_names = has_names || variable_of(part); });
    if (!has_names) {
      found.push_back(term);
    } else if (const DefinitionId id = called_definition(*term); id && !std::get<Expr::Call>(term->form).optional) {
      const std::vector<Spelling>& spellings = program[id].spellings;
      if (spellings.size() == 1 && spellings[0].results.size() == 1)
        find_preconditions(program, spellings[0].results[0], found);
    }
  }
}

}  // namespace

void derive_needs(const Program& program, Pattern& pattern) {
  Deriver deriver(program, pattern);
  for (std::uint32_t i = 0; i < pattern.terms.size(); ++i) deriver.derive({i});
  pattern.calls_extern_fn = calls_extern_fn(program, pattern);
  for (const Expr& guard : pattern.rule->guards) {
    if (!pattern.calls_extern_fn) find_preconditions(program, guard, pattern.preconditions);
  }
  if (pattern.top().roots.empty()) return;
  const TermId root = pattern.top().roots.front();
  pattern.needs = deriver.as_node(root);
  pattern.root_primitives = pattern[root].root_primitives;
}

}  // namespace fusible
