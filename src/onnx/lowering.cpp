#include "onnx/lowering.h"

#include <algorithm>
#include <cstddef>
#include <numbers>
#include <numeric>
#include <span>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "onnx/element_type.h"
#include "onnx/namesakes.h"

namespace fusible::onnx {
namespace {

std::string_view namesake(std::span<const Namesake> table, Primitive primitive) {
  const auto found = std::ranges::find(table, primitive, &Namesake::primitive);
  return found == table.end() ? "" : found->op_type;
}

class Lowering {
 public:
  Lowering(const Node& node, NodeWriter& out) : node_(node), out_(out), type_(out.graph().type(node.outputs.front())) {
    for (const ValueId input : node.inputs) inputs_.push_back(out.name(input));
  }

  std::string run() {
    switch (node_.primitive) {
      case Primitive::full:
        return full();
      case Primitive::sizes:
        return cast_sizes(shaped(attribute("values").sizes(), type_.dims()));
      case Primitive::iota:
        return cast_sizes(range(0, type_.dim(0), 1));
      default:
        break;
    }
    if (const auto op_type = namesake(reduction_namesakes, node_.primitive); !op_type.empty()) return reduce(op_type);
    if (const auto op_type = namesake(bitwise_namesakes, node_.primitive);
        !op_type.empty() && is_integer(type_.dtype)) {
      out_.require_opset(18, op_type);
      return out_.add(op_type, inputs_);
    }
    if (node_.primitive == Primitive::matmul && inputs_.size() > 2) throw Error("ONNX has no matmul with offsets");
    if (const auto op_type = namesake(plain_namesakes, node_.primitive); !op_type.empty()) {
      return out_.add(op_type, inputs_);
    }
    return other();
  }

 private:
  std::string other() {
    switch (node_.primitive) {
      case Primitive::rem:
        return out_.add("Mod", inputs_, {{"fmod", 1}});
      case Primitive::min:
        return out_.add("Min", inputs_);
      case Primitive::max:
        return out_.add("Max", inputs_);
      case Primitive::not_equal:
        return out_.add("Not", {out_.add("Equal", inputs_)});
      case Primitive::logical_xor:
        if (type_.dtype == DType::boolean) return out_.add("Xor", inputs_);
        out_.require_opset(18, "BitwiseXor");
        return out_.add("BitwiseXor", inputs_);
      case Primitive::shift_left:
      case Primitive::shift_right:
        return shift();
      case Primitive::exp2:
        return out_.add("Pow", {scalar(2, type_.dtype), inputs_[0]});
      case Primitive::log2:  // in f64, so that a power of two gives a whole number
        return cast(
            out_.add("Div", {out_.add("Log", {cast(inputs_[0], DType::f64)}), scalar(std::numbers::ln2, DType::f64)}),
            type_.dtype);
      case Primitive::log1p:
      case Primitive::expm1:
        return near_zero();
      case Primitive::atan2:
        return atan2();
      case Primitive::cast:
        return cast(inputs_[0], type_.dtype, is_f8(type_.dtype) ? attribute("saturate") : Datum());
      case Primitive::bitcast:
        out_.require_opset(26, "a bitcast");
        return out_.add("BitCast", inputs_, {{"to", type_.dtype}});
      case Primitive::reshape:
        return reshape(inputs_[0], type_.dims());
      case Primitive::transpose:
        return out_.add("Transpose", inputs_, {{"perm", attribute("perm")}});
      case Primitive::slice:
        return slice();
      case Primitive::concat:
        return out_.add("Concat", inputs_, {{"axis", axis()}});
      case Primitive::broadcast:
        return out_.add("Expand", {inputs_[0], out_.sizes(type_.dims())});
      case Primitive::pad:
        return pad();
      case Primitive::gather:
        return out_.add("Gather", inputs_, {{"axis", axis()}});
      case Primitive::take_along:
        return out_.add("GatherElements", inputs_, {{"axis", axis()}});
      case Primitive::unfold:
        return unfold();
      case Primitive::put_along:
        return put_along();
      case Primitive::argsort:
        return argsort();
      case Primitive::scatter:
        if (attribute("drop") == true) return dropping_scatter();
        return scatter(inputs_[0], inputs_[1], operand_type(1).count(), inputs_[2]);
      case Primitive::slice_scatter:
        return scatter(inputs_[0], range(attribute("start").size(), attribute("stop").size(), attribute("step").size()),
                       operand_type(1).dims()[axis()], inputs_[1]);
      case Primitive::cumsum:
        return out_.add("CumSum", {inputs_[0], scalar(attribute("axis"), DType::i64)});
      case Primitive::cumprod:
        out_.require_opset(26, "a cumprod");
        return out_.add("CumProd", {inputs_[0], scalar(attribute("axis"), DType::i64)});
      default:
        throw Error(fmt::format("ONNX has no operator for {}", to_string(node_.primitive)));
    }
  }

