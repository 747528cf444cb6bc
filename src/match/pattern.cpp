#include "match/pattern.h"

#include <algorithm>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "lang/builtins.h"
#include "lang/expr.h"

namespace fusible {
namespace {

constexpr std::size_t max_terms = 100'000;

template <class Form>
const Form* as(const Expr& expr) {
  return std::get_if<Form>(&expr.form);
}

void mark_read(const Expr& expr, std::vector<bool>& read) {
  if (const auto* variable = as<Expr::Variable>(expr)) read[variable->id.index] = true;
  // What a function or a filter reads is not thereby matched.
  if (const Builtin* builtin = called_builtin(expr); builtin != nullptr && !builtin->is_operator()) return;
  const auto* each = as<Expr::Each>(expr);
  for (const Expr& child : children(expr)) {
    if (each == nullptr || &child != &each->filter()) mark_read(child, read);
  }
}

class PatternCompiler {
 public:
  PatternCompiler(const Program& program, RuleId rule) : program_(program) {
    pattern_.id = rule;
    pattern_.rule = &program[rule];
  }

  Pattern compile() && {
    const FrameId top = add_frame({});
    declare(top, pattern_.rule->variables);
    add_lines(top, pattern_.rule->match, {});
    for (const Expr& guard : pattern_.rule->guards) pattern_.guard_names.push_back(pattern_.names_in(guard, top));
    derive_needs(program_, pattern_);
    return std::move(pattern_);
  }

 private:
  Term& term(TermId id) { return pattern_.terms[id.index]; }
  PatternFrame& frame(FrameId id) { return pattern_.frames[id.index]; }

  TermId add(Term term) {
    if (pattern_.terms.size() == max_terms) {
      throw Error({{.message = fmt::format("rule '{}' has more than {} terms once its ops are written out",
                                           pattern_.rule->name, max_terms),
                    .span = pattern_.rule->span}});
    }
    pattern_.terms.push_back(std::move(term));
    return {static_cast<std::uint32_t>(pattern_.terms.size() - 1)};
  }

  FrameId add_frame(PatternFrame frame) {
    pattern_.frames.push_back(std::move(frame));
    return {static_cast<std::uint32_t>(pattern_.frames.size() - 1)};
  }

  CallId add_call(CallSite call) {
    pattern_.calls.push_back(std::move(call));
    return {static_cast<std::uint32_t>(pattern_.calls.size() - 1)};
  }

  /// Gives the frame a name for each variable that it does not have yet.
  void declare(FrameId id, const std::vector<VariableInfo>& variables) {
    for (std::size_t i = frame(id).variables.size(); i < variables.size(); ++i) {
      frame(id).variables.push_back(add({.frame = id, .span = &variables[i].span, .name = variables[i].name}));
    }
  }

  void add_lines(FrameId id, const std::vector<Line>& lines, std::span<const Expr> results) {
    std::vector<bool> read(frame(id).variables.size());
    for (const Line& line : lines) mark_read(line.value, read);
    for (const Expr& result : results) mark_read(result, read);

    for (const Line& line : lines) {
      const std::vector<TermId> values = compile_results(line.value, id, line.targets.size());
      bool named = false;
      for (std::size_t i = 0; i < line.targets.size(); ++i) {
        const auto* variable = as<Expr::Variable>(line.targets[i]);
        if (variable == nullptr) continue;
        named = true;
        const TermId name = frame(id).variables[variable->id.index];
        term(name).inner = values[i];
        constrain(name, line.targets[i].is_const, line.targets[i].type.get(), id);
        if (!read[variable->id.index]) frame(id).roots.push_back(name);
      }
      if (!named) frame(id).roots.push_back(annotated(values[0], line.targets[0], id));
    }
  }

  void constrain(TermId name, bool is_const, const TypePattern* type, FrameId id) {
    term(name).is_const = is_const;
    if (type == nullptr) return;
    TypeTerms terms{.pattern = type, .dims = compile_each(type->dims, id), .strides = compile_each(type->strides, id)};
    if (type->dtype) terms.dtype = compile(*type->dtype, id);
    term(name).type = std::move(terms);
  }

  TermId annotated(TermId inner, const Expr& expr, FrameId id) {
    if (!expr.is_const && !expr.type) return inner;
    const TermId name = add({.frame = id, .span = &expr.span, .name = term(inner).name, .inner = inner});
    constrain(name, expr.is_const, expr.type.get(), id);
    return name;
  }

  TermId compile(const Expr& expr, FrameId id) { return annotated(compile_results(expr, id, 1)[0], expr, id); }

  std::vector<TermId> compile_each(const std::vector<Expr>& exprs, FrameId id) {
    std::vector<TermId> terms;
    terms.reserve(exprs.size());
    for (const Expr& expr : exprs) terms.push_back(compile(expr, id));
    return terms;
  }

