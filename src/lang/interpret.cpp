#include "lang/interpret.h"

#include <algorithm>

#include "lang/arithmetic.h"
#include "lang/interpreter.h"

namespace fusible {
namespace {

Environment building(const Scope& scope, Builder& builder, const CallHook& hook) {
  return {scope.program, builder.graph(), scope.options, &builder, &hook};
}

bool is_input(const Parameter& parameter) {
  return parameter.mode != Parameter::Mode::out && parameter.attribute_type.empty();
}

}  // namespace

Datum compute(const Expr& expr, const Scope& scope) {
  return as_number(scope.graph, Interpreter({scope.program, scope.graph, scope.options}, scope.variables).value(expr));
}

std::vector<Datum> build(const Expr& expr, const Scope& scope, Builder& builder, const CallHook& hook) {
  return Interpreter(building(scope, builder, hook), scope.variables).results(expr);
}

void build(const Line& line, Scope& scope, Builder& builder, const CallHook& hook) {
  run_line(building(scope, builder, hook), line, scope.variables);
}

std::optional<std::size_t> input_position(const Definition& op, std::size_t parameter) {
  if (!is_input(op.parameters[parameter])) return std::nullopt;
  return std::ranges::count_if(std::span(op.parameters).first(parameter), is_input);
}

}  // namespace fusible
