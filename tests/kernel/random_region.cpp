#include "random_region.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "graph/builder.h"
#include "graph/shapes.h"

namespace fusible::test {
namespace {

constexpr std::int64_t most_elements = 6000;

class RegionMaker {
 public:
  RegionMaker(unsigned seed, Numerics numerics)
      : random_(seed), is_exact_(numerics == Numerics::exact), builder_(sample_.graph) {
    sample_.sizes = {{"t", pick<int>({0, 1, 2, 3, 5, 8, 17})}, {"n", pick<int>({0, 1, 4, 7, 16, 40, 133, 512})}};
  }

  Sample make() && {
    values_.push_back(input(some_dtype(), some_shape()));
    for (int steps = 2 + below(9), tries = 0; steps > 0 && tries < 100; ++tries) steps -= try_step() ? 1 : 0;
    for (const ValueId value : values_) {
      if (graph().producer(value) == nullptr || graph()[value].output_count > 0) continue;
      if (graph()[value].users.empty() || chance(6)) graph().add_output("y" + std::to_string(value.index), value);
    }
    if (graph().outputs().empty()) graph().add_output("y", values_.back());
    graph().remove_unused();
    return std::move(sample_);
  }

 private:
  using enum Primitive;

  int below(std::int64_t count) { return static_cast<int>(random_() % std::max<std::int64_t>(count, 1)); }
  bool chance(int one_in) { return below(one_in) == 0; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }

  Graph& graph() { return sample_.graph; }
  Shape dims(ValueId x) { return graph().type(x).dims(); }
  DType dtype(ValueId x) { return graph().type(x).dtype; }
  std::int64_t now(const Size& size) { return size.evaluate(sample_.sizes); }
  std::int64_t length(ValueId x, int axis) { return now(graph().type(x).dim(axis)); }
  int some_axis(ValueId x) { return chance(2) ? -1 : -1 - below(graph().type(x).rank()); }
  ValueId recent() { return values_[values_.size() - 1 - (chance(3) ? below(std::ssize(values_)) : 0)]; }
  ValueId make(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes = {}) {
    return builder_.add(primitive, std::move(inputs), std::move(attributes));
  }

  DType some_dtype() {
    using enum DType;
    if (!is_exact_) return f32;
    if (!chance(3)) return pick<DType>({f32, f32, f16, bf16});
    return pick<DType>(
        {f8e4m3, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f4e2m1, i64, i32, i16, i8, int4, u32, u16, u8, uint4, boolean});
  }

  Size some_size() {
    if (chance(4)) return pick<Size>({Size::symbol("t"), Size::symbol("t"), Size::symbol("n"), 2 * Size::symbol("n")});
    return chance(60) ? 0
                      : pick<int>({1, 2, 2, 3, 4, 5, 6, 8, 8, 12, 16, 24, 32, 33, 64, 96, 128, 250, 768, 1001, 2048});
  }

  Shape some_shape() {
    for (;;) {
      Shape shape(1 + below(4));
      for (Size& size : shape) size = some_size();
      std::int64_t count = 1;
      for (const Size& size : shape) count *= std::max<std::int64_t>(now(size), 1);
      if (count <= most_elements) return shape;
    }
  }

  // Some order of the axes, some of them with gaps.
  Shape some_strides(const Shape& shape) {
    std::vector<std::int64_t> order = some_order(shape.size());
    if (chance(2)) std::ranges::sort(order, std::greater{});
    Shape strides(shape.size());
    Size reach = chance(5) ? 2 : 1;
    for (const std::int64_t axis : order) {
      strides[axis] = reach;
      reach = reach * shape[axis] + pick<int>({0, 0, 1, 8});
    }
    return strides;
  }

  std::vector<std::int64_t> some_order(std::size_t count) {
    std::vector<std::int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = count; i > 1; --i) std::swap(order[i - 1], order[below(i)]);
    return order;
  }

  ValueId input(Tensor tensor, const Shape& shape) {
    const Shape strides = bit_width(tensor.dtype()) >= 8 && chance(5) ? some_strides(shape) : Shape{};
    const DType type = sample_.inputs.emplace_back(std::move(tensor)).dtype();
    return graph().add_input("x" + std::to_string(sample_.inputs.size()), {type, shape, strides});
  }

  ValueId input(DType type, const Shape& shape) {
    if (now(product(shape)) > most_elements) throw Error("too large");
    const double most = type == DType::boolean ? 1 : is_exact_ ? 5 : 1.5;
    const double least = !is_exact_ ? 0.5 : is_signed(type) ? -most : 0;
    return input(random_tensor(random_, type, extents_of(shape, sample_.sizes), least, most), shape);
  }

  ValueId indices(const Shape& shape, std::int64_t extent) {
    if (extent == 0) throw Error("there is nothing to index");
    const DType type = pick<DType>({DType::i64, DType::i32});
    return input(random_tensor(random_, type, extents_of(shape, sample_.sizes), -extent, extent - 1), shape);
  }

