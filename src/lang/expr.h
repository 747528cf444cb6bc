#pragma once

#include <functional>
#include <optional>

#include "lang/program.h"

// Small questions about checked expressions.
namespace fusible {

std::optional<Primitive> called_primitive(const Expr& expr);
const Builtin* called_builtin(const Expr& expr);
DefinitionId called_definition(const Expr& expr);  // none if it calls none
VariableId variable_of(const Expr& expr);          // none if it is no variable
bool is_omitted(const Expr& expr);

/// A call's arguments or a list's items.
std::span<const Expr> children(const Expr& expr);

/// Visits the expression and all within it, in types too, parents first.
void for_each_part(const Expr& expr, const std::function<void(const Expr&)>& visit);
void for_each_part(const TypePattern& type, const std::function<void(const Expr&)>& visit);
void for_each_part(const Line& line, const std::function<void(const Expr&)>& visit);
void for_each_part(const Spelling& spelling, const std::function<void(const Expr&)>& visit);

/// The terms of a condition, split at `and`.
std::vector<const Expr*> conjuncts(const Expr& condition);

bool is_in_class(DType dtype, TypePattern::Class dtype_class);

}  // namespace fusible
