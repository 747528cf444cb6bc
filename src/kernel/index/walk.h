#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "fusible/graph.h"
#include "kernel/index/index_space.h"
#include "kernel/index/rounding.h"
#include "kernel/ir/ir.h"
#include "kernel/ir/machine.h"

namespace fusible::kernel {

/// The buffer of each value that is read from memory: the region's inputs, and those that earlier launches
/// materialised.
using Sources = std::map<ValueId, std::size_t>;

/// A place in a buffer, and the condition (or none) on which it is inside.
struct Element {
  Index offset;
  ExprId guard;
};

/// Which matrix of a matmul with offsets a place is for.
struct Group {
  Index matrix;
  Index row;
  ExprId first_row;  // of those that the matrix writes. Each row is written by one
  ExprId end_row;
  ExprId owns;        // that the row is among those
  ExprId multiplies;  // and that it is not zero
};

/// What the walk knows of a `product` or an `online`.
struct Product {
  const Node* node = nullptr;
  ValueId result;  // what to materialise in its place: its own value, or that of the whole attention
  const Group* group = nullptr;
  Index row;
  bool is_direct = false;  // its row and column are sums of axes, and inside it
};

/// Whether the node is one of the three that `online_softmax` leaves to a core.
inline bool is_online(const Node& node) { return !node.attributes["online"].is_none(); }

/// The longest chain of nodes that a walk should follow. It bounds the recursion of all that follows expressions.
constexpr int most_depth = 64;

/// A node's `axis`, counted from the first.
std::size_t axis_of(const Node& node, std::size_t rank);
std::vector<bool> reduced_dimensions(const Node& node, std::size_t rank);

/// Walks back from a position in a value to loads of the sources.
///
/// Under a `concat` or a `pad` a position may be outside its tensor. What is computed there is never selected, so
/// all that matters is that each load guards itself.
class Walk {
 public:
  Walk(const Graph& graph, const Sources& sources, const Rounding& rounding, Expressions& exprs, IndexSpace& space);

  /// An element of the value. `compute` works it out even if the value is materialised.
  ExprId at(ValueId value, const Position& position);
  ExprId compute(ValueId value, const Position& position);

  Element element(const TensorType& type, const Position& position);
  /// The element of a scatter's result that the update at this position replaces.
  Element updated(const Node& scatter, Position position);

  /// A position that covers the value, and at which it shares work with what was walked before. With
  /// `is_computed` it is to be worked out even if it is materialised.
  std::optional<Position> place(ValueId value, bool is_computed = false);

  /// A value that should have been materialised. If there is one, the expressions are of no use.
  [[nodiscard]] ValueId to_materialise() const { return to_materialise_; }
  /// Each `reduce` and `scan` expression with its value, inner ones first.
  [[nodiscard]] const std::vector<std::pair<ExprId, ValueId>>& reductions() const { return reductions_; }
  /// The last value that is worked out from a reduction before it is broadcast, or else the reduction's own.
  [[nodiscard]] ValueId statistic_of(ExprId reduction) const;
  [[nodiscard]] const std::map<ExprId, Product>& products() const { return products_; }

 private:
  using Scaling = std::vector<std::pair<Primitive, ExprId>>;  // what to multiply or divide by

  /// One of the indices of a gather or a scatter.
  struct Lookup {
    ExprId index;  // counted from the first element
    ExprId is_in_range;
    ExprId exists;  // that its own position is inside the indices; none if that is certain
  };

  ExprId give_up(ValueId value);
  ExprId load(ValueId value, const Position& position);
  ExprId expand(const Node& node, const Position& position);
  Position broadcast_position(const Shape& dims, const Shape& shape, const Position& position);
  ExprId stretched(ValueId operand, const Shape& shape, const Position& position);
  [[nodiscard]] bool may_sum_in_two_orders(const Shift& shift) const;
  ExprId pointwise(const Node& node, const Position& position);
  ExprId cast(ExprId operand, DType to, bool saturate);
  Index column(Origin origin, AxisSet free, const Size& extent);
  ExprId reduction(const Node& node, const Position& position);
  ExprId scan(const Node& node, const Position& position);
  ExprId product(const Node& node, const Position& position);
  ExprId online(const Node& node, const Position& position);
  [[nodiscard]] Product meet(const Node& node, const Position& position);
  ExprId second_operand(const Node& node, const Position& position, const Index& depth);
  ExprId scaled(ExprId result, const Scaling& scaling);
  ExprId bare(ExprId operand, AxisSet depth, Scaling& scaling) const;
  const Group& group(const Node& node, const Index& row);
  ExprId concat(const Node& node, Position position);
  ExprId pad(const Node& node, Position position);
  ExprId unfold(const Node& node, Position position);
  ExprId gather(const Node& node, Position position);
  ExprId slice_scatter(const Node& node, const Position& position, bool is_hit = false);
  ExprId sizes(const Node& node, const Position& position);
  ExprId scalar(const Datum& value, DType dtype);
  ExprId integer(const Index& index, DType dtype);
  ExprId choose(const Index& index, const Size& boundary, ExprId before, ExprId after);
  Lookup look_up(const Node& node, const Position& position);
  Lookup replace_indices(const Node& node, Position& position);
  ExprId checked(ExprId value, const Lookup& lookup);
  ExprId read_at(const Node& node, Position position, const Lookup& lookup);
  Index clamped(const Index& index, const Size& extent);
  std::optional<Position> place_after(const Node& node, ValueId operand);
  std::optional<Position> place_slice(const Node& node, Position position);

  const Graph* graph_;
  const Sources* sources_;
  const Rounding* rounding_;
  Expressions* exprs_;
  IndexSpace* space_;
  std::map<ValueId, std::vector<std::pair<Position, ExprId>>> met_;
  std::vector<Index> spread_over_;  // the indices along which the value being walked is broadcast
  Index summed_;                    // the depth of the product whose terms are being walked
  std::set<ValueId> unplaced_;
  std::vector<std::pair<ExprId, ValueId>> reductions_;
  std::vector<std::pair<ExprId, ValueId>> broadcasts_;  // inner ones first
  std::map<ExprId, Product> products_;
  std::map<ValueId, Index> depths_;  // of each product's first operand
  // By that operand, the offsets and the count of matrices.
  std::map<std::tuple<ValueId, ValueId, std::string>, Group> groups_;
  ValueId attention_;  // the result of the one that is being walked
  ValueId to_materialise_;
};

}  // namespace fusible::kernel