  // A value of the type of x that broadcasts with it.
  ValueId partner(ValueId x) {
    if (chance(8)) return builder_.scalar(pick<double>({0.5, 2, 3}), dtype(x));
    if (const ValueId other = values_[below(std::ssize(values_))]; !chance(3) && broadcasts(other, x)) {
      return dtype(other) == dtype(x) ? other : make(cast, {other}, {{"to", dtype(x)}});
    }
    Shape shape = dims(x);
    shape.erase(shape.begin(), shape.begin() + below(std::ssize(shape)));
    for (Size& size : shape) size = chance(4) ? 1 : size;
    return input(dtype(x), shape);
  }

  bool broadcasts(ValueId a, ValueId b) {
    for (int axis = -std::min(graph().type(a).rank(), graph().type(b).rank()); axis < 0; ++axis) {
      const Size& left = graph().type(a).dim(axis);
      const Size& right = graph().type(b).dim(axis);
      if (left != right && left != 1 && right != 1) return false;
    }
    return true;
  }

  ValueId pointwise(ValueId x) {
    if (!is_exact_ && chance(3)) return make(pick<Primitive>({sqrt, sigmoid, tanh, erf}), {x});
    if (!is_exact_) return make(pick<Primitive>({add, mul, div, min, max}), {x, partner(x)});
    switch (below(8)) {
      case 0:
        return make(pick<Primitive>({neg, abs, floor, ceil, round, sqrt, isnan, logical_not}), {x});
      case 1:
        return make(cast, {x}, {{"to", some_dtype()}, {"saturate", chance(2)}});
      case 2: {
        const ValueId condition = make(pick<Primitive>({less, greater_equal, not_equal}), {x, partner(x)});
        const ValueId otherwise = partner(x);
        if (!broadcasts(otherwise, condition)) throw Error("the partners differ in length");
        return make(select, {condition, x, otherwise});
      }
      case 3:  // the sign of a zero depends on the order of a maximum
        return make(pick<Primitive>({div, rem}), {x, make(abs, {partner(x)})});
      case 4:
        if (!is_float(dtype(x))) {
          const ValueId count = chance(2) ? make(rem, {partner(x), builder_.scalar(7, dtype(x))}) : partner(x);
          return make(pick<Primitive>({logical_and, logical_xor, shift_left, shift_right}), {x, count});
        }
        [[fallthrough]];
      default:
        return make(pick<Primitive>({add, sub, mul, min, max}), {x, partner(x)});
    }
  }

  ValueId reduced(ValueId x, bool keep) {
    std::vector<std::int64_t> axes{some_axis(x)};
    if (chance(4)) axes.push_back(some_axis(x));
    return make(pick<Primitive>({sum, mean, reduce_max, reduce_min}), {x}, {{"axis", axes}, {"keep", keep}});
  }

  ValueId normalised(ValueId x) {
    const ValueId statistic = reduced(x, true);
    if (chance(4)) values_.push_back(statistic);
    return make(is_exact_ ? sub : div, {x, statistic});
  }

  ValueId reshaped(ValueId x) {
    Shape shape = dims(x);
    const auto at = shape.end() + some_axis(x);
    const int factor = pick<int>({1, 2, 2, 3, 4, 8, 16});
    if (chance(6)) {
      std::ranges::reverse(shape);
    } else if (const std::optional<Size> rest = exact_div(*at, factor); rest && !chance(3)) {
      const bool is_inner = !chance(3);
      *at = is_inner ? factor : *rest;
      shape.insert(at, is_inner ? *rest : factor);
    } else if (at != shape.begin()) {
      at[-1] = at[-1] * *at;
      shape.erase(at);
    }
    return make(reshape, {x}, {{"shape", shape}});
  }

  Attributes some_range(ValueId x) {
    const int axis = some_axis(x);
    const Size half = floor_div(graph().type(x).dim(axis), 2);
    if (chance(3)) return {{"axis", axis}, {chance(2) ? "start" : "stop", half}};
    if (chance(3)) return {{"axis", axis}, {"start", below(2)}, {"step", 2}};
    if (chance(4)) return {{"axis", axis}, {"step", pick<int>({-1, -1, -2})}};
    return {{"axis", axis}, {"start", below(4)}, {"stop", -1 - below(3)}, {"step", pick<int>({1, 1, 3})}};
  }

  ValueId joined(ValueId x) {
    const int axis = some_axis(x);
    Shape shape = dims(x);
    if (chance(2)) shape.end()[axis] = some_size();
    std::vector<ValueId> parts{x,
                               chance(2) ? input(dtype(x), shape) : make(slice, {x}, {{"axis", axis}, {"step", -1}})};
    if (chance(4)) parts.push_back(x);
    if (chance(2)) std::swap(parts[0], parts[1]);
    return make(concat, parts, {{"axis", axis}});
  }

