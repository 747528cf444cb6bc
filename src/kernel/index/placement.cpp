// Where a further output can be computed on the axes that a walk already has.
#include "graph/primitives.h"
#include "graph/shapes.h"
#include "kernel/index/walk.h"

namespace fusible::kernel {

std::optional<Position> Walk::place(ValueId value, bool is_computed) {
  const Shape& shape = graph_->type(value).dims();
  for (const auto& [position, expr] : met_[value]) {
    if (space_->covers(position, shape)) return position;
  }
  if ((sources_->contains(value) && !is_computed) || !unplaced_.insert(value).second) return std::nullopt;
  const Node& node = *graph_->producer(value);
  for (const ValueId operand : node.inputs) {
    const std::optional<Position> position = place_after(node, operand);
    if (!position || !space_->covers(*position, shape)) continue;
    unplaced_.erase(value);
    return position;
  }
  return std::nullopt;
}

std::optional<Position> Walk::place_after(const Node& node, ValueId operand) {
  const TensorType& from = graph_->type(operand);
  const TensorType& to = graph_->type(node.outputs[0]);
  const bool reduces = info(node.primitive).family == Family::reduction;
  if (is_online(node) && operand != node.inputs[0]) return std::nullopt;
  const bool slices = node.primitive == Primitive::slice;
  if (node.primitive == Primitive::pad && node.attributes["before"].size() == 0) return place(operand);
  if (!reduces && ((from.count() != to.count() && !slices) || to.count() == 0)) return std::nullopt;
  const std::optional<Position> source = place(operand);
  if (!source) return std::nullopt;
  if (slices) return place_slice(node, *source);

  Position position;
  if (reduces) {
    const std::vector<bool> reduced = reduced_dimensions(node, source->size());
    for (std::size_t i = 0; i < source->size(); ++i) {
      if (!reduced[i] || from.rank() == to.rank()) position.push_back(reduced[i] ? Index{} : (*source)[i]);
    }
  } else if (node.primitive == Primitive::transpose) {
    for (const std::int64_t axis : node.attributes["perm"].integers()) {
      position.push_back((*source)[axis_index(axis, source->size())]);
    }
  } else {
    position = space_->reshape(*source, from.dims(), to.dims());
  }
  return position;
}

// A slice that is one of a few equal parts goes where they all do, and the axis that tells them apart is written out.
std::optional<Position> Walk::place_slice(const Node& node, Position position) {
  const std::size_t axis = axis_of(node, position.size());
  const Size& length = graph_->type(node.outputs[0]).dims()[axis];
  const std::optional<Size> parts = exact_div(graph_->type(node.inputs[0]).dims()[axis], length);
  if (!parts || !parts->is_constant() || parts->offset() > most_cases) return std::nullopt;
  const bool interleaved = node.attributes["step"].size() == *parts;
  const auto [quotient, remainder] = space_->divide(position[axis], interleaved ? *parts : length);
  space_->unroll(interleaved ? remainder : quotient);
  position[axis] = interleaved ? quotient : remainder;
  return position;
}

}  // namespace fusible::kernel
