#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "lang/program.h"

// Gives expressions their values: guards and attributes as data, meanings and rewrites as new nodes.
namespace fusible {

/// What an expression is evaluated in.
struct Scope {
  const Program& program;
  const Graph& graph;
  const Attributes& options;  // the values that override the defaults, with "target.vendor" and "target.arch"
  /// By `VariableId`. A name that nothing bound is none.
  std::vector<Datum> variables;
};

/// The value of an expression that builds nothing. A splat stands for its number. Throws `Error` with the span.
Datum compute(const Expr& expr, const Scope& scope);

struct Verdict {
  Truth truth = Truth::yes;
  Span span;           // of the smallest part that is false or unknown
  std::string detail;  // that part with its values filled in, such as "tokens % 8 == 0" or "f32 in [f16, bf16]"
  std::string remedy;  // if unknown, the flag that would prove it, such as "--dim tokens=512:"
};

/// Proves or refutes a condition. One that cannot be computed, such as an axis out of range, is false.
/// A number equals a splat as a literal would. The texts are filled in only if `explain`.
/// Throws `Error` only if a host's function fails or was not supplied.
Verdict decide(const Expr& condition, const Scope& scope, bool explain = false);

/// Offered each call of a definition before it is built, with the call's arguments (none where omitted).
/// If it returns results they are used: that is how a rewrite rebuilds an op as it was matched.
using CallHook = std::function<std::optional<std::vector<Datum>>(const Expr& call, std::span<const Datum> arguments)>;

/// Adds the nodes of an expression and gives its results. A number that meets a tensor takes the tensor's type.
/// An op is built from its first spelling whose guard holds, and an extern op stays one opaque node.
/// Throws `Error` with the span.
std::vector<Datum> build(const Expr& expr, const Scope& scope, Builder& builder, const CallHook& hook = {});

/// Builds a line and binds its targets in `scope`.
void build(const Line& line, Scope& scope, Builder& builder, const CallHook& hook = {});

/// How an opaque node of this extern op holds its arguments: attribute parameters go by name, and the other
/// parameters are its inputs in order, except the `out` ones and absent ones at the end. Nothing for a parameter that
/// is not an input.
std::optional<std::size_t> input_position(const Definition& op, std::size_t parameter);

}  // namespace fusible
