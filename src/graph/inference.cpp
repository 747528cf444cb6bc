// Type rules of all primitives but the views and the indexed ones.
#include "graph/inference.h"

#include <algorithm>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/scalar.h"
#include "graph/shapes.h"

namespace fusible::infer {
namespace {

TensorType pointwise(Operands operands, DType result, const SizeFacts& facts) {
  TensorType type{result, operands.front()->shape};
  for (const TensorType* operand : operands.subspan(1)) {
    if (operand->shape != type.shape) type.shape = broadcast_shapes(type.dims(), operand->dims(), facts);
  }
  return type;
}

void check_float(const TensorType& type) {
  if (!is_float(type.dtype)) throw Error(fmt::format("expected floats, but found {}", to_string(type)));
}

DType known_dtype(const Datum& datum) {
  if (datum.dtype() == DType::unknown) throw Error("the element type is unknown");
  return datum.dtype();
}

DType natural_dtype(const Datum& value) {
  if (value.get_if<bool>() != nullptr) return DType::boolean;
  return value.get_if<Size>() != nullptr ? DType::i64 : DType::f32;
}

Shape normalise_shape(Attributes& attributes, const Datum& fallback, const SizeFacts& facts) {
  Shape shape = simplified(defaulted(attributes, "shape", fallback), facts);
  check_not_negative(shape, facts);
  attributes.set("shape", shape);
  return shape;
}

std::vector<std::int64_t> reduced_axes(const Datum& given, int rank) {
  std::vector<std::int64_t> axes;
  if (given.is_none()) {
    for (int axis = -rank; axis < 0; ++axis) axes.push_back(axis);
    return axes;
  }
  axes = given.integers();
  for (std::int64_t& axis : axes) axis = static_cast<std::int64_t>(axis_index(axis, rank)) - rank;
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return axes;
}

void check_inner_sizes(const TensorType& a, const TensorType& b, const SizeFacts& facts) {
  if (a.rank() == 0 || b.rank() == 0 || facts.equal(a.dim(-1), b.dim(b.rank() == 1 ? -1 : -2)) == Truth::no) {
    throw Error(fmt::format("cannot multiply {} by {}", to_string(a), to_string(b)));
  }
}

TensorType grouped_matmul(const TensorType& a, const TensorType& b, const TensorType& offsets, const SizeFacts& facts) {
  check_indices(offsets);
  if (a.rank() != 2 || b.rank() != 3 || offsets.rank() != 1 ||
      (facts.equal(offsets.dim(0), b.dim(0)) == Truth::no && facts.equal(offsets.dim(0), b.dim(0) + 1) == Truth::no)) {
    throw Error(
        fmt::format("with offsets, the operands must be [m, k], [g, k, n] and [g] or [g + 1], not {}, {} and {}",
                    shape_text(a.dims()), shape_text(b.dims()), shape_text(offsets.dims())));
  }
  return {a.dtype, Shape{a.dim(0), b.dim(-1)}};
}

Size world_size(const Attributes& attributes, const SizeFacts& facts) {
  const Size& size = required(attributes, "world_size").size();
  if (facts.less(0, size) == Truth::no) throw Error(fmt::format("the world size is {}", to_string(size)));
  return size;
}

}  // namespace

const Datum& required(const Attributes& attributes, std::string_view name) {
  const Datum& datum = attributes[name];
  if (datum.is_none()) throw Error(fmt::format("the attribute '{}' is missing", name));
  return datum;
}

const Datum& defaulted(Attributes& attributes, std::string_view name, const Datum& fallback) {
  if (attributes[name].is_none()) attributes.set(name, fallback);
  return attributes[name];
}

std::size_t normalise_axis(Attributes& attributes, const TensorType& type) {
  const std::size_t index = axis_index(required(attributes, "axis").integer(), type.dims().size());
  attributes.set("axis", static_cast<std::int64_t>(index) - type.rank());
  return index;
}

Shape simplified(const Datum& sizes, const SizeFacts& facts) {
  Shape shape = sizes.sizes();
  for (Size& size : shape) size = facts.simplify(size);
  return shape;
}

void check_not_negative(const Shape& shape, const SizeFacts& facts) {
  for (const Size& size : shape) {
    if (facts.range(size).most.value_or(0) < 0) {
      throw Error(fmt::format("the shape {} has a negative size", shape_text(shape)));
    }
  }
}

void check_same_dtype(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype) {
    throw Error(fmt::format("the operands {} and {} differ in element type", to_string(a), to_string(b)));
  }
}

