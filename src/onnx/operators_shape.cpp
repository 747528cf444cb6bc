#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>

#include "onnx/operators.h"

namespace fusible::onnx {
namespace {

ValueId shape(Call& call) {
  const Shape dims = call.dims(call.operand(0));
  const auto rank = static_cast<std::int64_t>(dims.size());
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = bound(call.integer("start", 0));
  const std::int64_t end = std::max(start, bound(call.integer("end", rank)));
  return call.builder().sizes(Shape(dims.begin() + start, dims.begin() + end), {end - start});
}

ValueId size(Call& call) { return call.builder().sizes({product(call.dims(call.operand(0)))}, {}); }

ValueId reshape(Call& call) {
  const ValueId x = call.operand(0);
  const Shape dims = call.dims(x);
  Shape target = call.elements(1);
  if (call.integer("allowzero", 0) == 0) {
    for (std::size_t axis = 0; axis < target.size(); ++axis) {
      if (target[axis] != 0) continue;
      require(axis < dims.size(), "a 0 in the shape has no size to copy");
      target[axis] = dims[axis];
    }
  }
  return call.reshape(x, target);
}

ValueId flatten(Call& call) {
  const ValueId x = call.operand(0);
  const Shape dims = call.dims(x);
  const std::int64_t given = call.integer("axis", 1);
  const std::size_t axis = axis_of(given, given < 0 ? dims.size() : dims.size() + 1);
  return call.reshape(x, {product(std::span(dims).first(axis)), product(std::span(dims).subspan(axis))});
}

std::vector<bool> marked_axes(const Shape& axes, std::size_t rank) {
  std::vector<bool> marked(rank);
  for (const Size& axis : axes) {
    require(!marked[axis_of(axis, rank)], "an axis is repeated");
    marked[axis_of(axis, rank)] = true;
  }
  return marked;
}

ValueId squeeze(Call& call) {
  const ValueId x = call.operand(0);
  const Shape dims = call.dims(x);
  const std::optional<Shape> axes = call.list(1, "axes");
  require(!axes || !axes->empty(), "runtimes differ on an empty list of axes");
  const std::vector<bool> marked = marked_axes(axes.value_or(Shape{}), dims.size());
  Shape kept;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    const Truth is_one = call.graph().facts.equal(dims[axis], 1);
    require(axes || is_one != Truth::unknown, "the rank depends on a size");
    require(!marked[axis] || is_one != Truth::no, "the axis is not of size 1");
    if (axes ? !marked[axis] : is_one == Truth::no) kept.push_back(dims[axis]);
  }
  return call.reshape(x, kept);
}

ValueId unsqueeze(Call& call) {
  const ValueId x = call.operand(0);
  const Shape dims = call.dims(x);
  const Shape axes = call.list(1, "axes").value_or(Shape{});
  Shape target;
  auto next = dims.begin();
  for (const bool is_new : marked_axes(axes, dims.size() + axes.size())) target.push_back(is_new ? 1 : *next++);
  return call.reshape(x, target);
}

ValueId transpose(Call& call) {
  const ValueId x = call.operand(0);
  Datum perm = call.attribute("perm");
  if (perm.is_none()) {
    Shape reversed;
    for (int axis = call.graph().type(x).rank(); axis-- > 0;) reversed.emplace_back(axis);
    perm = reversed;
  }
  return call.add(Primitive::transpose, {x}, {{"perm", perm}});
}

ValueId concat(Call& call) { return call.add(Primitive::concat, call.operands(), {{"axis", call.attribute("axis")}}); }

/// Exporters write "to the end" as a huge number, which would overflow in a sum with a size.
Size slice_bound(const Size& bound, const Size& length) {
  constexpr std::int64_t huge = INT64_MAX / 4;
  if (!bound.is_constant()) return bound;
  if (bound.offset() > huge) return length;
  return bound.offset() < -huge ? -length - 1 : bound;
}

ValueId slice(Call& call) {
  ValueId x = call.operand(0);
  const Shape dims = call.dims(x);
  const Shape starts = call.list(1, "starts").value_or(Shape{});
  const Shape ends = call.list(2, "ends").value_or(Shape{});
  Shape leading;
  for (std::size_t axis = 0; axis < starts.size(); ++axis) leading.emplace_back(static_cast<std::int64_t>(axis));
  const Shape axes = call.list(3, "axes").value_or(leading);
  const Shape steps = call.has_operand(4) ? call.elements(4) : Shape(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "the lists differ in length");
  marked_axes(axes, dims.size());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::size_t axis = axis_of(axes[i], dims.size());
    Size start = slice_bound(starts[i], dims[axis]);
    if (constant_of(steps[i]) < 0) {
      require(ends[i] != INT32_MAX && ends[i] != INT64_MAX, "runtimes differ on which end that is");
      // Unlike Python's, a backward slice that starts before the axis starts at its first element.
      if (start != -1) start = max(start, -dims[axis]);
    }
    x = call.slice(x, axis, start, slice_bound(ends[i], dims[axis]), steps[i]);
  }
  return x;
}

