#include "graph/fold.h"

#include <algorithm>

#include "graph/primitives.h"
#include "graph/scalar.h"
#include "graph/shapes.h"

namespace fusible {
namespace {

constexpr std::int64_t most_listed_elements = 64;

/// A small integer tensor.
struct SmallTensor {
  Extents extents;
  Shape elements;

  [[nodiscard]] Shape at(const Extents& offsets) const {
    Shape picked;
    picked.reserve(offsets.size());
    for (const std::int64_t offset : offsets) picked.push_back(elements[offset]);
    return picked;
  }
  [[nodiscard]] Shape broadcast_to(const Extents& to) const {
    return at(strided_offsets(to, broadcast_strides(extents, to)));
  }
};

/// The `narrowest` attribute of a folded splat: the least precise type that an operand was rounded to, if the result is
/// still representable in it, and else `dtype`. See `equals_literal`.
DType narrowest_of(const Graph& graph, const Node& node, const Datum& value, DType dtype) {
  DType narrowest = dtype;
  if (!is_float(dtype) || node.primitive == Primitive::bitcast) return narrowest;
  for (const ValueId input : node.inputs) {
    const DType passed = graph.producer(input)->attributes["narrowest"].dtype();
    if (epsilon(passed) > epsilon(narrowest) && as_element(value, passed) == value) narrowest = passed;
  }
  return narrowest;
}

std::optional<Datum> splat_result(const Graph& graph, const Node& node, DType dtype) {
  Datum::List operands;
  for (const ValueId input : node.inputs) operands.push_back(*splat_value(graph, input));
  const Family family = info(node.primitive).family;
  if (family == Family::pointwise) return fold_element(graph, node, operands, dtype);
  if (family != Family::view || node.primitive == Primitive::gather) return std::nullopt;
  if (node.primitive == Primitive::pad) operands.push_back(node.attributes["value"]);
  const bool is_uniform = std::ranges::count(operands, operands.front()) == std::ssize(operands);
  return is_uniform ? std::optional(operands.front()) : std::nullopt;
}

std::optional<Shape> fold_pointwise(const Graph& graph, const Node& node, std::span<const SmallTensor> operands,
                                    const Extents& extents, DType dtype) {
  std::vector<Shape> columns;
  for (const SmallTensor& operand : operands) columns.push_back(operand.broadcast_to(extents));
  Shape elements;
  for (std::size_t i = 0; i < columns.front().size(); ++i) {
    Datum::List row;
    for (const Shape& column : columns) row.emplace_back(column[i]);
    const std::optional<Datum> element = fold_element(graph, node, row, dtype);
    if (!element) return std::nullopt;
    elements.push_back(element_size(*element));
  }
  return elements;
}

std::optional<Shape> fold_reduction(const Graph& graph, const Node& node, const SmallTensor& x, DType dtype) {
  if (node.primitive == Primitive::mean || x.elements.empty()) return std::nullopt;
  const Node join{.primitive = joining_primitive(node.primitive), .inputs = node.inputs};

  Extents kept = x.extents;
  for (const std::int64_t axis : node.attributes["axis"].integers()) kept[axis_index(axis, kept.size())] = 1;
  const Extents targets = strided_offsets(x.extents, broadcast_strides(kept, x.extents));
  Shape totals;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] == std::ssize(totals)) {
      totals.push_back(x.elements[i]);
      continue;
    }
    const std::optional<Datum> total = fold_element(graph, join, Datum::List{totals[targets[i]], x.elements[i]}, dtype);
    if (!total) return std::nullopt;
    totals[targets[i]] = element_size(*total);
  }
  return totals;
}

Shape fold_transpose(const SmallTensor& x, const Extents& perm, const Extents& extents) {
  const Extents dense = dense_strides(x.extents);
  Extents strides;
  for (const std::int64_t axis : perm) strides.push_back(dense[axis]);
  return x.at(strided_offsets(extents, strides));
}

/// The offset of each run of elements that starts at index 0 of `axis`.
Extents outer_offsets(const SmallTensor& x, std::size_t axis) {
  return strided_offsets(std::span(x.extents).first(axis), dense_strides(x.extents));
}

