// Type rules of the primitives that only move elements.
#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/inference.h"
#include "graph/primitives.h"
#include "graph/scalar.h"
#include "graph/shapes.h"

namespace fusible::infer {
namespace {

/// Exporters write "as far as it goes" as the limit of a 32-bit or 64-bit integer.
bool is_open_end(const Size& bound, const Size& length) {
  if (!bound.is_constant()) return false;
  const std::int64_t magnitude = bound.offset() < 0 ? -(bound.offset() + 1) : bound.offset();
  const bool is_limit_32 = magnitude == INT32_MAX || bound == -INT32_MAX;
  return magnitude >= INT64_MAX / 2 || (is_limit_32 && !length.is_constant());
}

/// 1 if a slice bound is negative, and so counts from the end, else 0. An unknown sign is decided as exporters' traces
/// do, with every symbol at least 1: `-t` is negative and `t - 1` is not.
Size counts_from_end(const Size& bound, const SizeFacts& facts) {
  if (const Truth negative = facts.less(bound, 0); negative != Truth::unknown) return negative == Truth::yes ? 1 : 0;
  SizeFacts positive = facts;
  for (const std::string& symbol : bound.symbols()) {
    if (facts.range(Size::symbol(symbol)).most != 0) positive.bound(symbol, {.least = 1});
  }
  if (const Truth negative = positive.less(bound, 0); negative != Truth::unknown) return negative == Truth::yes ? 1 : 0;
  return min(max(-bound, 0), 1);
}

/// A bound as an index from `first` to `length + first`, where `first` is 0, or -1 for a slice that runs backwards.
Size clamp_bound(const Size& given, const Size& length, std::int64_t first, const SizeFacts& facts) {
  const Size last = length + first;
  if (is_open_end(given, length)) return given.offset() > 0 ? last : first;
  const Size bound = facts.simplify(given);
  const Size from_end = counts_from_end(bound, facts);
  if (from_end == 1) return facts.simplify(length - min(length - first, max(-bound, -first)));
  return facts.simplify(min(max(bound + from_end * length, first), last));
}

/// Brings `axis`, `start`, `stop` and `step` to the normal form, and gives the shape of the slice.
Shape normalise_slice(Attributes& attributes, const TensorType& x, const SizeFacts& facts) {
  Shape shape = x.dims();
  Size& length = shape[normalise_axis(attributes, x)];
  const std::int64_t step = defaulted(attributes, "step", 1).integer();
  if (step == 0) throw Error("the step is 0");
  const std::int64_t first = step > 0 ? 0 : -1;
  const Size start =
      clamp_bound(defaulted(attributes, "start", step > 0 ? INT64_MIN : INT64_MAX).size(), length, first, facts);
  const Size stop =
      clamp_bound(defaulted(attributes, "stop", step > 0 ? INT64_MAX : INT64_MIN).size(), length, first, facts);
  // A slice that starts before the first element is empty. In a call, its -1 would mean the last.
  attributes.set("start", start == -1 ? Size(0) : start);
  attributes.set("stop", start == -1 ? Size(0) : stop);
  const Size distance = step > 0 ? stop - start : start - stop;
  const Size stride = step > 0 ? Size(step) : -Size(step);
  length = facts.simplify(ceil_div(distance == length ? length : max(distance, 0), stride));
  return shape;
}

Shape gathered_shape(Operands operands, Attributes& attributes) {
  check_indices(*operands[1]);
  Shape shape = operands[0]->dims();
  const auto axis = static_cast<std::ptrdiff_t>(normalise_axis(attributes, *operands[0]));
  shape.insert(shape.erase(shape.begin() + axis), operands[1]->dims().begin(), operands[1]->dims().end());
  return shape;
}

void check_updates(const TensorType& x, const TensorType& updates, const Shape& wanted, const SizeFacts& facts) {
  check_same_dtype(x, updates);
  const auto may_agree = [&](const Size& a, const Size& b) { return facts.equal(a, b) != Truth::no; };
  if (!std::ranges::equal(updates.dims(), wanted, may_agree)) {
    throw Error(fmt::format("the updates are {}, but replace {}", shape_text(updates.dims()), shape_text(wanted)));
  }
}

/// What is left of `count` for the -1 in a shape whose other sizes multiply to `others`.
Size missing_size(const Size& count, const Size& others, const SizeFacts& facts) {
  if (others == 0) throw Error("a shape with -1 cannot also have a 0");
  const std::optional<Size> quotient = exact_div(count, others);
  return facts.simplify(quotient ? *quotient : floor_div(count, others));
}

}  // namespace

TensorType reshape(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  const TensorType& x = *operands[0];
  Shape shape = simplified(required(attributes, "shape"), facts);
  const Size count = x.count();
  if (const auto missing = std::ranges::find(shape, -1); missing != shape.end()) {
    *missing = 1;
    check_not_negative(shape, facts);
    *missing = missing_size(count, product(shape), facts);
  }
  check_not_negative(shape, facts);
  if (facts.equal(count, product(shape)) == Truth::no) {
    throw Error(fmt::format("cannot give {} the shape {}", to_string(x), to_string(attributes["shape"])));
  }
  attributes.set("shape", shape);
  return {x.dtype, std::move(shape)};
}

TensorType transpose(Operands operands, Attributes& attributes, const SizeFacts& /*facts*/) {
  const TensorType& x = *operands[0];
  Extents reversed(x.dims().size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  Extents perm = attributes["perm"].is_none() ? reversed : attributes["perm"].integers();
  Shape shape;
  shape.reserve(perm.size());
  for (std::int64_t& axis : perm) {
    axis = static_cast<std::int64_t>(axis_index(axis, reversed.size()));
    shape.push_back(x.dim(axis));
  }
  if (!std::ranges::is_permutation(perm, reversed)) {
    throw Error(fmt::format("{} is no order of the axes of {}", to_string(attributes["perm"]), to_string(x)));
  }
  attributes.set("perm", perm);
  return {x.dtype, std::move(shape)};
}

TensorType slice(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  return {operands[0]->dtype, normalise_slice(attributes, *operands[0], facts)};
}

TensorType concat(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  const TensorType& first = *operands[0];
  const std::size_t axis = normalise_axis(attributes, first);
  Shape shape = first.dims();
  for (const TensorType* part : operands.subspan(1)) {
    check_same_dtype(first, *part);
    bool fits = part->rank() == first.rank();
    for (std::size_t i = 0; fits && i < shape.size(); ++i) {
      const Size& size = part->dims()[i];
      fits = i == axis || facts.equal(shape[i], size) != Truth::no;
      if (i == axis) {
        shape[i] = shape[i] + size;
      } else if (size.is_constant()) {
        shape[i] = size;
      }
    }
    if (!fits)
      throw Error(fmt::format("cannot join {} and {} along axis {}", to_string(first), to_string(*part), axis));
  }
  shape[axis] = facts.simplify(shape[axis]);
  return {first.dtype, std::move(shape)};
}

TensorType broadcast(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  Shape shape = simplified(required(attributes, "shape"), facts);
  std::ranges::replace(shape, Size(-1), Size(1));
  check_not_negative(shape, facts);
  shape = broadcast_shapes(shape, operands[0]->dims(), facts);
  attributes.set("shape", shape);
  return {operands[0]->dtype, std::move(shape)};
}

TensorType pad(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  Shape shape = operands[0]->dims();
  Size& length = shape[normalise_axis(attributes, *operands[0])];
  for (const std::string_view side : {"before", "after"}) {
    const Size amount = facts.simplify(defaulted(attributes, side, 0).size());
    attributes.set(side, amount);
    length = facts.simplify(length + amount);
  }
  check_not_negative(shape, facts);
  attributes.set("value", as_element(defaulted(attributes, "value", 0), operands[0]->dtype));
  return {operands[0]->dtype, std::move(shape)};
}

TensorType gather(Operands operands, Attributes& attributes, const SizeFacts& /*facts*/) {
  return {operands[0]->dtype, gathered_shape(operands, attributes)};
}

TensorType unfold(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  Shape shape = operands[0]->dims();
  Size& length = shape[normalise_axis(attributes, *operands[0])];
  const Size size = facts.simplify(required(attributes, "size").size());
  attributes.set("size", size);
  const std::int64_t step = defaulted(attributes, "step", 1).integer();
  const std::int64_t dilation = defaulted(attributes, "dilation", 1).integer();
  if (step < 1 || dilation < 1 || facts.less(0, size) == Truth::no) {
    throw Error("a window's size, step and dilation must be positive");
  }
  const Size span = (size - 1) * dilation + 1;
  if (facts.less(length, span) == Truth::yes) {
    throw Error(fmt::format("a window over {} elements does not fit in {}", to_string(span), to_string(length)));
  }
  length = facts.simplify(floor_div(length - span + step, step));
  shape.push_back(size);
  return {operands[0]->dtype, std::move(shape)};
}

TensorType take_along(Operands operands, Attributes& attributes, const SizeFacts& /*facts*/) {
  check_indices(*operands[1]);
  normalise_axis(attributes, *operands[0]);
  if (operands[0]->rank() != operands[1]->rank()) {
    throw Error(fmt::format("{} and its indices {} differ in rank", to_string(*operands[0]), to_string(*operands[1])));
  }
  return {operands[0]->dtype, operands[1]->shape};
}

TensorType put_along(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  const TensorType& x = *operands[0];
  const TensorType& indices = *operands[1];
  check_updates(x, *operands[2], take_along(operands, attributes, facts).dims(), facts);
  for (int axis = -x.rank(); axis < 0; ++axis) {
    if (attributes["axis"] != axis && facts.less(x.dim(axis), indices.dim(axis)) == Truth::yes) {
      throw Error(fmt::format("the indices {} reach past {}", to_string(indices), to_string(x)));
    }
  }
  defaulted(attributes, "combine", "replace");
  combining_primitive(attributes);
  return {x.dtype, x.shape};
}

TensorType scatter(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  check_updates(*operands[0], *operands[2], gathered_shape(operands, attributes), facts);
  if (const Datum* drop = attributes.find("drop"); drop != nullptr && !drop->boolean()) {
    attributes = {{"axis", attributes["axis"]}};
  }
  return {operands[0]->dtype, operands[0]->shape};
}

TensorType slice_scatter(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  check_updates(*operands[0], *operands[1], normalise_slice(attributes, *operands[0], facts), facts);
  return {operands[0]->dtype, operands[0]->shape};
}

TensorType argsort(Operands operands, Attributes& attributes, const SizeFacts& facts) {
  Shape shape = operands[0]->dims();
  Size& length = shape[normalise_axis(attributes, *operands[0])];
  attributes.set("descending", defaulted(attributes, "descending", false).boolean());
  const Size count = facts.simplify(defaulted(attributes, "count", length).size());
  if (facts.less(count, 0) == Truth::yes || facts.less(length, count) == Truth::yes) {
    throw Error(fmt::format("cannot take the first {} of {} elements", to_string(count), to_string(length)));
  }
  attributes.set("count", count);
  length = count;
  return {DType::i64, std::move(shape)};
}

}  // namespace fusible::infer