  // Two halves, or the even and the odd elements, mixed and perhaps put together again.
  ValueId paired(ValueId x) {
    const int axis = some_axis(x);
    const std::optional<Size> half = exact_div(graph().type(x).dim(axis), 2);
    if (!half) throw Error("the length is odd");
    const bool alternates = chance(2);
    const auto part = [&](int which) {
      return make(slice, {x},
                  alternates ? Attributes{{"axis", axis}, {"start", which}, {"step", 2}}
                             : Attributes{{"axis", axis}, {"start", *half * which}, {"stop", *half * (which + 1)}});
    };
    const std::vector<ValueId> parts{part(0), part(1)};
    const ValueId mixed = make(mul, parts);
    return chance(2) ? mixed : make(concat, {mixed, make(add, parts)}, {{"axis", axis}});
  }

  ValueId scattered(ValueId x) {
    const int axis = some_axis(x);
    const std::int64_t extent = length(x, axis);
    std::vector<std::int64_t> places = some_order(extent);
    places.resize(below(extent + 1));
    for (std::int64_t& place : places) place -= chance(3) ? extent : 0;
    const ValueId where =
        input(Tensor::of(DType::i64, {std::ssize(places)}, {places.begin(), places.end()}), {std::ssize(places)});
    const ValueId old = make(gather, {x, where}, {{"axis", axis}});
    const ValueId updates = chance(2) ? input(dtype(x), dims(old)) : normalised(old);
    return make(scatter, {chance(2) ? x : input(dtype(x), dims(x)), where, updates}, {{"axis", axis}});
  }

  ValueId indexed(ValueId x) {
    const int axis = some_axis(x);
    Shape shape = dims(x);
    switch (below(8)) {
      case 5:
        if (length(x, axis) < 5) throw Error("a window may not fit");
        return make(unfold, {x},
                    {{"axis", axis}, {"size", 1 + below(3)}, {"step", 1 + below(2)}, {"dilation", 1 + below(2)}});
      case 6: {
        if (!is_exact_) throw Error("a last bit could change the order");
        const Datum count = chance(3) ? Datum() : Datum(1 + below(std::min<std::int64_t>(length(x, axis), 3)));
        if (length(x, axis) == 0 || length(x, axis) > 100) throw Error("there is nothing to sort, or too much");
        const ValueId order = make(argsort, {x}, {{"axis", axis}, {"descending", chance(2)}, {"count", count}});
        return chance(2) ? order : make(take_along, {x, order}, {{"axis", axis}});
      }
      case 7:
        shape.end()[axis] = pick<int>({1, 3, 17});
        return make(put_along, {x, indices(shape, length(x, axis)), input(dtype(x), shape)},
                    {{"axis", axis}, {"combine", pick<std::string>({"add", "min", "max"})}});
      case 0:
        shape.end()[axis] = some_size();
        return make(take_along, {x, indices(shape, length(x, axis))}, {{"axis", axis}});
      case 1:
        return scattered(x);
      case 2: {
        const Attributes range = some_range(x);
        return make(slice_scatter, {x, input(dtype(x), dims(make(slice, {x}, range)))}, range);
      }
      default:
        return make(gather, {x, indices(Shape(below(3), pick<int>({1, 3, 8})), length(x, axis))}, {{"axis", axis}});
    }
  }

  ValueId step(ValueId x) {
    // clang-format off
    switch (below(20)) {
      case 0: case 1: return reduced(x, chance(2));
      case 2: case 3: case 4: return normalised(x);
      case 5: case 6: return reshaped(x);
      case 7: return make(transpose, {x}, {{"perm", some_order(dims(x).size())}});
      case 8: return make(slice, {x}, some_range(x));
      case 9: return joined(x);
      case 10: return paired(x);
      case 11: return make(pad, {x}, {{"axis", some_axis(x)}, {"before", pick<int>({0, 0, 1, 8})}, {"after", below(9)}, {"value", 1}});
      case 12: case 13: return indexed(x);
      case 14: return chance(2) ? make(pick<Primitive>({cumsum, cumsum, cummax}), {x}, {{"axis", some_axis(x)}}) : make(matmul, {x, input(dtype(x), {graph().type(x).dim(-1), some_size()})});
      default: return pointwise(x);
    }
    // clang-format on
  }

  bool try_step() {
    const ValueId x = recent();
    if (dims(x).empty()) return false;
    try {
      const ValueId value = step(x);
      const auto is_weight = [&](NodeId node) { return graph()[node].primitive == weight; };
      const std::vector<NodeId>& added = builder_.added();
      const bool has_weight = std::any_of(added.begin() + checked_, added.end(), is_weight);
      checked_ = std::ssize(added);
      if (has_weight || now(graph().type(value).count()) > most_elements || dims(value).size() > 6) return false;
      values_.push_back(value);
      return true;
    } catch (const Error&) {
      return false;  // the operands did not fit
    }
  }

  std::mt19937 random_;
  bool is_exact_;
  Sample sample_;
  Builder builder_;
  std::vector<ValueId> values_;
  std::ptrdiff_t checked_ = 0;  // of the builder's nodes
};

}  // namespace

Sample random_region(unsigned seed, Numerics numerics) { return RegionMaker(seed, numerics).make(); }

}  // namespace fusible::test
