#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "fusible/graph.h"

namespace fusible::kernel {

/// Adds nodes to a new graph. Unlike a `Builder` it folds and merges nothing: a folded constant could become a weight.
class GraphMaker {
 public:
  explicit GraphMaker(const SizeFacts& facts) { graph.facts = facts; }

  Graph graph;

  // By value, since adding a node moves the types.
  [[nodiscard]] Shape dims(ValueId value) const { return graph.type(value).dims(); }
  [[nodiscard]] DType dtype(ValueId value) const { return graph.type(value).dtype; }

  ValueId insert(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes, TensorType type);
  /// Infers the type.
  ValueId make(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes = {});

  ValueId scalar(const Datum& value, DType type);
  ValueId as(DType type, ValueId x);
  ValueId shaped(ValueId x, const Shape& shape);
  /// Padded or cut short, at the end of the axis. With a `padding` of none, what is added may hold anything.
  ValueId resized(ValueId x, std::int64_t axis, const Size& length, const Datum& padding = 0);
  /// The same for each of so many parts, along a new first axis. One part needs none.
  ValueId repeated(ValueId x, int parts);
  /// The same value, to be materialised for this reason.
  ValueId stored(ValueId x, std::string_view reason);
};

bool is_made_by(const Graph& graph, ValueId value, Primitive primitive);
/// Whether it is a cast between floats of 16 or 32 bits.
bool only_rounds(const Graph& graph, ValueId value);
/// The number that all its elements are, if it is a constant.
std::optional<double> constant_in(const Graph& graph, ValueId value);

/// The reduction that joins by `add`, `mul`, `min` or `max`, and the number that changes none of its results.
Primitive reduction_by(Primitive join);
Datum identity_of(Primitive join, DType dtype);

/// The value before the casts that change no number.
ValueId before_widening(const Graph& graph, ValueId value);

}  // namespace fusible::kernel
