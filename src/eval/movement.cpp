// The primitives that only move elements. Each lists the offsets that it reads or writes.
#include <algorithm>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include "eval/operation.h"
#include "fusible/diagnostic.h"

namespace fusible {
namespace {

void copy_element(Tensor& to, std::int64_t target, const Tensor& from, std::int64_t source) {
  const std::int64_t width = bit_width(from.dtype()) / 8;
  if (width == 0) {
    to.set(target, from.at(source));
  } else {
    std::memcpy(&to.bytes()[target * width], &from.bytes()[source * width], width);
  }
}

Tensor read_at(const Tensor& x, const Extents& offsets, Extents extents) {
  Tensor result(x.dtype(), std::move(extents));
  for (std::int64_t i = 0; i < result.count(); ++i) copy_element(result, i, x, offsets[i]);
  return result;
}

std::int64_t checked_index(std::int64_t index, std::int64_t length) {
  if (index < -length || index >= length) {
    throw Error(fmt::format("the index {} is out of range for an axis of size {}", index, length));
  }
  return index < 0 ? index + length : index;
}

/// The part of a tensor at some indices of one axis.
struct Selection {
  Extents extents;
  Extents offsets;
};

Selection select(const Extents& whole, std::size_t axis, const Extents& indices, const Extents& index_extents) {
  const Extents strides = dense_strides(whole);
  Selection part{whole, {}};
  part.extents.insert(part.extents.erase(part.extents.begin() + static_cast<std::ptrdiff_t>(axis)),
                      index_extents.begin(), index_extents.end());
  for (const std::int64_t outer : strided_offsets(std::span(whole).first(axis), strides)) {
    for (const std::int64_t index : indices) {
      const std::int64_t first = outer + checked_index(index, whole[axis]) * strides[axis];
      for (std::int64_t i = 0; i < strides[axis]; ++i) part.offsets.push_back(first + i);
    }
  }
  return part;
}

Selection select_range(const Extents& whole, std::size_t axis, std::int64_t start, std::int64_t stop,
                       std::int64_t step = 1) {
  const Extents count{std::max<std::int64_t>(ceil_div(stop - start, step).offset(), 0)};
  return select(whole, axis, strided_offsets(count, Extents{step}, start), count);
}

/// What a slice or a gather reads, and what its scatter writes.
Selection selection_of(const Operation& operation) {
  const Extents& whole = operation.operands[0].shape();
  if (operation.node.attributes.find("step") != nullptr) {
    return select_range(whole, operation.axis(), operation.integer("start"), operation.integer("stop"),
                        operation.integer("step"));
  }
  const Tensor& given = operation.operands[1];
  Extents indices(given.count());
  for (std::int64_t i = 0; i < given.count(); ++i) indices[i] = given.integer_at(i);
  return select(whole, operation.axis(), indices, given.shape());
}

Tensor read_part(const Tensor& x, const Selection& part) { return read_at(x, part.offsets, part.extents); }

void write_part(Tensor& whole, const Selection& part, const Tensor& elements) {
  if (elements.shape() != part.extents) {
    throw Error(fmt::format("{} does not fit the place of {}", shape_text(shape_of(elements.shape())),
                            shape_text(shape_of(part.extents))));
  }
  for (std::int64_t i = 0; i < elements.count(); ++i) copy_element(whole, part.offsets[i], elements, i);
}

Tensor transpose(const Tensor& x, const Extents& perm) {
  const Extents dense = dense_strides(x.shape());
  Extents extents;
  Extents strides;
  for (const std::int64_t axis : perm) {
    extents.push_back(x.shape()[axis]);
    strides.push_back(dense[axis]);
  }
  return read_at(x, strided_offsets(extents, strides), extents);
}

/// A negative amount cuts elements off.
Tensor pad(const Operation& operation) {
  const Tensor& x = operation.operands[0];
  const std::size_t axis = operation.axis();
  const std::int64_t before = operation.integer("before");
  Extents extents = x.shape();
  extents[axis] += before + operation.integer("after");
  Tensor result = filled(operation, extents, operation.node.attributes["value"]);
  const std::int64_t start = std::max<std::int64_t>(before, 0);
  const std::int64_t stop = std::min(before + x.shape()[axis], extents[axis]);
  write_part(result, select_range(extents, axis, start, stop), sliced(x, axis, start - before, stop - before));
  return result;
}

Tensor unfold(const Operation& operation) {
  const Tensor& x = operation.operands[0];
  const std::size_t axis = operation.axis();
  const std::int64_t step = operation.integer("step");
  const std::int64_t span = (operation.integer("size") - 1) * operation.integer("dilation") + 1;
  if (span < 1 || span > x.shape()[axis]) {
    throw Error(fmt::format("a window over {} elements does not fit in {}", span, x.shape()[axis]));
  }
  Extents extents = x.shape();
  Extents strides = dense_strides(extents);
  extents[axis] = (extents[axis] - span) / step + 1;
  extents.push_back(operation.integer("size"));
  strides.push_back(strides[axis] * operation.integer("dilation"));
  strides[axis] *= step;
  return read_at(x, strided_offsets(extents, strides), extents);
}

/// The updates whose index is outside the axis go to a spare place past its end.
Tensor dropping_scatter(const Operation& operation) {
  const Tensor& x = operation.operands[0];
  const Tensor& given = operation.operands[1];
  const std::size_t axis = operation.axis();
  const std::int64_t length = x.shape()[axis];
  Extents indices(given.count());
  for (std::int64_t i = 0; i < given.count(); ++i) {
    indices[i] = given.integer_at(i) >= 0 ? std::min(given.integer_at(i), length) : length;
  }
  Extents extents = x.shape();
  ++extents[axis];
  Tensor longer(x.dtype(), extents);
  write_part(longer, select_range(extents, axis, 0, length), x);
  write_part(longer, select(extents, axis, indices, given.shape()), operation.operands[2]);
  return sliced(longer, axis, 0, length);
}

Tensor scatter(const Operation& operation) {
  if (operation.node.attributes["drop"] == true) return dropping_scatter(operation);
  Tensor result = operation.operands.front().clone();
  write_part(result, selection_of(operation), operation.operands.back());
  return result;
}

}  // namespace

Extents offsets_along(const Extents& whole, const Tensor& indices, std::size_t axis) {
  Extents strides = dense_strides(whole);
  for (std::size_t i = 0; i < strides.size(); ++i) {
    if (i != axis && indices.shape()[i] > 0) checked_index(indices.shape()[i] - 1, whole[i]);
  }
  const std::int64_t stride = std::exchange(strides[axis], 0);
  Extents offsets = strided_offsets(indices.shape(), strides);
  for (std::int64_t i = 0; i < indices.count(); ++i) {
    offsets[i] += checked_index(indices.integer_at(i), whole[axis]) * stride;
  }
  return offsets;
}

Tensor concatenated(std::span<const Tensor> parts, std::size_t axis) {
  Extents extents = parts.front().shape();
  for (const Tensor& part : parts.subspan(1)) extents[axis] += part.shape()[axis];
  Tensor result(parts.front().dtype(), extents);
  std::int64_t start = 0;
  for (const Tensor& part : parts) {
    write_part(result, select_range(extents, axis, start, start + part.shape()[axis]), part);
    start += part.shape()[axis];
  }
  return result;
}

Tensor sliced(const Tensor& x, std::size_t axis, std::int64_t start, std::int64_t stop) {
  return read_part(x, select_range(x.shape(), axis, start, stop));
}

Tensor run_movement(const Operation& operation) {
  const Tensor& x = operation.operands[0];
  switch (operation.node.primitive) {
    case Primitive::reshape:
      return x.reshaped(operation.extents("shape"));
    case Primitive::transpose:
      return transpose(x, operation.extents("perm"));
    case Primitive::broadcast: {
      const Extents extents = operation.extents("shape");
      return read_at(x, strided_offsets(extents, broadcast_strides(x.shape(), extents)), extents);
    }
    case Primitive::concat:
      return concatenated(operation.operands, operation.axis());
    case Primitive::pad:
      return pad(operation);
    case Primitive::unfold:
      return unfold(operation);
    case Primitive::take_along: {
      const Tensor& indices = operation.operands[1];
      return read_at(x, offsets_along(x.shape(), indices, operation.axis()), indices.shape());
    }
    case Primitive::scatter:
    case Primitive::slice_scatter:
      return scatter(operation);
    default:
      return read_part(x, selection_of(operation));
  }
}

}  // namespace fusible