  [[nodiscard]] const Datum& attribute(std::string_view name) const { return node_.attributes[name]; }

  [[nodiscard]] const TensorType& operand_type(std::size_t index) const {
    return out_.graph().type(node_.inputs[index]);
  }

  /// From the first, as old opsets need it.
  [[nodiscard]] std::size_t axis() const {
    return static_cast<std::size_t>(attribute("axis").integer() + operand_type(0).rank());
  }

  std::string cast(const std::string& x, DType to, const Datum& saturate = {}) {
    out_.require_opset(first_opset(to), to_string(to));
    const Datum rounding = to == DType::f8e8m0 ? Datum("nearest") : Datum();
    return out_.add("Cast", {x}, {{"to", to}, {"saturate", saturate}, {"round_mode", rounding}});
  }

  // BitShift takes unsigned integers alone, and leaves open what a count past the width gives.
  std::string shift() {
    out_.require_opset(18, "a shift");
    const bool is_left = node_.primitive == Primitive::shift_left;
    const auto bits = [&](const std::string& x) { return cast(cast(x, DType::i64), DType::u64); };
    const auto mask_where = [&](const std::string& truth) { return bits(out_.add("Neg", {cast(truth, DType::i64)})); };
    const std::string count = bits(inputs_[1]);
    std::string x = bits(inputs_[0]);
    const bool keeps_sign = !is_left && is_signed(type_.dtype);
    const std::string sign =
        keeps_sign ? mask_where(out_.add("Less", {cast(inputs_[0], DType::i64), scalar(0, DType::i64)})) : "";
    if (keeps_sign) x = out_.add("BitwiseXor", {x, sign});
    x = out_.add("BitShift", {x, count}, {{"direction", is_left ? "LEFT" : "RIGHT"}});
    x = out_.add("BitwiseAnd", {x, mask_where(out_.add("Less", {count, scalar(64, DType::u64)}))});
    return cast(keeps_sign ? out_.add("BitwiseXor", {x, sign}) : x, type_.dtype);
  }

  // Kahan's: with u for `1 + x` or `exp(x)`, the quotient of `log(u)` and `u - 1` hides how u was rounded.
  std::string near_zero() {
    const bool is_log = node_.primitive == Primitive::log1p;
    const DType wide = type_.dtype == DType::f64 ? DType::f64 : DType::f32;
    const std::string x = cast(inputs_[0], wide);
    const std::string one = scalar(1, wide);
    const std::string u = is_log ? out_.add("Add", {x, one}) : out_.add("Exp", {x});
    std::string plain = out_.add("Log", {u});
    std::string inverse = out_.add("Sub", {u, one});
    if (!is_log) std::swap(plain, inverse);
    const std::string corrected = out_.add("Mul", {plain, out_.add("Div", {x, inverse})});
    const std::string result = out_.add("Where", {out_.add("Less", {out_.add("Abs", {x}), one}), corrected, plain});
    return cast(out_.add("Where", {out_.add("Equal", {u, one}), x, result}), type_.dtype);
  }