  std::vector<TermId> compile_results(const Expr& expr, FrameId id, std::size_t count) {
    Term made{.frame = id, .span = &expr.span, .expr = &expr};
    if (const auto* variable = as<Expr::Variable>(expr)) return {frame(id).variables[variable->id.index]};
    if (const auto* call = as<Expr::Call>(expr)) {
      return call->optional ? compile_optional(expr, *call, id, count) : compile_call(expr, *call, id, count);
    }
    if (const auto* each = as<Expr::Each>(expr)) {
      compile_loop(*each, made);
    } else if (const auto* literal = as<Expr::Literal>(expr)) {
      made.kind = Term::Kind::literal;
      made.literal = &literal->value;
    } else if (const auto* list = as<Expr::List>(expr)) {
      made.kind = Term::Kind::list;
      made.operands = compile_each(list->items, id);
    } else if (as<Expr::Option>(expr) != nullptr) {
      made.kind = Term::Kind::computed;
    }
    return std::vector(count, add(std::move(made)));
  }

  /// The names of the items get terms of their own, within the loop's range.
  void compile_loop(const Expr::Each& each, Term& made) {
    const FrameId id = made.frame;
    Loop loop{.filter = is_omitted(each.filter()) ? nullptr : &each.filter()};
    for (std::size_t i = 0; i < each.size(); ++i) loop.lists.push_back(compile(each.list(i), id));
    if (each.is_chain()) loop.start = compile(each.start(), id);

    loop.first_term = pattern_.terms.size();
    loop.first_call = pattern_.calls.size();
    const auto item_name = [&](const Expr& name) {
      const VariableId variable = variable_of(name);
      if (!variable) return TermId{};
      const TermId own = add(term(frame(id).variables[variable.index]));
      return frame(id).variables[variable.index] = own;
    };
    for (std::size_t i = 0; i < each.size(); ++i) loop.names.push_back(item_name(each.name(i)));
    loop.carried = item_name(each.carried());
    loop.body = compile(each.body(), id);
    loop.end_term = pattern_.terms.size();
    loop.end_call = pattern_.calls.size();
    loop.shared = pattern_.names_in(each.body(), id);
    std::erase_if(loop.shared, [&](TermId name) { return name.index >= loop.first_term; });

    made.kind = each.is_chain() ? Term::Kind::steps : Term::Kind::each;
    made.index = pattern_.loops.size();
    made.operands = {loop.body};
    if (loop.start) made.operands.push_back(loop.start);
    pattern_.loops.push_back(std::move(loop));
  }

  std::vector<TermId> compile_call(const Expr& expr, const Expr::Call& call, FrameId id, std::size_t count) {
    if (const auto* primitive = std::get_if<Primitive>(&call.callee))
      return {compile_primitive(expr, call, *primitive, id)};
    if (const Builtin* builtin = called_builtin(expr); builtin != nullptr && builtin->is_operator())
      return std::vector(count, compile_operation(expr, call, *builtin, id));
    const auto* definition = std::get_if<DefinitionId>(&call.callee);
    if (definition == nullptr || program_[*definition].kind == Definition::Kind::extern_fn) {
      return std::vector(count, add({.kind = Term::Kind::computed, .frame = id, .span = &expr.span, .expr = &expr}));
    }
    return results_of(compile_definition(expr, call, *definition, id), count);
  }

  std::vector<TermId> results_of(CallId call, std::size_t count) {
    const CallSite& site = pattern_[call];
    std::vector<TermId> results;
    results.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      results.push_back(
          add({.kind = Term::Kind::result, .frame = site.frame, .span = &site.expr->span, .call = call, .index = i}));
    }
    return results;
  }

  TermId compile_primitive(const Expr& expr, const Expr::Call& call, Primitive primitive, FrameId id) {
    const PrimitiveInfo& row = info(primitive);
    Term made{.kind = Term::Kind::primitive, .frame = id, .span = &expr.span, .expr = &expr, .primitive = primitive};
    for (std::size_t i = 0; i < row.operands.size(); ++i) {
      const Expr& operand = call.arguments[i];
      const Expr& parts = call.optional ? operand : concat_parts(operand);
      if (primitive == Primitive::concat && as<Expr::List>(parts) != nullptr) {
        made.operands = compile_each(as<Expr::List>(parts)->items, id);
      } else if (primitive == Primitive::concat && !call.optional) {
        made.kind = Term::Kind::operation;
        made.root_primitives = bit(primitive);
        made.operands = {compile(parts, id)};
      } else if (i < row.required_operands || as<Expr::Omitted>(operand) == nullptr) {
        made.operands.push_back(compile(operand, id));
      }
    }
    compile_attributes(call, made);
    return add(std::move(made));
  }

