#include "explain/unopened.h"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "explain/rule_writer.h"
#include "lang/host_ops.h"
#include "lang/sources.h"
#include "rewrite/change.h"
#include "support/text.h"

namespace fusible {
namespace {

/// An importer that binds arguments itself, as PyTorch's does, adds this suffix to a call that does not fit its
/// declaration. It may give the reason in this attribute.
constexpr std::string_view undeclared_suffix = ".opaque";
constexpr std::string_view reason_attribute = "misfit";

/// Operators of ONNX and PyTorch themselves get no warning: many stay opaque in any model, and would drown out the
/// user's.
bool is_hosts_own(const Definition& op) {
  constexpr std::array namespaces{"aten::", "prims::", "_c10d_functional::", "onnx::", "ai.onnx::", "com.microsoft::"};
  return is_builtin(op.span) &&
         std::ranges::any_of(namespaces, [&](const char* it) { return op.name.starts_with(it); });
}

/// The declaration of the operator, or else of the one that it is an overload of.
const Definition* declaration_of(const Program& program, std::string_view op) {
  if (op.ends_with(undeclared_suffix)) op.remove_suffix(undeclared_suffix.size());
  auto found = program.callable.find(op);
  if (found == program.callable.end()) found = program.callable.find(op.substr(0, op.rfind('.')));
  return found != program.callable.end() ? &program[found->second] : nullptr;
}

/// The optional attributes, as `name=value`, that each keep the call from being decomposed. Empty if it fails for
/// another cause.
std::vector<std::string> arguments_without_meaning(const Program& program, Builder& builder, const Definition& op,
                                                   const HostOp& call) {
  HostOp plain = call;
  plain.attributes = {};
  std::vector<std::string> optional;
  for (const auto& [name, datum] : call.attributes) {
    const auto parameter = std::ranges::find(op.parameters, name, &Parameter::name);
    if (parameter != op.parameters.end() && parameter->fallback) {
      optional.emplace_back(name);
    } else {
      plain.attributes.set(name, datum);
    }
  }
  std::vector<std::string> arguments;
  if (!try_open(program, builder, plain)) return arguments;
  for (const std::string& name : optional) {
    HostOp with_one = plain;
    with_one.attributes.set(name, call.attributes[name]);
    if (!try_open(program, builder, with_one)) arguments.push_back(name + "=" + to_string(call.attributes[name]));
  }
  return arguments;
}

std::optional<std::string> reason_for(const Graph& graph, const Program& program, NodeId id, const Definition& op) {
  if (const auto* stated = graph[id].attributes[reason_attribute].get_if<std::string>();
      stated && graph[id].op != op.name)
    return *stated;
  if (graph[id].has_effects && (graph[id].op != op.name || !op.spellings.empty()))
    return "it mutates its arguments or draws random numbers";
  if (graph[id].op != op.name) return "its host cannot treat it as a pure function of its operands here";
  if (op.spellings.empty()) return std::nullopt;
  Graph scratch = subgraph_of(graph, {&id, 1});
  const Node node = scratch[scratch.nodes().back()];
  HostOp call{.name = node.op, .inputs = node.inputs, .attributes = node.attributes};
  for (const ValueId result : node.outputs) call.results.push_back(scratch.type(result));
  Builder builder(scratch);
  if (const auto arguments = arguments_without_meaning(program, builder, op, call); !arguments.empty())
    return fmt::format("it has no meaning for {}", fmt::join(arguments, " or "));
  return why_unopened(program, builder, call);
}

}  // namespace

std::vector<Diagnostic> unopened_operators(const Graph& graph, const Program& program) {
  std::vector<Diagnostic> warnings;
  std::set<const Definition*> told;
  for (const NodeId id : graph.nodes()) {
    const Definition* op = graph[id].op.empty() ? nullptr : declaration_of(program, graph[id].op);
    if (op == nullptr || op->kind != Definition::Kind::extern_op || is_hosts_own(*op) || told.contains(op)) continue;
    const std::optional<std::string> reason = reason_for(graph, program, id, *op);
    if (!reason) continue;
    told.insert(op);
    warnings.push_back({Severity::warning,
                        printable(fmt::format("{} does not fit this declaration, and stays opaque: {}",
                                              quoted_name(graph, id), *reason)),
                        op->span});
  }
  return warnings;
}

}  // namespace fusible
