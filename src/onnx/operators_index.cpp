#include <cstddef>
#include <span>
#include <utility>

#include "onnx/operators.h"

// Indexing over several axes is indexing of a flattened tensor.
namespace fusible::onnx {
namespace {

Shape joined(Shape front, std::span<const Size> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

ValueId index_constant(const Call& call, const Size& size) { return call.builder().sizes({size}, {}); }

/// A negative index counts from the end.
ValueId from_start(const Call& call, ValueId given, const Size& length) {
  const ValueId index = call.cast(given, DType::i64);
  const ValueId negative = call.add(Primitive::less, {index, index_constant(call, 0)});
  return call.add(Primitive::select,
                  {negative, call.add(Primitive::add, {index, index_constant(call, length)}), index});
}

/// 0, 1, 2... along one axis of `dims`.
ValueId coordinate(const Call& call, const Shape& dims, std::size_t axis) {
  Shape spread(dims.size(), 1);
  spread[axis] = dims[axis];
  return call.reshape(call.add(Primitive::iota, {}, {{"length", dims[axis]}, {"dtype", DType::i64}}), spread);
}

ValueId is_within(const Call& call, ValueId index, const Size& length) {
  return call.add(Primitive::logical_and, {call.add(Primitive::greater_equal, {index, index_constant(call, 0)}),
                                           call.add(Primitive::less, {index, index_constant(call, length)})});
}

/// The row-major position of the coordinates in the leading axes of `dims`. If one of them is out of range, so is the
/// position: it would else be that of another element.
ValueId flat_position(const Call& call, std::span<const ValueId> coordinates, const Shape& dims) {
  ValueId position = coordinates.front();
  ValueId is_valid = is_within(call, position, dims.front());
  for (std::size_t axis = 1; axis < coordinates.size(); ++axis) {
    position = call.add(Primitive::mul, {position, index_constant(call, dims[axis])});
    position = call.add(Primitive::add, {position, coordinates[axis]});
    is_valid = call.add(Primitive::logical_and, {is_valid, is_within(call, coordinates[axis], dims[axis])});
  }
  const ValueId past_the_end = index_constant(call, product(std::span(dims).first(coordinates.size())));
  return call.add(Primitive::select, {is_valid, position, past_the_end});
}

struct FlatIndexing {
  ValueId rows;  // the data, with the indexed axes as one
  ValueId positions;
};

/// The last axis of the indices holds the coordinates that follow the batch axes.
FlatIndexing flatten_tuples(const Call& call, std::size_t batch_axes) {
  const Shape dims = call.dims(call.operand(0));
  const ValueId indices = call.operand(1);
  Shape outer = call.dims(indices);
  require(batch_axes < outer.size(), "the indices have too few axes");
  const std::int64_t depth = constant_of(outer.back());
  outer.pop_back();
  require(depth > 0 && std::cmp_less_equal(batch_axes + static_cast<std::size_t>(depth), dims.size()),
          "the indices do not fit the data");
  std::vector<ValueId> coordinates;
  coordinates.reserve(dims.size());
  for (std::size_t axis = 0; axis < batch_axes; ++axis) coordinates.push_back(coordinate(call, outer, axis));
  for (std::int64_t i = 0; i < depth; ++i) {
    const ValueId index = call.reshape(call.slice(indices, outer.size(), i, i + 1), outer);
    coordinates.push_back(from_start(call, index, dims[coordinates.size()]));
  }
  const std::span<const Size> all(dims);
  const Shape rows = joined({product(all.first(coordinates.size()))}, all.subspan(coordinates.size()));
  return {.rows = call.reshape(call.operand(0), rows), .positions = flat_position(call, coordinates, dims)};
}

/// How a scatter joins an update with what is there. None if it replaces that.
Datum combination(Call& call) {
  const Datum& reduction = call.attribute("reduction");
  return reduction == "none" ? Datum() : reduction;
}

ValueId gather(Call& call) { return call.add(Primitive::gather, call.operands(), {{"axis", call.integer("axis", 0)}}); }

ValueId gather_tuples(Call& call) {
  const std::int64_t batch_axes = call.integer("batch_dims", 0);
  require(batch_axes >= 0, "the number of batch axes is negative");
  const auto [rows, positions] = flatten_tuples(call, static_cast<std::size_t>(batch_axes));
  return call.add(Primitive::gather, {rows, positions}, {{"axis", 0}});
}

ValueId scatter_tuples(Call& call) {
  const auto [rows, positions] = flatten_tuples(call, 0);
  if (const Datum combine = combination(call); !combine.is_none()) {
    Shape written = call.dims(rows);
    Shape column(written.size(), 1);
    written.front() = column.front() = product(call.dims(positions));
    const ValueId indices = call.add(Primitive::broadcast, {call.reshape(positions, column)}, {{"shape", written}});
    const std::vector operands = {rows, indices, call.reshape(call.operand(2), written)};
    return call.reshape(call.add(Primitive::put_along, operands, {{"axis", 0}, {"combine", combine}}),
                        call.dims(call.operand(0)));
  }
  const ValueId scattered = call.add(Primitive::scatter, {rows, positions, call.operand(2)}, {{"axis", 0}});
  return call.reshape(scattered, call.dims(call.operand(0)));
}

/// Along the other axes the indices may be shorter than the data.
ValueId gather_elements(Call& call) {
  ValueId x = call.operand(0);
  const Shape dims = call.dims(call.operand(1));
  require(dims.size() == call.dims(x).size(), "the ranks differ");
  const std::size_t axis = axis_of(call.integer("axis", 0), dims.size());
  for (std::size_t other = 0; other < dims.size(); ++other) {
    if (other != axis) x = call.slice(x, other, 0, dims[other]);
  }
  return call.add(Primitive::take_along, {x, call.operand(1)}, {{"axis", axis}});
}

ValueId scatter_elements(Call& call) {
  if (const Datum combine = combination(call); !combine.is_none()) {
    return call.add(Primitive::put_along, call.operands(), {{"axis", call.integer("axis", 0)}, {"combine", combine}});
  }
  const ValueId x = call.operand(0);
  const Shape dims = call.dims(x);
  const Shape written = call.dims(call.operand(1));
  require(dims.size() == written.size(), "the ranks differ");
  const std::size_t axis = axis_of(call.integer("axis", 0), dims.size());
  std::vector<ValueId> coordinates;
  coordinates.reserve(dims.size());
  for (std::size_t i = 0; i < dims.size(); ++i) {
    coordinates.push_back(i == axis ? from_start(call, call.operand(1), dims[i]) : coordinate(call, written, i));
  }
  const std::vector operands = {call.reshape(x, {product(dims)}), flat_position(call, coordinates, dims),
                                call.operand(2)};
  return call.reshape(call.add(Primitive::scatter, operands, {{"axis", 0}}), dims);
}

}  // namespace

Translations index_operators() {
  return {
      {"Gather", single(gather)},
      {"GatherND", single(gather_tuples)},
      {"GatherElements", single(gather_elements)},
      {"ScatterND", single(scatter_tuples)},
      {"Scatter", single(scatter_elements)},
      {"ScatterElements", single(scatter_elements)},
  };
}

}  // namespace fusible::onnx