std::vector<ValueId> split(Call& call) {
  const ValueId x = call.operand(0);
  const Shape dims = call.dims(x);
  const std::size_t axis = axis_of(call.integer("axis", 0), dims.size());
  const auto count = static_cast<std::int64_t>(call.result_count());
  require(count > 0 && call.integer("num_outputs", count) == count, "the number of outputs differs");
  const std::optional<Shape> given = call.list(1, "split");
  const Shape lengths = given.value_or(Shape(call.result_count(), ceil_div(dims[axis], count)));
  require(lengths.size() == call.result_count(), "the number of outputs differs");
  std::vector<ValueId> parts;
  Size start = 0;
  for (const Size& length : lengths) {
    parts.push_back(call.slice(x, axis, start, start + length));
    start = start + length;
  }
  require(!given || call.graph().facts.equal(start, dims[axis]) != Truth::no, "the parts do not add up");
  return parts;
}

ValueId expand(Call& call) { return call.add(Primitive::broadcast, {call.operand(0)}, {{"shape", call.elements(1)}}); }

ValueId tile(Call& call) {
  const ValueId x = call.operand(0);
  const Shape dims = call.dims(x);
  const Shape repeats = call.elements(1);
  require(repeats.size() == dims.size(), "each axis needs a count");
  Shape spaced;
  Shape repeated;
  Shape target;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (repeats[axis] != 1) {
      spaced.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    spaced.push_back(dims[axis]);
    repeated.push_back(dims[axis]);
    target.push_back(repeats[axis] * dims[axis]);
  }
  return call.reshape(call.add(Primitive::broadcast, {call.reshape(x, spaced)}, {{"shape", repeated}}), target);
}

Datum scalar_operand(const Call& call, std::size_t index) {
  const Datum* splat = splat_value(call.graph(), call.operand(index));
  if (splat != nullptr) return *splat;
  const Shape elements = call.elements(index);
  require(elements.size() == 1, "one number is needed");
  return elements.front();
}

/// A negative amount crops.
ValueId pad_axis(const Call& call, ValueId x, std::size_t axis, const Size& before, const Size& after,
                 const Datum& value) {
  const SizeFacts& facts = call.graph().facts;
  const Attributes amounts = {{"axis", axis},
                              {"before", facts.simplify(max(before, 0))},
                              {"after", facts.simplify(max(after, 0))},
                              {"value", value}};
  x = call.add(Primitive::pad, {x}, amounts);
  return call.slice(x, axis, facts.simplify(max(-before, 0)), facts.simplify(call.dims(x)[axis] + min(after, 0)));
}

