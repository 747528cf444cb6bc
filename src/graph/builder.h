#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fusible/graph.h"
#include "graph/as_written.h"

namespace fusible {

/// Adds primitives to a graph in the normal form. It infers types, eliminates common subexpressions among the nodes
/// that it added, folds small constants and shape arithmetic, and drops identities. So `add` may return an existing
/// value.
class Builder {
 public:
  /// New nodes follow `anchor`, or go last.
  explicit Builder(Graph& graph, NodeId anchor = {});
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  [[nodiscard]] Graph& graph() const;

  /// Turns off algebraic simplification from now on: `x * 1` and `reshape(reshape(x))` are added as written.
  void keep_identities();
  /// Likewise, but only for these primitives, and not inside the decomposition of a host's operator.
  void keep_as_written(AsWritten steps);

  /// Nodes added until `end_source` remember this source. Calls do not nest.
  SourceId begin_source(Source source);
  void end_source(std::vector<ValueId> outputs);

  /// Attributes may be as users write them: defaults left out, axes from either end, -1 in a shape, slice bounds
  /// negative or out of range. Throws `Error`, having added nothing, if the operands do not fit.
  ValueId add(Primitive primitive, std::vector<ValueId> inputs, Attributes attributes = {});
  std::vector<ValueId> add_opaque(std::string op, std::vector<ValueId> inputs, Attributes attributes,
                                  std::vector<TensorType> results, bool has_effects = false);

  ValueId scalar(const Datum& value, DType dtype);
  ValueId sizes(const Shape& elements, Shape shape, DType dtype = DType::i64);
  /// A `full` if the tensor is small and a splat, `sizes` if it is small and of integers, else a weight.
  ValueId constant(const Tensor& tensor);
  ValueId weight(TensorType type, std::shared_ptr<const TensorLoader> loader);

  /// The nodes added so far, in order.
  [[nodiscard]] const std::vector<NodeId>& added() const;
  /// Removes all but the first `count` of them, which nothing else may read.
  void roll_back(std::size_t count);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether the value is fixed when the graph is built: a `full`, `sizes` or a weight.
bool is_constant(const Graph& graph, ValueId value);
/// The scalar of a splat, a constant whose elements are all equal (`full`). Null for any other value.
const Datum* splat_value(const Graph& graph, ValueId value);
/// The elements of a small integer or boolean tensor, if they are known as sizes.
std::optional<Shape> known_elements(const Graph& graph, ValueId value);
/// Whether the value is a splat that equals `literal` up to the rounding that it went through: 1e-6 equals an f32
/// constant that was cast from bf16(1e-6).
bool equals_literal(const Graph& graph, ValueId value, double literal);

}  // namespace fusible