  TermId compile_operation(const Expr& expr, const Expr::Call& call, const Builtin& builtin, FrameId id) {
    Term made{.kind = Term::Kind::operation,
              .frame = id,
              .span = &expr.span,
              .expr = &expr,
              .folds = builtin.folds.has_value()};
    for (const PrimitiveInfo& row : all_primitives()) {
      if (!builtin.stands_for(row.primitive)) continue;
      made.root_primitives |= bit(row.primitive);
      made.primitive = row.primitive;  // they all have the same attributes
    }
    made.operands = {compile(call.arguments.front(), id)};
    if (builtin.family == Family::reduction) {
      made.operands = {add({.kind = Term::Kind::list, .frame = id, .span = &expr.span, .operands = made.operands})};
    }
    compile_attributes(call, made);
    if (builtin.family && !is_omitted(call.arguments.back())) made.op = compile(call.arguments.back(), id);
    return add(std::move(made));
  }

  void compile_attributes(const Expr::Call& call, Term& made) {
    const PrimitiveInfo& row = info(made.primitive);
    const FrameId id = made.frame;
    for (std::size_t i = 0; i < row.attributes.size(); ++i) {
      const Expr& given = call.arguments[row.operands.size() + i];
      const std::optional<Datum>& fallback = row.attributes[i].fallback;
      if (as<Expr::Omitted>(given) == nullptr) {
        made.attributes.push_back(compile(given, id));
      } else if (fallback) {
        made.attributes.push_back(
            add({.kind = Term::Kind::literal, .frame = id, .span = made.span, .literal = &*fallback}));
      } else {
        made.attributes.emplace_back();
      }
    }
  }

  CallId compile_definition(const Expr& expr, const Expr::Call& call, DefinitionId callee, FrameId id) {
    const Definition& definition = program_[callee];
    const bool foreign = definition.kind == Definition::Kind::extern_op;
    const CallId site = add_call({.kind = foreign ? CallSite::Kind::foreign : CallSite::Kind::definition,
                                  .frame = id,
                                  .expr = &expr,
                                  .definition = callee});
    // The signature has a frame of its own, whose names every spelling shares.
    const FrameId signature = add_frame({.call = site});
    declare(signature, definition.variables);
    for (std::size_t i = 0; i < definition.parameters.size(); ++i) {
      const Parameter& parameter = definition.parameters[i];
      const TermId name = frame(signature).variables[i];
      TermId argument;
      if (as<Expr::Omitted>(call.arguments[i]) == nullptr) {
        argument = compile(call.arguments[i], id);
      } else if (parameter.fallback) {
        argument = compile(*parameter.fallback, signature);
      }
      term(name).inner = argument;
      term(name).is_parameter = true;
      // The graph's foreign operator is what it is: its signature only says how to build one.
      if (!foreign) constrain(name, parameter.is_const, parameter.type.get(), signature);
      pattern_.calls[site.index].arguments.push_back(name);
    }
    if (foreign) return site;
    for (const Spelling& spelling : definition.spellings) {
      const FrameId body = add_frame({.call = site, .spelling = &spelling, .variables = frame(signature).variables});
      compile_spelling(spelling, body, definition.result_count);
      pattern_.calls[site.index].frames.push_back(body);
    }
    return site;
  }

  void compile_spelling(const Spelling& spelling, FrameId id, std::size_t count) {
    declare(id, spelling.variables);
    add_lines(id, spelling.lines, spelling.results);
    std::vector<TermId> results = spelling.results.size() == count ? compile_each(spelling.results, id)
                                                                   : compile_results(spelling.results[0], id, count);
    frame(id).results = std::move(results);
  }

  std::vector<TermId> compile_optional(const Expr& expr, const Expr::Call& call, FrameId id, std::size_t count) {
    const std::vector<TermId> present = compile_call(expr, call, id, count);
    const Term& step = term(present[0]);
    std::vector<TermId> arguments = step.operands;
    if (step.kind == Term::Kind::result) {
      for (const TermId parameter : pattern_[step.call].arguments) arguments.push_back(term(parameter).inner);
    }
    if (arguments.empty() || !arguments[0]) {
      throw Error({{.message = "an optional step needs a first operand to stand for", .span = expr.span}});
    }
    const std::vector<TermId> absent(count, arguments[0]);
    arguments.erase(arguments.begin());
    std::erase(arguments, TermId{});
    const CallId site =
        add_call({.kind = CallSite::Kind::optional, .frame = id, .expr = &expr, .arguments = arguments});
    pattern_.calls[site.index].frames = {add_frame({.call = site, .results = present}),
                                         add_frame({.call = site, .results = absent})};
    return results_of(site, count);
  }

  const Program& program_;
  Pattern pattern_;
};

}  // namespace

TermId Pattern::innermost(TermId id) const {
  while ((*this)[id].inner) id = (*this)[id].inner;
  return id;
}

std::vector<TermId> Pattern::names_in(const Expr& expr, FrameId frame) const {
  std::vector<TermId> names;
  for_each_part(expr, [&](const Expr& part) {
    if (const VariableId id = variable_of(part)) names.push_back((*this)[frame].variables[id.index]);
  });
  return names;
}

Pattern compile_pattern(const Program& program, RuleId rule, double most_orders) {
  Pattern pattern = PatternCompiler(program, rule).compile();
  choose_postponed(pattern, most_orders);
  return pattern;
}

}  // namespace fusible