ValueId pad(Call& call) {
  const Datum& mode = call.attribute("mode");
  require(mode.is_none() || mode.string() == "constant", "only a constant is padded with");
  ValueId x = call.operand(0);
  const std::size_t rank = call.dims(x).size();
  Datum value = call.has_operand(2) ? scalar_operand(call, 2) : call.attribute("value");
  if (value.is_none()) value = 0;
  const Shape amounts = call.list(1, "pads").value_or(Shape{});
  const Shape axes = call.has_operand(3) ? call.elements(3) : Shape{};
  const std::size_t count = call.has_operand(3) ? axes.size() : rank;
  require(amounts.size() == 2 * count, "each axis needs two amounts");
  for (std::size_t i = 0; i < count; ++i) {
    if (amounts[i] == 0 && amounts[count + i] == 0) continue;
    x = pad_axis(call, x, axes.empty() ? i : axis_of(axes[i], rank), amounts[i], amounts[count + i], value);
  }
  return x;
}

ValueId constant_of_shape(Call& call) {
  const Datum& given = call.attribute("value");
  const Datum::List typed = given.is_none() ? Datum::List{DType::f32, 0.0} : given.list();
  require(typed.size() == 2, "the value has one element");
  return call.add(Primitive::full, {}, {{"shape", call.elements(0)}, {"dtype", typed[0]}, {"value", typed[1]}});
}

std::optional<Size> whole_number(const Datum& datum) {
  constexpr double exact_limit = 0x1p53;
  if (const Size* size = datum.get_if<Size>()) return *size;
  const double number = datum.number();
  if (std::trunc(number) != number || std::abs(number) > exact_limit) return std::nullopt;
  return static_cast<std::int64_t>(number);
}

Size range_length(const Datum& start, const Datum& limit, const Datum& delta, DType dtype) {
  const auto first = whole_number(start);
  const auto last = whole_number(limit);
  if (const auto step = whole_number(delta); first && last && step) {
    require(constant_of(*step) != 0, "the step is 0");
    return max(constant_of(*step) > 0 ? ceil_div(*last - *first, *step) : ceil_div(*first - *last, -*step), 0);
  }
  // Runtimes subtract in the range's own type.
  const auto length = whole_number(std::ceil(round_to(limit.number() - start.number(), dtype) / delta.number()));
  require(length.has_value(), "the range has no end");
  return max(length.value_or(0), 0);
}

/// A short count may be of axes, which have to be known.
ValueId counting(const Call& call, const Size& length, DType dtype) {
  constexpr std::int64_t most_axes = 8;
  if (is_float(dtype) || length.constant().value_or(INT64_MAX) > most_axes) {
    return call.add(Primitive::iota, {}, {{"length", length}, {"dtype", dtype}});
  }
  Shape elements;
  for (std::int64_t i = 0; i < length.offset(); ++i) elements.emplace_back(i);
  return call.builder().sizes(elements, {length}, dtype);
}

ValueId range(Call& call) {
  const Datum start = scalar_operand(call, 0);
  const Datum delta = scalar_operand(call, 2);
  const DType dtype = call.dtype(call.operand(0));
  const Size length = call.graph().facts.simplify(range_length(start, scalar_operand(call, 1), delta, dtype));
  ValueId x = counting(call, length, dtype);
  if (whole_number(delta) != Size(1)) x = call.add(Primitive::mul, {x, call.reshape(call.operand(2), {})});
  if (whole_number(start) != Size(0)) x = call.add(Primitive::add, {x, call.reshape(call.operand(0), {})});
  return x;
}

}  // namespace

Translations shape_operators() {
  return {
      {"Shape", single(shape)},
      {"Size", single(size)},
      {"Reshape", single(reshape)},
      {"Flatten", single(flatten)},
      {"Squeeze", single(squeeze)},
      {"Unsqueeze", single(unsqueeze)},
      {"Transpose", single(transpose)},
      {"Concat", single(concat)},
      {"Slice", single(slice)},
      {"Split", split},
      {"Expand", single(expand)},
      {"Tile", single(tile)},
      {"Pad", single(pad)},
      {"ConstantOfShape", single(constant_of_shape)},
      {"Range", single(range)},
  };
}

}  // namespace fusible::onnx