  std::string atan2() {
    const auto number = [&](double value) { return scalar(value, type_.dtype); };
    const auto where = [&](const std::string& truth, const std::string& then, const std::string& otherwise) {
      return out_.add("Where", {truth, then, otherwise});
    };
    // The reciprocal tells -0 from 0.
    const auto is_negative = [&](const std::string& x) {
      return out_.add("Less", {out_.add("Add", {x, out_.add("Reciprocal", {x})}), number(0)});
    };
    const std::string rise = out_.add("Abs", {inputs_[0]});
    const std::string run = out_.add("Abs", {inputs_[1]});
    const std::string diagonal = where(out_.add("Equal", {rise, number(0)}), rise, number(1));
    const std::string slope = where(out_.add("Equal", {rise, run}), diagonal, out_.add("Div", {rise, run}));
    const std::string acute = out_.add("Atan", {slope});
    const std::string angle = where(is_negative(inputs_[1]), out_.add("Sub", {number(std::numbers::pi), acute}), acute);
    return where(is_negative(inputs_[0]), out_.add("Neg", {angle}), angle);
  }

  std::string unfold() {
    const auto steps = [&](const Size& count, const Size& step) { return range(0, count * step, step); };
    const Size& windows = type_.dims()[axis()];
    const std::string starts = reshape(steps(windows, attribute("step").size()), {windows, 1});
    const std::string indices = out_.add("Add", {starts, steps(type_.dim(-1), attribute("dilation").size())});
    std::vector<std::int64_t> perm(type_.dims().size());
    std::iota(perm.begin(), perm.end(), 0);
    const auto within = perm.begin() + static_cast<std::ptrdiff_t>(axis()) + 1;
    std::rotate(within, within + 1, perm.end());
    return out_.add("Transpose", {out_.add("Gather", {inputs_[0], indices}, {{"axis", axis()}})}, {{"perm", perm}});
  }

  std::string put_along() {
    const std::string& combine = attribute("combine").string();
    if (combine != "replace")
      out_.require_opset(combine == "add" || combine == "mul" ? 16 : 18, "a scatter that combines");
    return out_.add("ScatterElements", inputs_,
                    {{"axis", axis()}, {"reduction", combine == "replace" ? Datum() : Datum(combine)}});
  }

  std::string argsort() {
    out_.require_opset(11, "a sort");
    const Attributes attributes{{"axis", axis()}, {"largest", attribute("descending").boolean() ? 1 : 0}};
    return out_.add("TopK", {inputs_[0], out_.sizes({attribute("count").size()})}, attributes, 2).back();
  }

  std::string cast_sizes(const std::string& x) { return type_.dtype == DType::i64 ? x : cast(x, type_.dtype); }

  std::string reshape(const std::string& x, const Shape& shape) {
    const bool may_be_empty =
        std::ranges::any_of(shape, [](const Size& size) { return size.constant().value_or(0) == 0; });
    const Datum allow_zero = may_be_empty && out_.opset() >= 14 ? Datum(1) : Datum();
    return out_.add("Reshape", {x, out_.sizes(shape)}, {{"allowzero", allow_zero}});
  }

  std::string shaped(const Shape& elements, const Shape& shape) {
    const std::string list = out_.sizes(elements);
    return shape.size() == 1 ? list : reshape(list, shape);
  }

  std::string scalar(const Datum& value, DType dtype, const std::vector<std::int64_t>& ones = {}) {
    const Size* size = value.get_if<Size>();
    if (size != nullptr && !size->is_constant()) {
      const std::string whole = shaped({*size}, Shape(ones.begin(), ones.end()));
      return dtype == DType::i64 ? whole : cast(whole, dtype);
    }
    Tensor tensor(dtype, ones);
    if (size != nullptr && !is_float(dtype)) {
      tensor.set_integer(0, size->offset());
    } else {
      tensor.set(0, value.number());
    }
    return out_.constant(tensor);
  }

  std::string full() {
    const Shape& dims = type_.dims();
    if (type_.count() == 1) return scalar(attribute("value"), type_.dtype, std::vector<std::int64_t>(dims.size(), 1));
    return out_.add("Expand", {scalar(attribute("value"), type_.dtype), out_.sizes(dims)});
  }