void check_indices(const TensorType& indices) {
  if (!is_integer(indices.dtype)) throw Error(fmt::format("indices must be integers, not {}", to_string(indices)));
}

Shape broadcast_shapes(const Shape& a, const Shape& b, const SizeFacts& facts) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t back = 1; back <= shorter.size(); ++back) {
    Size& size = shape[shape.size() - back];
    const Size& other = shorter[shorter.size() - back];
    const std::optional<Size> common = fusible::broadcast(size, other);
    if (!common) throw Error(fmt::format("the shapes {} and {} do not broadcast", shape_text(a), shape_text(b)));
    if (*common == size || *common == other) {
      size = *common;
    } else if (facts.equal(size, other) != Truth::yes) {
      size = facts.simplify(*common);
    }
  }
  return shape;
}

TensorType arithmetic(Operands operands, Attributes& /*attributes*/, const SizeFacts& facts) {
  check_same_dtype(*operands.front(), *operands.back());
  return pointwise(operands, operands.front()->dtype, facts);
}

TensorType float_function(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  check_float(*operands.front());
  return arithmetic(operands, attributes, facts);
}

TensorType logical(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  if (is_float(operands.front()->dtype)) {
    throw Error(fmt::format("expected booleans or integers, but found {}", to_string(*operands.front())));
  }
  return arithmetic(operands, attributes, facts);
}

TensorType comparison(Operands operands, Attributes& /*attributes*/, const SizeFacts& facts) {
  check_same_dtype(*operands.front(), *operands.back());
  return pointwise(operands, DType::boolean, facts);
}

TensorType float_test(Operands operands, Attributes& /*attributes*/, const SizeFacts& facts) {
  check_float(*operands.front());
  return pointwise(operands, DType::boolean, facts);
}

TensorType select(Operands operands, Attributes& /*attributes*/, const SizeFacts& facts) {
  if (operands[0]->dtype != DType::boolean) {
    throw Error(fmt::format("the condition must be boolean, not {}", to_string(*operands[0])));
  }
  check_same_dtype(*operands[1], *operands[2]);
  return pointwise(operands, operands[1]->dtype, facts);
}

TensorType cast(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  const DType to = known_dtype(required(attributes, "to"));
  if (is_float(to) && bit_width(to) <= 8) {
    attributes.set("saturate", defaulted(attributes, "saturate", false).boolean());
  } else if (attributes.find("saturate") != nullptr) {
    attributes = {{"to", to}};
  }
  return pointwise(operands, to, facts);
}

TensorType bitcast(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  const DType to = known_dtype(required(attributes, "to"));
  if (bit_width(to) != bit_width(operands[0]->dtype)) {
    throw Error(fmt::format("{} and {} differ in width", to_string(operands[0]->dtype), to_string(to)));
  }
  return pointwise(operands, to, facts);
}

TensorType reduction(Operands operands, Attributes& attributes, const SizeFacts& /*facts*/) {
  const TensorType& x = *operands[0];
  const std::vector<std::int64_t> axes = reduced_axes(attributes["axis"], x.rank());
  const bool keep = defaulted(attributes, "keep", true).boolean();
  attributes.set("axis", axes.size() == 1 ? Datum(axes.front()) : Datum(axes));
  attributes.set("keep", keep);
  Shape shape;
  shape.reserve(x.dims().size());
  for (int axis = -x.rank(); axis < 0; ++axis) {
    if (!std::ranges::binary_search(axes, axis)) {
      shape.push_back(x.dim(axis));
    } else if (keep) {
      shape.emplace_back(1);
    }
  }
  return {x.dtype, std::move(shape)};
}

