#include "lang/node_printer.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "fusible/graph_text.h"
#include "graph/builder.h"
#include "graph/primitives.h"
#include "support/names.h"

namespace fusible {
namespace {

bool is_plain_scalar(const Graph& graph, ValueId value) {
  const Datum* splat = splat_value(graph, value);
  const TensorType& type = graph.type(value);
  if (splat == nullptr || type.rank() != 0 || type.dtype == DType::boolean) return false;
  const auto* size = splat->get_if<Size>();
  return (size == nullptr || size->is_constant()) && graph.producer(value)->attributes["narrowest"] == type.dtype;
}

/// Whether a call that leaves the attribute out gives the same node.
bool is_implied(const Node& node, const AttributeInfo& attribute) {
  const Datum& held = argument_for(node, attribute.name);
  if (attribute.name == "narrowest") return held == node.attributes["dtype"];
  return held.is_none() || held == attribute.fallback;
}

std::string primitive_text(const Graph& graph, const Node& node, std::vector<std::string> arguments) {
  if (const std::string_view symbol = infix_symbol(node.primitive); !symbol.empty()) {
    return fmt::format("{} {} {}", arguments[0], symbol, arguments[1]);
  }
  for (const AttributeInfo& attribute : info(node.primitive).attributes) {
    if (is_implied(node, attribute)) continue;
    const bool is_number = node.primitive == Primitive::full && attribute.name == "value";
    arguments.push_back(
        fmt::format("{}={}", attribute.name,
                    is_number ? literal_text(graph, node.outputs[0]) : to_string(node.attributes[attribute.name])));
  }
  return call_text(to_string(node.primitive), std::move(arguments));
}

}  // namespace

std::string_view infix_symbol(Primitive primitive) {
  switch (primitive) {
    case Primitive::add:
      return "+";
    case Primitive::sub:
      return "-";
    case Primitive::mul:
      return "*";
    case Primitive::div:
      return "/";
    default:
      return "";
  }
}

std::string plain_name(const Graph& graph, ValueId value) {
  if (!graph[value].name.empty()) return graph[value].name;
  const Node* node = graph.producer(value);
  return fmt::format("{}_{}", node != nullptr ? to_string(node->primitive) : "input", value.index);
}

bool fits_literal(const Graph& graph, const Node& user, std::size_t operand) {
  if (info(user.primitive).family != Family::pointwise) return false;
  // The number takes its type from a tensor beside it, which a condition is not.
  const std::size_t first = user.primitive == Primitive::select ? 1 : 0;
  const auto is_tensor = [&](ValueId value) { return !is_plain_scalar(graph, value); };
  return !is_tensor(user.inputs[operand]) && std::ranges::any_of(std::span(user.inputs).subspan(first), is_tensor);
}

std::string literal_text(const Graph& graph, ValueId splat) {
  constexpr int most_digits = 17;
  constexpr double largest_whole = 1e6;
  const Datum& held = *splat_value(graph, splat);
  const auto* number = held.get_if<double>();
  if (number == nullptr || !std::isfinite(*number) || *number == 0) return to_string(held);
  if (*number == std::trunc(*number) && std::abs(*number) < largest_whole) return fmt::format("{}", *number);
  const DType narrowest = graph.producer(splat)->attributes["narrowest"].dtype();
  for (int digits = 1; digits < most_digits && is_float(narrowest); ++digits) {
    const std::string text = fmt::format("{:.{}g}", *number, digits);
    double read = 0;
    std::from_chars(text.data(), text.data() + text.size(), read);
    if (round_to(round_to(read, narrowest), graph.type(splat).dtype) == *number) return to_string(Datum(read));
  }
  return to_string(held);
}

std::string call_text(std::string_view op, std::vector<std::string> operands, const Attributes& attributes) {
  for (const auto& [name, datum] : attributes) operands.push_back(name_text(name) + "=" + to_string(datum));
  return fmt::format("{}({})", op, fmt::join(operands, ", "));
}

std::string targets_text(const Graph& graph, const Node& node, const ValueText& name) {
  std::vector<std::string> targets;
  for (const ValueId value : node.outputs)
    targets.push_back(value ? name(value) + ": " + to_string(graph.type(value)) : "_");
  return targets.empty() ? "_" : fmt::to_string(fmt::join(targets, ", "));
}

std::string operation_text(const Graph& graph, const Node& node, const ValueText& operand) {
  std::vector<std::string> operands;
  for (const ValueId value : node.inputs) operands.push_back(value ? operand(value) : "none");
  if (node.region) return call_text("region " + name_text(node.region->rule), std::move(operands));
  if (node.primitive == Primitive::opaque) return call_text(name_text(node.op), std::move(operands), node.attributes);
  return primitive_text(graph, node, std::move(operands));
}

std::string value_text(const Graph& graph, ValueId value) { return name_text(plain_name(graph, value)); }

std::string node_text(const Graph& graph, const Node& node) {
  const auto name = [&](ValueId value) { return value_text(graph, value); };
  const auto operand = [&](ValueId value) {
    const auto place = static_cast<std::size_t>(std::ranges::find(node.inputs, value) - node.inputs.begin());
    return fits_literal(graph, node, place) ? literal_text(graph, value) : name(value);
  };
  return targets_text(graph, node, name) + " = " + operation_text(graph, node, operand);
}

}  // namespace fusible
