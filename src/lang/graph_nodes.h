#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lang/graph_scope.h"

// From the lines of a graph's text to nodes. Each throws `Error`.
namespace fusible {

/// The data of `weight([1, 2])`, a list or a number. Null for `weight()`.
std::shared_ptr<const TensorLoader> read_weight(const ast::Expr& source, const TensorType& type, GraphScope& names);

/// `y: f16 = cast(x)` and `y: [t, h] = reshape(x)` take from the type what the call leaves out.
void complete_by_type(Expr& call, const TensorType& stated);

/// A call of one primitive on names and numbers, as a checked node that is neither simplified nor merged, with the
/// type of its result. Nothing for any other expression.
std::optional<std::pair<Node, TensorType>> exact_node(const Expr& expr, const Scope& scope, Builder& builder);

/// Adds an extern op under a source of its own, through its meaning if one fits.
std::vector<Datum> add_extern(const Definition& op, std::span<const Datum> arguments, const Scope& scope,
                              Builder& builder, const std::string& name);

/// Checks a value against a stated type, which gives it its layout and what was unknown. With `keeps_form`, the
/// stated sizes also take the place of inferred ones.
void apply_type(Graph& graph, ValueId value, const TensorType& stated, bool keeps_form, const Span& span);

/// Moves the nodes that were added since `first_node` into a region, whose node has its operands and results already.
void enclose(Graph& graph, Node node, std::string rule, std::size_t first_node);

}  // namespace fusible
