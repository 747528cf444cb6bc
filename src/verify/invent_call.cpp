// The inventor's calls: each asks of its arguments what it needs, and then adds its nodes.
#include <algorithm>
#include <numeric>

#include "graph/primitives.h"
#include "lang/arithmetic.h"
#include "lang/builtins.h"
#include "lang/expr.h"
#include "lang/host_ops.h"
#include "lang/operands.h"
#include "verify/inventor.h"

namespace fusible::verify {
namespace {

/// Whether what is known of the result's type holds for the operands too.
bool keeps_type(const PrimitiveInfo& row) {
  return row.family == Family::pointwise && row.attributes.empty() && !is_comparison(row.primitive) &&
         row.primitive != Primitive::isnan;
}

bool is_logic(Primitive primitive) {
  return primitive >= Primitive::logical_and && primitive <= Primitive::shift_right;
}

}  // namespace

std::vector<Datum> Inventor::call(const Expr& expr, Scope& scope, const Wish& wish) {
  if (called_primitive(expr)) return {call_primitive(expr, scope, wish)};
  if (called_builtin(expr) != nullptr) return {call_builtin(expr, scope, wish)};
  const Definition& definition = program_[called_definition(expr)];
  if (definition.kind == Definition::Kind::extern_op) return call_extern(expr, scope, wish);
  if (definition.kind == Definition::Kind::extern_fn) return {computed(expr, scope)};

  Random& random = palette_.random();
  const bool varies =
      definition.kind == Definition::Kind::pattern ? varies_choices_ : varies_spellings_ && random.chance(0.3);
  Scope inner = scope_of(definition, children(expr), &scope);
  return spell(definition.spellings[varies ? random.between(0, std::ssize(definition.spellings) - 1) : 0], inner, wish);
}

Datum Inventor::call_builtin(const Expr& expr, Scope& scope, const Wish& wish) {
  const Builtin& builtin = *called_builtin(expr);
  const std::span<const Expr> arguments = children(expr);
  if (builtin.folds && wish.attribute.empty()) return call_fold(expr, scope, wish);
  if (builtin.family) return call_any_of_class(expr, scope, wish);
  if (builtin.name == "if") return value(arguments[holds(arguments[0], scope) ? 1 : 2], scope, wish);
  if (builtin.parameters.back() == "axis" && !is_omitted(arguments.back())) {
    const Datum x = value(arguments.front(), scope, {.shape = palette_.typical_shape()});
    value(arguments.back(), scope, {.attribute = "axis", .shape = extents(x)});
  }
  return computed(expr, scope);
}

Datum Inventor::call_primitive(const Expr& expr, Scope& scope, const Wish& wish) {
  const Primitive primitive = *called_primitive(expr);
  const PrimitiveInfo& row = info(primitive);
  std::vector<Datum> given = operands_of(expr, scope, wish);
  if (row.family == Family::pointwise && row.attributes.empty() && std::ranges::none_of(given, holds_tensor)) {
    if (is_comparison(primitive)) return compare(graph_, primitive, given[0], given[1]) == Truth::yes;
    if (std::optional<Datum> number = fold(graph_.facts, primitive, given)) return std::move(*number);
  }

  Wish of_attribute{
      .shape = palette_.typical_shape(), .is_exact = primitive != Primitive::reshape, .types = wish.types};
  if (!given.empty() && primitive != Primitive::broadcast) {
    of_attribute.shape = extents(primitive == Primitive::concat ? given[0].list().front() : given[0]);
  }
  for (const AttributeInfo& attribute : row.attributes) {
    const Expr& argument = children(expr)[given.size()];
    of_attribute.attribute = attribute.name;
    if (is_omitted(argument) && attribute.name == "world_size") {
      given.push_back(options_["world_size"]);
    } else if (is_omitted(argument) && (attribute.fallback || attribute.name == "narrowest")) {
      given.emplace_back();
    } else {
      given.push_back(value(argument, scope, of_attribute));
    }
  }

  if (primitive == Primitive::scatter || primitive == Primitive::slice_scatter) {
    // The updates have the type of the part that they replace.
    const std::size_t updates = row.operands.size() - 1;
    std::vector<Datum> reading = given;
    reading.erase(reading.begin() + static_cast<std::ptrdiff_t>(updates));
    if (primitive == Primitive::scatter) reading.pop_back();  // a gather has no `drop`
    const ValueId part =
        add_primitive(builder_, primitive == Primitive::scatter ? Primitive::gather : Primitive::slice, reading);
    given[updates] = value(children(expr)[updates], scope,
                           {.dtype = graph_.type(part).dtype, .shape = extents(part), .is_exact = true});
  }
  if (primitive == Primitive::put_along) {
    given[2] = value(children(expr)[2], scope,
                     {.dtype = graph_.type(given[0].value()).dtype, .shape = extents(given[1]), .is_exact = true});
  }
  return add_primitive(builder_, primitive, given);
}

/// All but a scatter's updates, which hang on its attributes.
std::vector<Datum> Inventor::operands_of(const Expr& expr, Scope& scope, const Wish& wish) {
  const PrimitiveInfo& row = info(*called_primitive(expr));
  const std::span<const Expr> arguments = children(expr);
  std::vector<std::size_t> order(row.operands.size());
  std::iota(order.begin(), order.end(), 0);
  // A new name can be made to fit the other operands, so it comes after them.
  std::ranges::stable_partition(order, [&](std::size_t i) {
    const VariableId id = variable_of(arguments[i]);
    return row.family != Family::pointwise || !children(arguments[i]).empty() || (id && scope.has(id));
  });

  Wish like =
      keeps_type(row) ? wish : Wish{.attribute = wish.attribute, .is_const = wish.is_const, .shape = wish.shape};
  if (row.family != Family::pointwise && like.shape.size() < 2) like.shape = palette_.typical_shape();
  std::vector<Datum> operands(order.size());
  for (const std::size_t i : order) {
    const std::string_view name = row.operands[i];
    if (name == "updates" || (i >= row.required_operands && is_omitted(arguments[i]))) continue;
    Datum& operand = operands[i] = name == "parts"
                                       ? list(concat_parts(arguments[i]), scope, operand_wish(row, name, like))
                                       : value(arguments[i], scope, operand_wish(row, name, like));
    if (!holds_tensor(operand) || name == "condition") continue;
    like = {.is_const = wish.is_const, .dtype = graph_.type(operand.value()).dtype, .shape = extents(operand)};
    if (name == "parts") operand = Datum::List{operand, invent(operand_wish(row, name, like))};
  }
  return operands;
}

/// `like` describes the operand before it, or else the result.
Inventor::Wish Inventor::operand_wish(const PrimitiveInfo& row, std::string_view name, Wish like) {
  const auto exactly = [](DType dtype, Extents shape) {
    return Wish{.dtype = dtype, .shape = std::move(shape), .is_exact = true};
  };
  if (name == "condition" || (is_logic(row.primitive) && like.dtype == DType::unknown))
    return exactly(DType::boolean, like.shape);
  if (name == "indices") {
    const bool is_by_element = row.primitive == Primitive::take_along || row.primitive == Primitive::put_along;
    return exactly(DType::i64, is_by_element ? like.shape : Extents{palette_.size()});
  }
  if (name == "offsets") return exactly(DType::i32, {like.shape.empty() ? 1 : like.shape.front()});
  if (row.primitive == Primitive::matmul && name == "b" && !like.shape.empty()) {
    const Extents a = std::exchange(like.shape, {like.shape.back(), palette_.size_at(-1, palette_.typical_shape())});
    if (palette_.random().chance(0.2)) like.shape.insert(like.shape.begin(), palette_.size_at(-3, a));
  }
  like.is_exact |= row.family != Family::pointwise;
  return like;
}

/// As a host would add it, since the matcher knows an opened operator by its source.
std::vector<Datum> Inventor::call_extern(const Expr& expr, Scope& scope, const Wish& wish) {
  const Definition& definition = program_[called_definition(expr)];
  Scope inner = scope_of(definition, children(expr), &scope);
  HostOp op{.name = definition.name};
  for (std::uint32_t i = 0; i < definition.parameters.size(); ++i) {
    const Parameter& parameter = definition.parameters[i];
    if (parameter.mode == Parameter::Mode::out) continue;
    const Datum argument = variable(
        {i}, inner, {.attribute = parameter.attribute_type, .shape = wish.shape, .is_list = parameter.is_variadic});
    if (parameter.is_variadic) {
      for (const Datum& item : argument.list()) op.inputs.push_back(to_tensor(builder_, item));
    } else if (parameter.attribute_type.empty()) {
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

}  // namespace fusible::verify
