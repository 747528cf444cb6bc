#include "verify/inventor.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "lang/arithmetic.h"
#include "lang/builtins.h"
#include "lang/expr.h"
#include "lang/host_ops.h"
#include "lang/operands.h"
#include "lang/type_binder.h"

namespace fusible::verify {
namespace {

constexpr std::string_view any_size = "size";

bool holds_tensor(const Datum& datum) { return datum.get_if<ValueId>() != nullptr; }

bool is_read(const Rule& rule, VariableId id) {
  bool found = false;
  for (const Line& line : rule.match)
    for_each_part(line.value, [&](const Expr& part) { found |= variable_of(part) == id; });
  return found;
}

bool is_replaced(const Rule& rule, VariableId id) {
  return std::ranges::any_of(rule.rewrite, [&](const auto& statement) {
    const auto* replacement = std::get_if<Replacement>(&statement);
    return replacement != nullptr && std::ranges::count(replacement->targets, id) > 0;
  });
}

/// Whether a pointwise primitive's result tells the type of this operand.
bool passes_type(Primitive primitive, std::size_t operand) {
  return !is_comparison(primitive) && primitive != Primitive::isnan && primitive != Primitive::cast &&
         primitive != Primitive::bitcast && (primitive != Primitive::select || operand > 0);
}

}  // namespace

void Inventor::Scope::enter(std::span<const VariableInfo> variables, std::span<const Line> lines) {
  names = variables;
  values.resize(variables.size());
  slots.resize(variables.size());
  for (const Line& line : lines) {
    for (const Expr& target : line.targets) {
      if (const VariableId id = variable_of(target)) slots[id.index].line = &line;
    }
  }
}

bool Inventor::Scope::has_all(const Expr& expr) const {
  bool all = true;
  for_each_part(expr, [&](const Expr& part) { all = all && (!variable_of(part) || has(variable_of(part))); });
  return all;
}

void Inventor::Scope::settle(VariableId id, Datum value) {
  Slot& slot = slots[id.index];
  slot.is_settled = true;
  const VariableId outer = slot.argument != nullptr ? variable_of(*slot.argument) : VariableId();
  if (outer && !caller->has(outer)) caller->settle(outer, value);
  values[id.index] = std::move(value);
}

Inventor::Inventor(const Program& program, const Attributes& options, Palette& palette)
    : program_(program), options_(options), palette_(palette) {
  builder_.keep_identities();
}

Graph Inventor::instance(const Rule& rule) && {
  Scope scope;
  scope.enter(rule.variables, rule.match);
  for (const Expr& guard : rule.guards) scope.guards.push_back(&guard);
  // Roots first: how a root reads a value tells what that must be.
  for (const Line& line : rule.match) {
    if (std::ranges::any_of(line.targets,
                            [&](auto& name) { return variable_of(name) && is_read(rule, variable_of(name)); }))
      continue;
    run(line, scope, {.shape = palette_.typical_shape()});
  }
  for (const Line& line : rule.match) {
    for (const Expr& target : line.targets) {
      const VariableId id = variable_of(target);
      if (!id || (is_read(rule, id) && !is_replaced(rule, id))) continue;
      add_output(rule.variables[id.index].name, variable(id, scope, {.shape = palette_.typical_shape()}));
    }
  }
  // The results of a line with no names.
  for (const NodeId id : graph_.nodes()) {
    const std::vector<ValueId>& made = graph_[id].outputs;
    if (!graph_[id].inputs.empty() && graph_.outputs().empty() && graph_[made[0]].use_count() == 0)
      add_output("y", made[0]);
  }
  graph_.remove_unused();
  return std::move(graph_);
}

std::pair<Graph, Graph> Inventor::spellings(const Definition& op, const Spelling& other) && {
  varies_spellings_ = false;
  Scope scope = scope_of(op, {}, nullptr);
  const Wish wish{.shape = palette_.typical_shape()};
  // The other spelling comes first, since its guard is the one to satisfy.
  const std::vector<Datum> got = spell(op, other, scope, wish);
  scope.values.resize(op.variables.size());
  scope.slots.resize(op.variables.size());
  const std::vector<Datum> meant = spell(op, op.spellings.front(), scope, wish);
  const auto with_outputs = [&](const std::vector<Datum>& outputs) {
    const Graph shared = graph_;
    for (std::size_t i = 0; i < outputs.size(); ++i)
      add_output(outputs.size() > 1 ? fmt::format("y{}", i) : "y", outputs[i]);
    graph_.remove_unused();
    return std::exchange(graph_, shared);
  };
  Graph first = with_outputs(meant);
  return {std::move(first), with_outputs(got)};
}

void Inventor::add_output(const std::string& name, const Datum& result) {
  if (result.is_none()) return;
  if (!holds_tensor(result) || is_constant(graph_, result.value())) throw Error("a result is a constant");
  if (graph_[result.value()].name.empty()) graph_.set_name(result.value(), name);
  graph_.add_output(name, result.value());
}

Extents Inventor::extents(const Datum& datum) const {
  return holds_tensor(datum) ? extents_of(graph_.type(datum.value()).dims(), {}) : Extents();
}

void Inventor::check_type(const TypePattern* type, const Datum& datum, Scope& scope) {
  if (type == nullptr || !holds_tensor(datum)) return;
  const Environment within = environment();
  if (!TypeBinder(within, scope.values).bind(*type, graph_.type(datum.value()))) {
    throw Error(fmt::format("a value is not {}", type->span.text()));
  }
}

std::vector<Datum> Inventor::results(const Expr& expr, Scope& scope, Wish wish) {
  wish.is_const |= expr.is_const;
  if (expr.type) wish.types.emplace_back(expr.type.get(), &scope);
  std::vector<Datum> made(1);
  const auto* call = std::get_if<Expr::Call>(&expr.form);
  if (const VariableId id = variable_of(expr)) {
    made[0] = variable(id, scope, std::move(wish));
  } else if (is_omitted(expr) || std::holds_alternative<Expr::Wildcard>(expr.form)) {
    made[0] = invent(wish);
  } else if (const auto* list = std::get_if<Expr::List>(&expr.form)) {
    Datum::List items;
    for (const Expr& item : list->items) {
      items.push_back(value(item, scope,
                            {.attribute = wish.attribute.empty()     ? ""
                                          : wish.attribute == "axis" ? "axis"
                                                                     : any_size,
                             .shape = wish.shape,
                             .is_exact = wish.attribute.empty()}));
    }
    made[0] = items;
  } else if (call == nullptr) {
    made[0] = Interpreter(environment(), scope.values).value(expr);
  } else if (call->optional && is_left_out(*call, scope)) {
    made[0] = value(*std::ranges::find_if_not(call->arguments, is_omitted), scope, std::move(wish));
  } else {
    wish.aliases.clear();
    wish.name.clear();
    if (const DefinitionId callee = called_definition(expr); !callee) {
      made[0] = called_primitive(expr) ? call_primitive(expr, scope, wish) : call_builtin(expr, scope, wish);
    } else if (const Definition& definition = program_[callee]; definition.kind == Definition::Kind::extern_op) {
      made = call_extern(expr, scope, wish);
    } else if (definition.kind == Definition::Kind::extern_fn) {
      settle_all(expr, scope);
      made[0] = Interpreter(environment(), scope.values).value(expr);
    } else {
      Scope inner = scope_of(definition, call->arguments, &scope);
      const bool is_free =
          varies_spellings_ && (definition.kind == Definition::Kind::pattern || palette_.random().chance(0.3));
      const std::int64_t choice = is_free ? palette_.random().between(0, std::ssize(definition.spellings) - 1) : 0;
      made = spell(definition, definition.spellings[choice], inner, wish);
    }
  }
  check_type(expr.type.get(), made.at(0), scope);
  return made;
}

Datum Inventor::variable(VariableId id, Scope& scope, Wish wish) {
  if (scope.has(id)) return scope.values[id.index];
  const Scope::Slot slot = scope.slots[id.index];
  if (slot.parameter != nullptr) {
    wish.is_const |= slot.parameter->is_const;
    if (slot.parameter->type) wish.types.emplace_back(slot.parameter->type.get(), &scope);
  }
  if (wish.name.empty() || slot.parameter == nullptr) wish.name = scope.names[id.index].name;
  wish.aliases.emplace_back(id, &scope);

  const bool is_given = slot.argument != nullptr && !is_omitted(*slot.argument);
  if (slot.line != nullptr) {
    run(*slot.line, scope, wish);
  } else if (is_given) {
    scope.settle(id, value(*slot.argument, *scope.caller, std::move(wish)));
  } else if (slot.argument != nullptr && slot.parameter->fallback) {
    scope.settle(id, value(*slot.parameter->fallback, scope, std::move(wish)));
  } else {
    scope.settle(id, invent(wish));
  }
  if (slot.parameter != nullptr) check_type(slot.parameter->type.get(), scope.values[id.index], scope);
  return scope.values[id.index];
}

void Inventor::run(const Line& line, Scope& scope, const Wish& wish) {
  Wish of_first = variable_of(line.targets[0]) && line.targets.size() == 1 ? wish : Wish{.shape = wish.shape};
  if (line.targets[0].type) of_first.types.emplace_back(line.targets[0].type.get(), &scope);
  // A line that reads its own result then invents it, where it would go round for ever.
  for (Scope::Slot& slot : scope.slots) {
    if (slot.line == &line) slot.line = nullptr;
  }
  const std::vector<Datum> made = results(line.value, scope, std::move(of_first));
  for (std::size_t i = 0; i < std::min(made.size(), line.targets.size()); ++i) {
    check_type(line.targets[i].type.get(), made[i], scope);
    if (const VariableId id = variable_of(line.targets[i])) scope.settle(id, made[i]);
  }
}

/// An optional step is taken if its further names have values, and left out if one is `none`. Else a coin decides.
bool Inventor::is_left_out(const Expr::Call& call, Scope& scope) {
  std::vector<VariableId> open;
  bool has_names = false;
  const auto first = std::ranges::find_if_not(call.arguments, is_omitted);
  for (const Expr& argument : std::span(first + 1, call.arguments.end())) {
    const VariableId id = variable_of(argument);
    if (!id) continue;
    has_names = true;
    const Expr* given = scope.slots[id.index].argument;
    const bool is_free =
        !scope.has(id) && scope.slots[id.index].line == nullptr &&
        (given == nullptr || is_omitted(*given) || (variable_of(*given) && !scope.caller->has(variable_of(*given))));
    if (is_free) open.push_back(id);
    const bool is_known = scope.has(id) || (given != nullptr && std::holds_alternative<Expr::Literal>(given->form));
    if (is_known && variable(id, scope, {}).is_none()) return true;
  }
  if (has_names && open.empty()) return false;
  if ((has_names || varies_spellings_) && palette_.random().chance(0.5)) return false;
  for (const VariableId id : open) scope.settle(id, {});
  return true;
}

void Inventor::settle_all(const Expr& expr, Scope& scope) {
  for_each_part(expr, [&](const Expr& part) {
    const Builtin* builtin = called_builtin(part);
    const bool asks_tensor = builtin != nullptr && builtin->parameters.front() == "x";
    const VariableId id = variable_of(asks_tensor ? children(part).front() : part);
    if (id) variable(id, scope, {.attribute = asks_tensor ? "" : any_size, .shape = palette_.typical_shape()});
  });
}

Datum Inventor::call_builtin(const Expr& expr, Scope& scope, const Wish& wish) {
  const Builtin& builtin = *called_builtin(expr);
  const std::span<const Expr> arguments = children(expr);
  if (builtin.name == "if") {
    settle_all(arguments[0], scope);
    const bool holds = Interpreter(environment(), scope.values).decide(arguments[0]).truth == Truth::yes;
    return value(arguments[holds ? 1 : 2], scope, wish);
  }
  if (builtin.parameters.back() == "axis" && !is_omitted(arguments.back())) {
    const Datum x = value(arguments.front(), scope, {.shape = palette_.typical_shape()});
    value(arguments.back(), scope, {.attribute = "axis", .shape = extents(x)});
  }
  settle_all(expr, scope);
  return Interpreter(environment(), scope.values).value(expr);
}

std::vector<Datum> Inventor::operands_of(const Expr& expr, Scope& scope, const Wish& wish) {
  using enum Primitive;
  const Primitive primitive = *called_primitive(expr);
  const PrimitiveInfo& row = info(primitive);
  const std::span<const Expr> arguments = children(expr);
  std::vector<Datum> operands(row.operands.size());
  // A name that is new can be made to fit the other operands, so it comes after them.
  std::vector<std::size_t> order(operands.size());
  std::iota(order.begin(), order.end(), 0);
  if (row.family == Family::pointwise) {
    std::ranges::stable_partition(order, [&](std::size_t i) {
      return !children(arguments[i]).empty() || (variable_of(arguments[i]) && scope.has(variable_of(arguments[i])));
    });
  }
  Wish next{.attribute = wish.attribute, .is_const = wish.is_const, .shape = wish.shape};
  if (row.family == Family::pointwise && passes_type(primitive, 1)) next = wish;
  if (row.family != Family::pointwise && next.shape.size() < 2) next.shape = palette_.typical_shape();
  for (const std::size_t i : order) {
    if ((i >= row.required_operands && is_omitted(arguments[i])) || row.operands[i] == "updates") continue;
    Wish own = next;
    const std::string_view name = row.operands[i];
    const bool is_logic = primitive >= logical_and && primitive <= logical_not;
    if (name == "condition" || (is_logic && own.dtype == DType::unknown))
      own = {.dtype = DType::boolean, .shape = next.shape, .is_exact = true};
    if (name == "indices")
      own = {.dtype = DType::i64,
             .shape = primitive == take_along ? next.shape : Extents{palette_.size()},
             .is_exact = true};
    if (name == "offsets") own = {.dtype = DType::i32, .shape = {extents(operands[1]).at(0)}, .is_exact = true};
    if (primitive == matmul && i == 1) {
      const std::int64_t inner = extents(operands[0]).empty() ? 1 : extents(operands[0]).back();
      own.shape = {inner, palette_.size_at(-1, wish.shape)};
      if (palette_.random().chance(0.2)) own.shape.insert(own.shape.begin(), palette_.size_at(-3, next.shape));
    }
    own.is_exact |= row.family != Family::pointwise;
    operands[i] = value(arguments[i], scope, own);
    if (primitive == concat && holds_tensor(operands[i]))
      operands[i] = Datum::List{operands[i], invent({.shape = extents(operands[i]), .is_exact = true})};
    if (holds_tensor(operands[i]) && name != "condition" && name != "indices") {
      next = {
          .is_const = wish.is_const, .dtype = graph_.type(operands[i].value()).dtype, .shape = extents(operands[i])};
    }
  }
  return operands;
}

Datum Inventor::call_primitive(const Expr& expr, Scope& scope, const Wish& wish) {
  const Primitive primitive = *called_primitive(expr);
  const PrimitiveInfo& row = info(primitive);
  std::vector<Datum> given = operands_of(expr, scope, wish);
  if (row.family == Family::pointwise && row.attributes.empty() && std::ranges::none_of(given, holds_tensor)) {
    if (is_comparison(primitive)) return compare(graph_, primitive, given[0], given[1]) == Truth::yes;
    if (std::optional<Datum> number = fold(graph_.facts, primitive, given)) return std::move(*number);
  }
  const Datum* x = given.empty() ? nullptr : primitive == Primitive::concat ? &given[0].list().at(0) : given.data();
  const Extents shape = x != nullptr ? extents(*x) : wish.shape;
  for (const AttributeInfo& attribute : row.attributes) {
    const Expr& argument = children(expr)[given.size()];
    if (attribute.name == "world_size" && is_omitted(argument)) {
      given.push_back(options_["world_size"]);
    } else if (is_omitted(argument) && (attribute.fallback || attribute.name == "narrowest")) {
      given.emplace_back();
    } else {
      Wish own{.attribute = attribute.name, .shape = shape, .types = wish.types};
      if (primitive == Primitive::broadcast || primitive == Primitive::full) own.shape = palette_.typical_shape();
      own.is_exact = primitive != Primitive::reshape;
      given.push_back(value(argument, scope, std::move(own)));
    }
  }
  if (!row.operands.empty() && row.operands.back() == "updates") {
    // They have the type of what they replace.
    const std::size_t updates = row.operands.size() - 1;
    std::vector<Datum> reading = given;
    reading.erase(reading.begin() + static_cast<std::ptrdiff_t>(updates));
    const ValueId part =
        add_primitive(builder_, primitive == Primitive::scatter ? Primitive::gather : Primitive::slice, reading);
    given[updates] = value(children(expr)[updates], scope,
                           {.dtype = graph_.type(part).dtype, .shape = extents(part), .is_exact = true});
  }
  return add_primitive(builder_, primitive, given);
}

/// As a host would add it: the matcher knows an opened operator by its source.
std::vector<Datum> Inventor::call_extern(const Expr& expr, Scope& scope, const Wish& wish) {
  const Definition& definition = program_[called_definition(expr)];
  Scope inner = scope_of(definition, children(expr), &scope);
  HostOp op{.name = definition.name};
  for (std::uint32_t i = 0; i < definition.parameters.size(); ++i) {
    const Parameter& parameter = definition.parameters[i];
    if (parameter.mode == Parameter::Mode::out) continue;
    const Datum argument = variable({i}, inner, {.attribute = parameter.attribute_type, .shape = wish.shape});
    if (parameter.attribute_type.empty()) {
      op.inputs.push_back(argument.is_none() ? ValueId() : to_tensor(builder_, argument));
    } else if (!argument.is_none()) {
      op.attributes.set(parameter.name, as_number(graph_, argument));
    }
  }
  builder_.begin_source({.op = definition.name, .inputs = op.inputs, .attributes = op.attributes});
  const std::vector<ValueId> values = add_operator(program_, builder_, op);
  builder_.end_source(values);
  std::vector<Datum> made;
  for (const ValueId result : values) made.push_back(result ? Datum(result) : Datum());
  return made;
}

Inventor::Scope Inventor::scope_of(const Definition& definition, std::span<const Expr> arguments, Scope* caller) {
  Scope scope{.caller = caller};
  scope.enter(definition.variables, {});
  for (std::size_t i = 0; i < definition.parameters.size(); ++i) {
    scope.slots[i] = {.parameter = &definition.parameters[i], .argument = arguments.empty() ? nullptr : &arguments[i]};
  }
  return scope;
}

std::vector<Datum> Inventor::spell(const Definition& definition, const Spelling& spelling, Scope& scope,
                                   const Wish& wish) {
  scope.enter(spelling.variables, spelling.lines);
  scope.guards = spelling.guard ? conjuncts(*spelling.guard) : std::vector<const Expr*>();
  std::vector<Datum> made;
  for (const Expr& result : spelling.results) {
    const std::vector<Datum> some = results(result, scope, made.empty() ? wish : Wish{.shape = wish.shape});
    made.insert(made.end(), some.begin(), spelling.results.size() == 1 ? some.end() : some.begin() + 1);
  }
  for (const Expr* guard : scope.guards) {
    settle_all(*guard, scope);
    if (Interpreter(environment(), scope.values).decide_safely(*guard).truth != Truth::yes) {
      throw Error(fmt::format("'{}' of {} is false", guard->span.text(), definition.name));
    }
  }
  return made;
}

}  // namespace fusible::verify
