#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "fusible/graph.h"
#include "graph/shapes.h"

namespace fusible {

const Shape& TensorType::dims() const {
  if (!shape) throw Error(fmt::format("the rank of {} is unknown", to_string(*this)));
  return *shape;
}

const Size& TensorType::dim(std::int64_t axis) const { return dims()[axis_index(axis, dims().size())]; }

Size TensorType::stride(std::int64_t axis) const {
  const std::size_t index = axis_index(axis, dims().size());
  return strides.empty() ? product(std::span(dims()).subspan(index + 1)) : strides.at(index);
}

Size TensorType::count() const { return product(dims()); }

Size TensorType::bytes() const {
  const int bits = bit_width(dtype);
  return bits % 8 == 0 ? count() * (bits / 8) : ceil_div(count() * bits, 8);
}

std::string to_string(const TensorType& type) {
  return fmt::format("{}{}{}", to_string(type.dtype), type.shape ? shape_text(*type.shape) : "[..]",
                     type.strides.empty() ? "" : " strides " + shape_text(type.strides));
}

}  // namespace fusible