std::optional<Shape> take(const SmallTensor& x, std::size_t axis, const Extents& indices) {
  const std::int64_t length = x.extents[axis];
  const std::int64_t inner = dense_strides(x.extents)[axis];
  Extents offsets;
  for (const std::int64_t outer : outer_offsets(x, axis)) {
    for (const std::int64_t index : indices) {
      if (index < -length || index >= length) return std::nullopt;
      for (std::int64_t i = 0; i < inner; ++i) offsets.push_back(outer + (index + length) % length * inner + i);
    }
  }
  return x.at(offsets);
}

Shape fold_concat(std::span<const SmallTensor> parts, std::size_t axis) {
  const auto runs = std::ssize(outer_offsets(parts.front(), axis));
  Shape elements;
  for (std::ptrdiff_t run = 0; run < runs; ++run) {
    for (const SmallTensor& part : parts) {
      const std::ptrdiff_t length = std::ssize(part.elements) / runs;
      elements.insert(elements.end(), part.elements.begin() + run * length, part.elements.begin() + (run + 1) * length);
    }
  }
  return elements;
}

std::optional<Shape> fold_view(const Node& node, std::span<const SmallTensor> operands, const Extents& extents) {
  const SmallTensor& x = operands.front();
  const Attributes& attributes = node.attributes;
  if (node.primitive == Primitive::reshape) return x.elements;
  if (node.primitive == Primitive::broadcast) return x.broadcast_to(extents);
  if (node.primitive == Primitive::transpose) return fold_transpose(x, attributes["perm"].integers(), extents);

  const std::size_t axis = axis_index(attributes["axis"].integer(), x.extents.size());
  if (node.primitive == Primitive::concat) return fold_concat(operands, axis);
  std::optional<Extents> indices;
  if (node.primitive == Primitive::gather) {
    indices = constant_extents(operands[1].elements);
  } else if (node.primitive == Primitive::slice && attributes["start"].size().is_constant()) {
    indices = strided_offsets(Extents{extents[axis]}, attributes["step"].integers(), attributes["start"].integer());
  }
  return indices ? take(x, axis, *indices) : std::nullopt;
}

std::optional<Shape> listed_result(const Graph& graph, const Node& node, const TensorType& type) {
  if (is_float(type.dtype) || !small_count(type.dims())) return std::nullopt;
  std::vector<SmallTensor> operands;
  for (const ValueId input : node.inputs) {
    std::optional<Shape> elements = known_elements(graph, input);
    if (!elements) return std::nullopt;
    operands.push_back({extents_of(graph.type(input).dims(), {}), std::move(*elements)});
  }
  const Extents extents = extents_of(type.dims(), {});
  switch (info(node.primitive).family) {
    case Family::pointwise:
      return fold_pointwise(graph, node, operands, extents, type.dtype);
    case Family::reduction:
      return fold_reduction(graph, node, operands.front(), type.dtype);
    case Family::view:
      return fold_view(node, operands, extents);
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<std::int64_t> small_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const Size& size : shape) {
    if (!size.is_constant() || size.offset() > most_listed_elements) return std::nullopt;
    count *= size.offset();
    if (count > most_listed_elements) return std::nullopt;
  }
  return count;
}

std::optional<ValueId> fold(Builder& builder, const Node& node, const TensorType& type) {
  const Graph& graph = builder.graph();
  if (node.inputs.empty() || !std::ranges::all_of(node.inputs, [&](ValueId x) { return is_constant(graph, x); })) {
    return std::nullopt;
  }
  if (std::ranges::all_of(node.inputs, [&](ValueId x) { return splat_value(graph, x) != nullptr; })) {
    if (const std::optional<Datum> value = splat_result(graph, node, type.dtype)) {
      const DType narrowest = narrowest_of(graph, node, *value, type.dtype);
      return builder.add(Primitive::full, {},
                         {{"dtype", type.dtype}, {"narrowest", narrowest}, {"shape", type.dims()}, {"value", *value}});
    }
  }
  const std::optional<Shape> elements = listed_result(graph, node, type);
  return elements ? std::optional(builder.sizes(*elements, type.dims(), type.dtype)) : std::nullopt;
}

}  // namespace fusible
