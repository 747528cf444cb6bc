#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "fusible/graph.h"
#include "graph/builder.h"

namespace fusible::onnx {

/// An ONNX node while it is translated to primitives. Whatever has no exact translation throws `Error`.
class Call {
 public:
  Call(Builder& builder, std::span<const ValueId> operands, const Attributes& attributes, std::int64_t opset,
       std::size_t result_count)
      : builder_(builder), operands_(operands), attributes_(attributes), opset_(opset), result_count_(result_count) {}

  [[nodiscard]] Builder& builder() const { return builder_; }
  [[nodiscard]] const Graph& graph() const { return builder_.graph(); }
  [[nodiscard]] std::int64_t opset() const { return opset_; }
  [[nodiscard]] std::size_t result_count() const { return result_count_; }

  [[nodiscard]] std::vector<ValueId> operands() const;  // all of them, none absent
  [[nodiscard]] bool has_operand(std::size_t index) const { return index < operands_.size() && operands_[index]; }
  [[nodiscard]] ValueId operand(std::size_t index) const;
  /// The elements of an operand, which must be known as sizes.
  [[nodiscard]] Shape elements(std::size_t index) const;

  const Datum& attribute(std::string_view name);
  std::int64_t integer(std::string_view name, std::int64_t fallback);
  /// A list that newer opsets take as an operand and older ones as an attribute. Nothing if it is neither.
  std::optional<Shape> list(std::size_t index, std::string_view name);
  /// An attribute that the translation never asked for may change the meaning.
  [[nodiscard]] bool has_unread_attribute() const;

  // Copies, because adding a node invalidates references into the graph.
  [[nodiscard]] Shape dims(ValueId value) const { return graph().type(value).dims(); }
  [[nodiscard]] DType dtype(ValueId value) const { return graph().type(value).dtype; }

  ValueId add(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes = {}) const;
  ValueId cast(ValueId value, DType dtype) const;
  ValueId reshape(ValueId value, const Shape& shape) const;
  ValueId slice(ValueId value, std::size_t axis, const Size& start, const Size& stop, const Size& step = 1) const;

 private:
  Builder& builder_;
  std::span<const ValueId> operands_;
  const Attributes& attributes_;
  std::int64_t opset_;
  std::size_t result_count_;
  std::vector<std::string_view> read_;
};

void require(bool condition, const char* otherwise);
std::int64_t constant_of(const Size& size);
/// From 0, whichever end it was counted from.
std::size_t axis_of(const Size& axis, std::size_t rank);

}  // namespace fusible::onnx
