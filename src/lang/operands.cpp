#include "lang/operands.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "lang/arithmetic.h"

namespace fusible {
namespace {

DType natural_type(const Datum& datum) {
  if (const auto* items = datum.get_if<Datum::List>()) {
    const bool has_float = std::ranges::any_of(*items, [](auto& item) { return natural_type(item) == DType::f32; });
    return has_float ? DType::f32 : DType::i64;
  }
  if (datum.get_if<bool>() != nullptr) return DType::boolean;
  return datum.get_if<double>() != nullptr ? DType::f32 : DType::i64;
}

DType promoted(DType a, DType b) {
  if (a == DType::unknown || a == DType::boolean) return b;
  if (b == DType::boolean) return a;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (a == b || converts_exactly(b, a)) return a;
  if (converts_exactly(a, b)) return b;
  return is_float(a) ? DType::f32 : DType::i64;
}

/// Whether the number can take this type from the tensors beside it.
bool takes_type(const Datum& number, DType dtype) {
  if (dtype == DType::unknown || dtype == DType::boolean) return false;
  const auto* real = number.get_if<double>();
  return is_float(dtype) || real == nullptr || (std::isfinite(*real) && *real == std::floor(*real));
}

DType common_type(const Graph& graph, std::span<const Datum> operands) {
  DType common = DType::unknown;
  for (const Datum& operand : operands) {
    if (const auto* value = operand.get_if<ValueId>()) common = promoted(common, graph.type(*value).dtype);
  }
  for (const Datum& operand : operands) {
    if (operand.get_if<ValueId>() == nullptr && !takes_type(operand, common)) {
      common = promoted(common, natural_type(operand));
    }
  }
  return common;
}

/// The parts are given one by one, or as one name that holds a list.
std::span<const Datum> parts_of(const Datum& given) {
  const Datum::List& parts = given.list();
  return parts.size() == 1 && parts[0].get_if<Datum::List>() != nullptr ? parts[0].list() : parts;
}

}  // namespace

bool shares_type(Primitive primitive, std::size_t operand) {
  switch (primitive) {
    case Primitive::select:
      return operand != 0;
    case Primitive::gather:
    case Primitive::take_along:
    case Primitive::put_along:
    case Primitive::scatter:
      return operand != 1;
    case Primitive::matmul:
      return operand != 2;
    default:
      return true;
  }
}

DType shared_type(const Graph& graph, Primitive primitive, std::span<const Datum> operands) {
  const PrimitiveInfo& row = info(primitive);
  const bool all_numbers = std::ranges::all_of(operands, is_number);
  if (all_numbers && row.family == Family::pointwise && row.attributes.empty()) return DType::f32;
  std::vector<Datum> alike;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (shares_type(primitive, i)) alike.push_back(operands[i]);
  }
  return common_type(graph, alike);
}

Datum attribute_value(const Graph& graph, std::string_view name, const Datum& given) {
  if (const auto* items = given.get_if<Datum::List>()) {
    Datum::List numbers;
    for (const Datum& item : *items) numbers.push_back(attribute_value(graph, "", item));
    return numbers;
  }
  if (given.get_if<ValueId>() == nullptr) return given;
  const auto elements = contents(graph, given.value());
  if (!elements) throw Error("an attribute needs a number or a small constant, not a computed tensor");
  const bool is_list = name == "shape" || name == "perm" || name == "values";
  return is_list || graph.type(given.value()).count() != 1 ? *elements : as_number(graph, given);
}

ValueId to_tensor(Builder& builder, const Datum& datum, DType dtype) {
  if (const auto* value = datum.get_if<ValueId>()) return *value;
  if (dtype == DType::unknown) dtype = natural_type(datum);
  if (is_number(datum)) return builder.scalar(datum, dtype);
  const auto* items = datum.get_if<Datum::List>();
  if (items == nullptr) throw Error(fmt::format("expected a tensor or a number, found {}", to_string(datum)));
  if (is_integer(dtype) && natural_type(datum) == DType::i64)
    return builder.sizes(datum.sizes(), {std::ssize(*items)}, dtype);
  std::vector<double> numbers;
  for (const Datum& item : *items) numbers.push_back(item.number());
  return builder.constant(Tensor::of(dtype, {std::ssize(*items)}, numbers));
}

ValueId add_primitive(Builder& builder, Primitive primitive, std::span<const Datum> arguments) {
  const PrimitiveInfo& row = info(primitive);
  const Graph& graph = builder.graph();
  Attributes attributes;
  for (std::size_t i = 0; i < row.attributes.size(); ++i) {
    const Datum& given = arguments[row.operands.size() + i];
    if (!given.is_none()) attributes.set(row.attributes[i].name, attribute_value(graph, row.attributes[i].name, given));
  }
  std::span<const Datum> operands =
      primitive == Primitive::concat ? parts_of(arguments[0]) : arguments.first(row.operands.size());
  while (operands.size() > row.required_operands && operands.back().is_none())
    operands = operands.first(operands.size() - 1);

  // A number that is cast has no type before, and so rounds only once.
  if (primitive == Primitive::cast && operands[0].get_if<ValueId>() == nullptr && attributes["saturate"].is_none()) {
    return to_tensor(builder, operands[0], attributes["to"].dtype());
  }
  const DType common = shared_type(graph, primitive, operands);
  std::vector<ValueId> inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool shares = shares_type(primitive, i);
    const ValueId input = to_tensor(builder, operands[i], shares ? common : DType::unknown);
    const bool differs = shares && graph.type(input).dtype != common;
    inputs.push_back(differs ? builder.add(Primitive::cast, {input}, {{"to", common}}) : input);
  }
  return builder.add(primitive, std::move(inputs), std::move(attributes));
}

}  // namespace fusible