  std::string range(const Size& start, const Size& stop, const Size& step) {
    return out_.add("Range", {scalar(start, DType::i64), scalar(stop, DType::i64), scalar(step, DType::i64)});
  }

  std::string reduce(std::string_view op_type) {
    Shape axes = attribute("axis").sizes();
    for (Size& axis : axes) axis = axis + operand_type(0).rank();
    Attributes attributes = {{"keepdims", attribute("keep")}};
    if (out_.opset() >= (node_.primitive == Primitive::sum ? 13 : 18)) {
      return out_.add(op_type, {inputs_[0], out_.sizes(axes)}, attributes);
    }
    attributes.set("axes", axes);
    return out_.add(op_type, inputs_, attributes);
  }

  std::string slice() {
    const Size& step = attribute("step").size();
    Size stop = attribute("stop").size();
    const Shape starts = {attribute("start").size()};
    if (step.offset() < 0) {
      // To ONNX -1 is the last element. So the stop counts from the end, and an empty slice from -1 stops there too.
      const Size& length = operand_type(0).dims()[axis()];
      stop = stop - length;
      const bool may_be_empty = out_.graph().facts.less_equal(0, starts[0]) != Truth::yes && starts[0] != length - 1;
      if (may_be_empty) stop = max(stop, -1 - length * (starts[0] + 1));
    }
    const Shape axes = {static_cast<std::int64_t>(axis())};
    if (out_.opset() < 10 && step == 1 && starts[0].is_constant() && stop.is_constant()) {
      return out_.add("Slice", inputs_, {{"starts", starts}, {"ends", Shape{stop}}, {"axes", axes}});
    }
    out_.require_opset(10, "a slice with a step or a symbolic bound");
    return out_.add("Slice",
                    {inputs_[0], out_.sizes(starts), out_.sizes({stop}), out_.sizes(axes), out_.sizes({step})});
  }

  std::string pad() {
    out_.require_opset(11, "a new pad");
    const std::size_t rank = type_.dims().size();
    Shape amounts(2 * rank, 0);
    amounts[axis()] = attribute("before").size();
    amounts[rank + axis()] = attribute("after").size();
    return out_.add("Pad", {inputs_[0], out_.sizes(amounts), scalar(attribute("value"), type_.dtype)});
  }

  std::string scatter(const std::string& x, const std::string& indices, const Size& count, const std::string& updates) {
    Shape written = type_.dims();
    Shape spread(written.size(), 1);
    written[axis()] = spread[axis()] = count;
    const std::string positions = out_.add("Expand", {reshape(indices, spread), out_.sizes(written)});
    return out_.add("ScatterElements", {x, positions, reshape(updates, written)}, {{"axis", axis()}});
  }

  /// The updates whose index is outside the axis go to a spare place past its end.
  std::string dropping_scatter() {
    out_.require_opset(12, "a scatter that drops");
    const Size& length = type_.dims()[axis()];
    Shape spare = type_.dims();
    spare[axis()] = 1;
    const std::string zeros = out_.add("Expand", {scalar(0, type_.dtype), out_.sizes(spare)});
    const std::string longer = out_.add("Concat", {inputs_[0], zeros}, {{"axis", axis()}});
    const std::string given = cast(inputs_[1], DType::i64);
    const std::string end = scalar(length, DType::i64);
    // ONNX Runtime's Min errs on indices past 32 bits.
    const std::string below = out_.add("Where", {out_.add("Less", {given, end}), given, end});
    const std::string indices = out_.add("Where", {out_.add("Less", {given, scalar(0, DType::i64)}), end, below});
    return out_.add("Slice", {scatter(longer, indices, operand_type(1).count(), inputs_[2]), out_.sizes({0}),
                              out_.sizes({length}), out_.sizes({static_cast<std::int64_t>(axis())})});
  }

  const Node& node_;
  NodeWriter& out_;
  const TensorType& type_;
  NodeWriter::Names inputs_;
};

}  // namespace

std::string lower(const Node& node, NodeWriter& writer) { return Lowering(node, writer).run(); }

}  // namespace fusible::onnx
