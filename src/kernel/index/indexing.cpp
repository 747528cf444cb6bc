// The walk through the primitives that select or look up elements: `concat`, `pad`, `unfold`, gathers and scatters.
#include <algorithm>
#include <numeric>

#include "graph/primitives.h"
#include "graph/shapes.h"
#include "kernel/index/walk.h"

namespace fusible::kernel {
namespace {

// The even and the odd places, or all before and all after some place.
bool write_all_between_them(const Graph& graph, const Node& first, const Node& second) {
  const Attributes& a = first.attributes;
  const Attributes& b = second.attributes;
  if (first.primitive != Primitive::slice_scatter || a["axis"] != b["axis"] || a["step"] != b["step"]) return false;
  const auto length = [&](ValueId value) { return graph.type(value).dim(a["axis"].integer()); };
  if (length(first.inputs[1]) + length(second.inputs[1]) != length(second.outputs[0])) return false;
  if (a["step"] == 2) return a["start"].size() + b["start"].size() == 1;
  return a["step"] == 1 && (a["stop"] == b["start"] || a["start"] == b["stop"]);
}

}  // namespace

ExprId Walk::choose(const Index& index, const Size& boundary, ExprId before, ExprId after) {
  const ExprId below =
      exprs_->add({.kind = Expr::Kind::below, .dtype = DType::boolean, .index = index, .size = boundary});
  return exprs_->apply(Primitive::select, (*exprs_)[before].dtype, {below, before, after});
}

ExprId Walk::concat(const Node& node, Position position) {
  const std::size_t axis = axis_of(node, position.size());
  const Index along = position[axis];
  std::vector<std::pair<Size, ExprId>> pieces;  // each with its end
  Size end = 0;
  std::int64_t unit = 0;
  for (const ValueId input : node.inputs) {
    const Size start = end;
    const Size& length = graph_->type(input).dims()[axis];
    end = start + length;
    unit = std::gcd(unit, length.constant().value_or(1));
    if (length == 0 || exprs_->is_below(along, start) == Truth::yes) continue;
    if (exprs_->is_below(along, end) == Truth::no) continue;
    position[axis] = length == 1 ? Index{} : along + -start;
    pieces.emplace_back(end, at(input, position));
  }
  if (pieces.empty()) return scalar(0, graph_->type(node.outputs[0]).dtype);

  const std::int64_t most = node.attributes["unrolled"] == true ? most_unrolled : most_cases;
  if (pieces.size() > 1 && end.is_constant() && end.offset() / unit <= most) {
    space_->unroll(space_->divide(along, unit).first, most);
  }
  // In pairs, so that the depth of the choice is logarithmic.
  while (pieces.size() > 1) {
    for (std::size_t i = 0; i + 1 < pieces.size(); ++i) {
      pieces[i] = {pieces[i + 1].first, choose(along, pieces[i].first, pieces[i].second, pieces[i + 1].second)};
      pieces.erase(pieces.begin() + static_cast<std::ptrdiff_t>(i + 1));
    }
  }
  return pieces[0].second;
}

ExprId Walk::pad(const Node& node, Position position) {
  const std::size_t axis = axis_of(node, position.size());
  const TensorType& type = graph_->type(node.inputs[0]);
  const Index along = position[axis] + -node.attributes["before"].size();
  position[axis] = type.dims()[axis] == 1 ? Index{} : along;
  const ExprId element = at(node.inputs[0], position);
  const ExprId inside = exprs_->within(along, type.dims()[axis]);
  if (!inside || node.attributes["value"].is_none()) return element;  // none: whoever reads the padding masks it
  return exprs_->apply(Primitive::select, type.dtype, {inside, element, scalar(node.attributes["value"], type.dtype)});
}

// A thread takes all of a short window, so that neighbouring threads read neighbouring elements.
ExprId Walk::unfold(const Node& node, Position position) {
  const Index within = position.back();
  position.pop_back();
  space_->unroll(within);
  Index& along = position[axis_of(node, position.size())];
  along = along * node.attributes["step"].size() + within * node.attributes["dilation"].size();
  return at(node.inputs[0], position);
}

// A position outside the indices, as under a `concat`, has no index to check.
Walk::Lookup Walk::look_up(const Node& node, const Position& position) {
  const TensorType& indexed = graph_->type(node.inputs[0]);
  const Size& extent = indexed.dims()[axis_of(node, indexed.dims().size())];
  ExprId index = exprs_->cast(at(node.inputs[1], position), DType::i64);
  if (node.attributes["drop"] != true) {
    const ExprId from_end = integer(Index::of(index) + extent, DType::i64);
    index = choose(Index::of(index), 0, from_end, index);
  }
  const ExprId is_in_range = exprs_->within(Index::of(index), extent);
  return {index, is_in_range, element(graph_->type(node.inputs[1]), position).guard};
}

ExprId Walk::checked(ExprId value, const Lookup& lookup) {
  std::vector operands{value, lookup.is_in_range};
  if (lookup.exists) operands.push_back(lookup.exists);
  return exprs_->add({.kind = Expr::Kind::checked, .dtype = (*exprs_)[value].dtype, .operands = std::move(operands)});
}

Index Walk::clamped(const Index& index, const Size& extent) {
  return extent == 1 ? Index{} : Index::of(exprs_->add({.kind = Expr::Kind::clamped, .index = index, .size = extent}));
}

// The check goes on the index, which leaves a load a load for a core. The clamp keeps a failing launch inside its
// buffers.
ExprId Walk::read_at(const Node& node, Position position, const Lookup& lookup) {
  const std::size_t axis = axis_of(node, position.size());
  const ExprId index = checked(lookup.index, lookup);
  position[axis] = clamped(Index::of(index), graph_->type(node.inputs[0]).dims()[axis]);
  const ExprId element = at(node.inputs[0], position);
  return exprs_->needs(element, index) ? element : checked(element, lookup);
}

// Looks up the index that a position of a gather or a scatter has, and puts it in place of the indices' dimensions.
Walk::Lookup Walk::replace_indices(const Node& node, Position& position) {
  const auto first = position.begin() + static_cast<std::ptrdiff_t>(axis_of(node, graph_->type(node.inputs[0]).rank()));
  const auto last = first + graph_->type(node.inputs[1]).rank();
  const Lookup lookup = look_up(node, Position(first, last));
  position.insert(position.erase(first, last), Index::of(lookup.index));
  return lookup;
}

ExprId Walk::gather(const Node& node, Position position) {
  const Lookup lookup = replace_indices(node, position);
  return read_at(node, std::move(position), lookup);
}

Element Walk::updated(const Node& scatter, Position position) {
  const Lookup lookup = replace_indices(scatter, position);
  const bool drops = scatter.attributes["drop"] == true;
  const Element to = element(graph_->type(scatter.outputs[0]), position);
  return {to.offset, exprs_->both(to.guard, drops ? lookup.is_in_range : checked(lookup.is_in_range, lookup))};
}

// Two writes that fill a tensor between them leave nothing of it to read, as of one that was made empty for them.
ExprId Walk::slice_scatter(const Node& node, const Position& position, bool is_hit) {
  const std::size_t axis = axis_of(node, position.size());
  const Size& length = graph_->type(node.inputs[1]).dims()[axis];
  const std::int64_t step = node.attributes["step"].integer();
  const Size& start = node.attributes["start"].size();
  // A short step picks among cases, as where the even and the odd places are written in turn.
  const std::int64_t phase = step > 1 && start.is_constant() ? start.offset() % step : 0;
  const Index distance = (position[axis] + (phase - start)) * (step < 0 ? -1 : 1);
  const auto [count, excess] = space_->divide(distance, std::abs(step));
  space_->unroll(excess);

  Position source = position;
  source[axis] = length == 1 ? Index{} : count;
  const ExprId update = at(node.inputs[1], source);
  const ExprId in_range = exprs_->within(distance, length * std::abs(step));
  const ExprId hit = exprs_->both(in_range, exprs_->within(excess + Size(-phase), 1));
  if (!hit || is_hit) return update;
  const Node* before = sources_->contains(node.inputs[0]) ? nullptr : graph_->producer(node.inputs[0]);
  const bool is_filled = before != nullptr && write_all_between_them(*graph_, *before, node);
  const ExprId kept = is_filled ? slice_scatter(*before, position, true) : at(node.inputs[0], position);
  return exprs_->apply(Primitive::select, (*exprs_)[kept].dtype, {hit, update, kept});
}

}  // namespace fusible::kernel
