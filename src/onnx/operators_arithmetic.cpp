#include <numeric>

#include "onnx/einsum.h"
#include "onnx/element_type.h"
#include "onnx/namesakes.h"
#include "onnx/operators.h"

namespace fusible::onnx {
namespace {

ValueId identity(Call& call) {
  require(call.dtype(call.operand(0)) != DType::unknown, "it may be no tensor");
  return call.operand(0);
}

Translation plain(Primitive primitive) {
  return [primitive](Call& call) { return std::vector{call.add(primitive, call.operands())}; };
}

ValueId fold(Call& call, Primitive primitive) {
  const std::vector<ValueId> operands = call.operands();
  return std::accumulate(operands.begin() + 1, operands.end(), operands.front(),
                         [&](ValueId a, ValueId b) { return call.add(primitive, {a, b}); });
}

Translation variadic(Primitive primitive) {
  return [primitive](Call& call) { return std::vector{fold(call, primitive)}; };
}

ValueId average(Call& call) {
  const ValueId total = fold(call, Primitive::add);
  return call.add(Primitive::div, {total, call.builder().scalar(call.operands().size(), call.dtype(total))});
}

Translation reduction(Primitive primitive) {
  return [primitive](Call& call) {
    const ValueId x = call.operand(0);
    const bool keep = call.integer("keepdims", 1) != 0;
    const bool none_means_all = call.integer("noop_with_empty_axes", 0) == 0;
    Shape axes = call.list(1, "axes").value_or(Shape{});
    if (axes.empty() && none_means_all) {
      for (int axis = 0; axis < call.graph().type(x).rank(); ++axis) axes.emplace_back(axis);
    }
    return std::vector{axes.empty() ? x : call.add(primitive, {x}, {{"axis", axes}, {"keep", keep}})};
  };
}

/// With ties away from zero. ONNX Runtime rounds so on the way to 4 bits, and then wraps.
ValueId nearest_integer(const Call& call, ValueId given) {
  const ValueId x = call.dtype(given) == DType::f64 ? given : call.cast(given, DType::f32);
  const ValueId whole = call.cast(x, DType::i32);
  const ValueId fraction = call.add(Primitive::sub, {x, call.cast(whole, call.dtype(x))});
  return call.add(Primitive::add, {whole, call.cast(call.add(Primitive::add, {fraction, fraction}), DType::i32)});
}

ValueId convert(Call& call, DType to) {
  const ValueId x = call.operand(0);
  require(call.dtype(x) != DType::unknown && to != DType::unknown, "no such type");
  require(to != DType::f8e8m0, "the cast rounds up");
  call.attribute("round_mode");  // of that type alone
  const bool saturate = call.integer("saturate", 1) != 0 || to == DType::f4e2m1;
  if (is_float(call.dtype(x)) && is_integer(to) && bit_width(to) == 4) return call.cast(nearest_integer(call, x), to);
  if (!is_float(to) || bit_width(to) > 8) return call.cast(x, to);
  return call.add(Primitive::cast, {x}, {{"to", to}, {"saturate", saturate}});
}

ValueId cast(Call& call) { return convert(call, dtype_of_code(call.integer("to", 0))); }

ValueId cast_like(Call& call) { return convert(call, call.dtype(call.operand(1))); }

ValueId bit_cast(Call& call) {
  return call.add(Primitive::bitcast, {call.operand(0)}, {{"to", dtype_of_code(call.integer("to", 0))}});
}

ValueId reciprocal(Call& call) {
  const ValueId x = call.operand(0);
  return call.add(Primitive::div, {call.builder().scalar(1.0, call.dtype(x)), x});
}

ValueId reversed(const Call& call, ValueId x, std::size_t axis) {
  return call.slice(x, axis, -1, -call.dims(x)[axis] - 1, -1);
}

template <Primitive scan>
ValueId cumulative(Call& call) {
  ValueId x = call.operand(0);
  const Shape dims = call.dims(x);
  const Shape axes = call.elements(1);
  require(axes.size() == 1, "one axis is needed");
  const std::size_t axis = axis_of(axes.front(), dims.size());
  const bool reverse = call.integer("reverse", 0) != 0;
  if (reverse) x = reversed(call, x, axis);
  if (call.integer("exclusive", 0) != 0) {
    x = call.add(Primitive::pad, {x},
                 {{"axis", axis}, {"before", 1}, {"after", 0}, {"value", scan == Primitive::cumprod ? 1 : 0}});
    x = call.slice(x, axis, 0, dims[axis]);
  }
  x = call.add(scan, {x}, {{"axis", axis}});
  return reverse ? reversed(call, x, axis) : x;
}

/// Outside training it does nothing.
std::vector<ValueId> dropout(Call& call) {
  call.attribute("seed");
  call.attribute("ratio");
  require(!call.has_operand(2) || call.elements(2) == Shape{0}, "it draws random numbers");
  const ValueId x = call.operand(0);
  if (call.result_count() == 1) return {x};
  require(call.opset() >= 12, "the mask is not defined");
  return {x, call.add(Primitive::full, {}, {{"shape", call.dims(x)}, {"value", true}, {"dtype", DType::boolean}})};
}

}  // namespace

Translations arithmetic_operators() {
  Translations table = {
      {"Identity", single(identity)},
      {"Dropout", dropout},
      {"Xor", plain(Primitive::not_equal)},
      {"Sum", variadic(Primitive::add)},
      {"Min", variadic(Primitive::min)},
      {"Max", variadic(Primitive::max)},
      {"Mean", single(average)},
      {"Reciprocal", single(reciprocal)},
      {"Cast", single(cast)},
      {"CastLike", single(cast_like)},
      {"BitCast", single(bit_cast)},
      {"CumSum", single(cumulative<Primitive::cumsum>)},
      {"CumProd", single(cumulative<Primitive::cumprod>)},
      {"Einsum", single(einsum)},
  };
  for (const auto& [op_type, primitive] : plain_namesakes) table.emplace(op_type, plain(primitive));
  for (const auto& [op_type, primitive] : bitwise_namesakes) table.emplace(op_type, plain(primitive));
  for (const auto& [op_type, primitive] : reduction_namesakes) table.emplace(op_type, reduction(primitive));
  return table;
}

}  // namespace fusible::onnx
