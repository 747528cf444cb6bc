// Reading the constants of a graph.
#include <cmath>

#include "graph/builder.h"
#include "graph/fold.h"
#include "graph/scalar.h"

namespace fusible {

bool is_constant(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return node != nullptr && (node->primitive == Primitive::full || node->primitive == Primitive::sizes ||
                             node->primitive == Primitive::weight);
}

const Datum* splat_value(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return node != nullptr && node->primitive == Primitive::full ? node->attributes.find("value") : nullptr;
}

std::optional<Shape> known_elements(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (node == nullptr || is_float(graph.type(value).dtype)) return std::nullopt;
  if (node->primitive == Primitive::sizes) return node->attributes["values"].sizes();
  if (node->primitive != Primitive::full && node->primitive != Primitive::iota) return std::nullopt;
  const std::optional<std::int64_t> count = small_count(graph.type(value).dims());
  if (!count) return std::nullopt;
  const Datum* splat = splat_value(graph, value);
  Shape elements;
  for (std::int64_t i = 0; i < *count; ++i) elements.push_back(splat != nullptr ? element_size(*splat) : i);
  return elements;
}

bool equals_literal(const Graph& graph, ValueId value, double literal) {
  const Datum* splat = splat_value(graph, value);
  const std::optional<double> held = splat != nullptr ? constant_number(*splat) : std::nullopt;
  if (!held) return false;
  if (*held == literal) return true;
  if (std::isnan(*held) || std::isnan(literal)) return std::isnan(*held) && std::isnan(literal);

  const DType dtype = graph.type(value).dtype;
  const DType narrowest = graph.producer(value)->attributes["narrowest"].dtype();
  if (!is_float(dtype) || !is_float(narrowest)) return false;
  const auto rounds_to_it = [&](double number) { return round_to(round_to(number, narrowest), dtype) == *held; };
  // Frameworks reach a narrow type through f32, which can round the other way.
  return rounds_to_it(literal) || (narrowest != DType::f64 && rounds_to_it(round_to(literal, DType::f32)));
}

}  // namespace fusible
