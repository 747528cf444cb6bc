#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "fusible/graph.h"
#include "kernel/index_space.h"
#include "kernel/machine.h"

namespace fusible::kernel {

/// The buffer of each value that is read from memory: the region's inputs and its cuts.
using Sources = std::map<ValueId, std::size_t>;

/// A place in a buffer, and the condition (or none) on which it is inside.
struct Element {
  Index offset;
  ExprId guard;
};

/// Walks back from a position in a value to loads of the sources.
///
/// Under a `concat` or a `pad` a position may be outside its tensor. What is computed there is never selected, so
/// all that matters is that each load guards itself.
class Walk {
 public:
  Walk(const Graph& graph, const Sources& sources, Numerics numerics, Expressions& exprs, IndexSpace& space)
      : graph_(&graph), sources_(&sources), numerics_(numerics), exprs_(&exprs), space_(&space) {}

  /// An element of the value, worked out even if the value is a cut.
  ExprId compute(ValueId value, const Position& position);
  Element element(const TensorType& type, const Position& position);

  /// A position that covers the value, and at which it shares work with what was walked before.
  std::optional<Position> place(ValueId value);

  /// A value that should have been a cut. If there is one, the expressions are of no use.
  [[nodiscard]] ValueId wanted_cut() const { return wanted_cut_; }
  /// Each `reduce` expression with its value, inner ones first.
  [[nodiscard]] const std::vector<std::pair<ExprId, ValueId>>& reductions() const { return reductions_; }

 private:
  ExprId at(ValueId value, const Position& position);
  ExprId give_up(ValueId value);
  ExprId load(ValueId value, const Position& position);
  ExprId expand(const Node& node, const Position& position);
  ExprId stretched(ValueId operand, const Shape& shape, const Position& position);
  ExprId pointwise(const Node& node, const Position& position);
  ExprId cast(ExprId operand, DType to, bool saturate);
  ExprId reduction(const Node& node, const Position& position);
  ExprId concat(const Node& node, Position position);
  ExprId pad(const Node& node, Position position);
  ExprId gather(const Node& node, const Position& position);
  ExprId take_along(const Node& node, Position position);
  ExprId slice_scatter(const Node& node, const Position& position);
  ExprId sizes(const Node& node, const Position& position);
  ExprId scalar(const Datum& value, DType dtype);
  ExprId integer(const Index& index, DType dtype);
  ExprId choose(const Index& index, const Size& boundary, ExprId before, ExprId after);
  Index looked_up(ExprId index, const Size& extent);
  std::optional<Position> place_after(const Node& node, ValueId operand);

  const Graph* graph_;
  const Sources* sources_;
  Numerics numerics_;
  Expressions* exprs_;
  IndexSpace* space_;
  std::map<ValueId, std::vector<std::pair<Position, ExprId>>> met_;
  std::set<ValueId> unplaced_;
  std::vector<std::pair<ExprId, ValueId>> reductions_;
  ValueId wanted_cut_;
};

}  // namespace fusible::kernel
