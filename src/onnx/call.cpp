#include "onnx/call.h"

#include <algorithm>
#include <utility>

#include "fusible/diagnostic.h"

namespace fusible::onnx {

std::vector<ValueId> Call::operands() const {
  require(!operands_.empty() && std::ranges::count(operands_, ValueId{}) == 0, "an input is missing");
  return {operands_.begin(), operands_.end()};
}

ValueId Call::operand(std::size_t index) const {
  require(has_operand(index), "an input is missing");
  return operands_[index];
}

Shape Call::elements(std::size_t index) const {
  const ValueId value = operand(index);
  if (graph().type(value).count() == 0) return {};
  auto known = known_elements(graph(), value);
  if (!known) throw Error("a size depends on data");
  return *std::move(known);
}

const Datum& Call::attribute(std::string_view name) {
  read_.push_back(name);
  return attributes_[name];
}

std::int64_t Call::integer(std::string_view name, std::int64_t fallback) {
  const Datum& datum = attribute(name);
  return datum.is_none() ? fallback : datum.integer();
}

std::optional<Shape> Call::list(std::size_t index, std::string_view name) {
  if (has_operand(index)) return elements(index);
  const Datum& datum = attribute(name);
  return datum.is_none() ? std::nullopt : std::optional(datum.sizes());
}

bool Call::has_unread_attribute() const {
  return std::ranges::any_of(attributes_,
                             [&](const auto& entry) { return std::ranges::count(read_, entry.first) == 0; });
}

ValueId Call::add(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes) const {
  return builder_.add(primitive, std::move(inputs), std::move(attributes));
}

ValueId Call::cast(ValueId value, DType dtype) const { return add(Primitive::cast, {value}, {{"to", dtype}}); }

ValueId Call::reshape(ValueId value, const Shape& shape) const {
  return add(Primitive::reshape, {value}, {{"shape", shape}});
}

ValueId Call::slice(ValueId value, std::size_t axis, const Size& start, const Size& stop, const Size& step) const {
  return add(Primitive::slice, {value}, {{"axis", axis}, {"start", start}, {"stop", stop}, {"step", step}});
}

void require(bool condition, const char* otherwise) {
  if (!condition) throw Error(otherwise);
}

std::int64_t constant_of(const Size& size) {
  require(size.is_constant(), "a constant is needed");
  return size.offset();
}

std::size_t axis_of(const Size& axis, std::size_t rank) {
  const std::int64_t given = constant_of(axis);
  const auto limit = static_cast<std::int64_t>(rank);
  require(given >= -limit && given < limit, "an axis is out of range");
  return static_cast<std::size_t>(given < 0 ? given + limit : given);
}

}  // namespace fusible::onnx
