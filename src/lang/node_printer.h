#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fusible/graph.h"

// The parts of a graph's text that one node decides.
namespace fusible {

using ValueText = std::function<std::string(ValueId)>;

/// "+", "-", "*" or "/". Empty for a primitive that is printed as a call.
std::string_view infix_symbol(Primitive primitive);

/// The user's name, or else one such as `mul_12`. It is not yet quoted.
std::string plain_name(const Graph& graph, ValueId value);

/// Whether a bare number in the place of this operand of `user` reads back as the same constant.
bool fits_literal(const Graph& graph, const Node& user, std::size_t operand);
/// The shortest number that rounds to a constant with one value.
std::string literal_text(const Graph& graph, ValueId splat);

/// `op(a, b, name=value)`. An absent operand is `none`.
std::string call_text(std::string_view op, std::vector<std::string> operands, const Attributes& attributes = {});

/// `a: f32[t], b: i64[]`
std::string targets_text(const Graph& graph, const Node& node, const ValueText& name);
/// The call or operation, without the attributes that hold their defaults.
std::string operation_text(const Graph& graph, const Node& node, const ValueText& operand);

}  // namespace fusible