TensorType scan(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  normalise_axis(attributes, *operands[0]);
  return arithmetic(operands, attributes, facts);
}

TensorType float_scan(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  check_float(*operands.front());
  return scan(operands, attributes, facts);
}

TensorType matmul(Operands operands, Attributes& /*attributes*/, const SizeFacts& facts) {
  const TensorType& a = *operands[0];
  const TensorType& b = *operands[1];
  check_same_dtype(a, b);
  check_inner_sizes(a, b, facts);
  if (operands.size() == 3) return grouped_matmul(a, b, *operands[2], facts);

  const auto batch = [](const TensorType& x) {
    return Shape(x.dims().begin(), x.dims().end() - std::min(x.rank(), 2));
  };
  Shape shape = broadcast_shapes(batch(a), batch(b), facts);
  if (a.rank() > 1) shape.push_back(a.dim(-2));
  if (b.rank() > 1) shape.push_back(b.dim(-1));
  return {a.dtype, std::move(shape)};
}

TensorType full(Operands /*operands*/, Attributes& attributes, const SizeFacts& facts) {
  Datum value = required(attributes, "value");
  if (const Size* size = value.get_if<Size>()) value = facts.simplify(*size);
  const DType dtype = known_dtype(defaulted(attributes, "dtype", natural_dtype(value)));
  const DType narrowest = known_dtype(defaulted(attributes, "narrowest", dtype));
  attributes.set("value", as_element(as_element(value, narrowest), dtype));
  return {dtype, normalise_shape(attributes, Datum::List(), facts)};
}

TensorType sizes(Operands /*operands*/, Attributes& attributes, const SizeFacts& facts) {
  const DType dtype = known_dtype(defaulted(attributes, "dtype", DType::i64));
  if (is_float(dtype)) throw Error(fmt::format("sizes cannot be of the type {}", to_string(dtype)));
  Shape values;
  for (const Datum& item : required(attributes, "values").list()) {
    const Size value = item.get_if<bool>() != nullptr ? Size(item.boolean() ? 1 : 0) : facts.simplify(item.size());
    values.push_back(value.is_constant() ? wrap_to(value.offset(), dtype) : value);
  }
  attributes.set("values", values);
  Shape shape = normalise_shape(attributes, Shape{std::ssize(values)}, facts);
  if (!constant_extents(shape) || product(shape) != std::ssize(values)) {
    throw Error(fmt::format("{} values do not fill the shape {}", values.size(), shape_text(shape)));
  }
  return {dtype, std::move(shape)};
}

TensorType iota(Operands /*operands*/, Attributes& attributes, const SizeFacts& facts) {
  Shape shape{facts.simplify(required(attributes, "length").size())};
  check_not_negative(shape, facts);
  attributes.set("length", shape.front());
  return {known_dtype(defaulted(attributes, "dtype", DType::i64)), std::move(shape)};
}

TensorType stated(Operands /*operands*/, Attributes& /*attributes*/, const SizeFacts& /*facts*/) {
  throw Error("its type cannot be inferred");
}

TensorType reduce_scatter(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  Shape shape = operands[0]->dims();
  Size& size = shape[normalise_axis(attributes, *operands[0])];
  const Size parts = world_size(attributes, facts);
  if (facts.divides(parts, size) == Truth::no) {
    throw Error(fmt::format("{} does not divide into {} parts", to_string(size), to_string(parts)));
  }
  size = facts.simplify(floor_div(size, parts));
  return {operands[0]->dtype, std::move(shape)};
}

TensorType all_gather(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  Shape shape = operands[0]->dims();
  Size& size = shape[normalise_axis(attributes, *operands[0])];
  size = facts.simplify(size * world_size(attributes, facts));
  return {operands[0]->dtype, std::move(shape)};
}

}  // namespace fusible::infer
