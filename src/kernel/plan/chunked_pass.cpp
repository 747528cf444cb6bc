#include "kernel/plan/chunked_pass.h"

#include <algorithm>
#include <cmath>

#include "graph/primitives.h"
#include "graph/scalar.h"
#include "kernel/plan/centring.h"

namespace fusible::kernel {
namespace {

// Enough for a fourth moment.
constexpr std::size_t most_terms = 16;

Shape with_rank(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
  return shape;
}

}  // namespace

ChunkedPass::ChunkedPass(GraphMaker& maker, Chunking chunking, Numerics numerics, std::set<ValueId>& partial_results)
    : maker_(&maker), chunking_(std::move(chunking)), numerics_(numerics), partial_results_(&partial_results) {
  const auto split = static_cast<std::int64_t>(chunking_.dimension);
  inner_axes_ = {split + 1};
  for (std::int64_t i = 0; i < std::ssize(chunking_.shape); ++i) {
    if (chunking_.reduced[i]) (chunking_.whole[i] ? inner_axes_ : outer_axes_).push_back(i > split ? i + 1 : i);
  }
  const Size& extent = chunking_.shape[chunking_.dimension];
  if (chunking_.count() * chunking_.length == extent) return;
  const ValueId all = maker.insert(Primitive::full, {}, {{"value", 1}}, {DType::boolean, Shape{extent}});
  is_inside_ = maker.shaped(maker.resized(all, 0, chunking_.count() * chunking_.length),
                            chunked(Shape(chunking_.shape.size(), 1), chunking_.count(), chunking_.length));
}

DType ChunkedPass::wide(ValueId x) const {
  const DType dtype = maker_->dtype(x);
  if (!is_float(dtype)) return dtype;
  return dtype == DType::f64 || numerics_ == Numerics::exact ? DType::f64 : DType::f32;
}

Shape ChunkedPass::chunked(Shape shape, const Size& count, const Size& length) const {
  shape[chunking_.dimension] = length;
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(chunking_.dimension), count);
  return shape;
}

Shape ChunkedPass::kept_shape() const {
  Shape shape = chunking_.shape;
  for (std::size_t i = 0; i < shape.size(); ++i) shape[i] = chunking_.reduced[i] ? 1 : shape[i];
  return shape;
}

bool ChunkedPass::is_per_result(ValueId x) const {
  const Shape shape = with_rank(maker_->dims(x), chunking_.shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && chunking_.reduced[i]) return false;
  }
  return true;
}

// Any centre would make the algebra hold. Only an operand's own statistic is near enough to avoid cancellation.
const ChunkedPass::Centre* ChunkedPass::centre(ValueId x, ValueId subtracted) const {
  const Graph& graph = maker_->graph;
  const auto before = [&](ValueId value, Primitive view) {
    const Node* node = graph.producer(value = before_widening(graph, value));
    return node != nullptr && node->primitive == view ? before_widening(graph, node->inputs[0]) : value;
  };
  subtracted = before(subtracted, Primitive::broadcast);
  if (with_rank(maker_->dims(subtracted), chunking_.shape.size()) != kept_shape()) return nullptr;
  auto found = centres_.find(subtracted);
  if (found == centres_.end()) found = centres_.find(before(subtracted, Primitive::reshape));
  return found != centres_.end() && found->second.operand == before_widening(graph, x) ? &found->second : nullptr;
}

// Past the end of the last chunk they may hold anything.
ValueId ChunkedPass::elements(ValueId x) {
  ValueId& made = elements_[x];
  if (made) return made;
  const std::size_t at = chunking_.dimension;
  ValueId all = x;
  if (maker_->dims(x) != chunking_.operand) {
    all = maker_->insert(Primitive::broadcast, {x}, {}, {maker_->dtype(x), chunking_.operand});
  }
  all = maker_->resized(maker_->shaped(all, chunking_.shape), static_cast<std::int64_t>(at),
                        chunking_.count() * chunking_.length, Datum());
  return made = maker_->shaped(all, chunked(chunking_.shape, chunking_.count(), chunking_.length));
}

Size ChunkedPass::whole_elements() const {
  Size count = 1;
  for (std::size_t i = 0; i < chunking_.shape.size(); ++i)
    count = count * (chunking_.whole[i] ? chunking_.shape[i] : 1);
  return count;
}

// How many elements each chunk has.
ValueId ChunkedPass::chunk_count() {
  const Size others = whole_elements();
  const auto integer = [&](const Size& size) { return maker_->scalar(size, DType::i64); };
  if (!is_inside_) return integer(others * chunking_.length);
  const ValueId chunk = maker_->shaped(maker_->make(Primitive::iota, {}, {{"length", chunking_.count()}}),
                                       chunked(Shape(chunking_.shape.size(), 1), chunking_.count(), 1));
  const ValueId start = maker_->make(Primitive::mul, {chunk, integer(chunking_.length)});
  const ValueId left = maker_->make(Primitive::sub, {integer(chunking_.shape[chunking_.dimension]), start});
  return maker_->make(Primitive::mul,
                      {maker_->make(Primitive::min, {left, integer(chunking_.length)}), integer(others)});
}

// Its second operand says which elements count.
ValueId ChunkedPass::within_chunks(Primitive reduction, ValueId element) {
  ValueId& made = partials_[{reduction, element}];
  if (made) return made;
  Shape shape = maker_->dims(element);
  for (const std::int64_t axis : inner_axes_) shape[axis] = 1;
  return made = maker_->insert(reduction, is_inside_ ? std::vector{element, is_inside_} : std::vector{element},
                               {{"axis", inner_axes_},
                                {"within_chunk", true},
                                {"crossed", chunking_.is_crossed},
                                {"product", chunking_.is_product}},
                               {maker_->dtype(element), shape});
}

ValueId ChunkedPass::over_chunks(Primitive reduction, ValueId partial) {
  Shape shape = maker_->dims(partial);
  for (const std::int64_t axis : outer_axes_) shape[axis] = 1;
  return maker_->insert(reduction, {partial}, {{"axis", outer_axes_}, {"over_chunks", true}},
                        {maker_->dtype(partial), shape});
}

// Readers of a materialised value wait for a later launch. Those that should not wait read what is under the alias.
ValueId ChunkedPass::alias(ValueId x, const Shape& shape) {
  return maker_->insert(Primitive::reshape, {x}, {}, {maker_->dtype(x), shape});
}

ValueId ChunkedPass::stored(ValueId partial) {
  ValueId& made = stored_[partial];
  if (!made) partial_results_->insert(made = alias(partial, maker_->dims(partial)));
  return made;
}

ValueId ChunkedPass::times(ValueId a, ValueId b) {
  if (!a || !b) return a ? a : b;
  ValueId& made = products_[std::minmax(a, b)];
  if (!made) made = maker_->make(Primitive::mul, {a, maker_->as(maker_->dtype(a), b)});
  return made;
}

ValueId ChunkedPass::clamped(ValueId mean, ValueId least, ValueId most) {
  return maker_->make(Primitive::min, {maker_->make(Primitive::max, {mean, least}), most});
}

std::optional<ChunkedPass::Expansion> ChunkedPass::expand_scaled(Expansion expansion, Primitive primitive,
                                                                 ValueId factor) {
  const auto scaled = [&](ValueId x, ValueId by) {
    return maker_->make(primitive, {x, maker_->as(maker_->dtype(x), by)});
  };
  if (expansion.is_below_maximum && constant_in(maker_->graph, factor) > 0) {
    const ValueId number = maker_->scalar(*constant_in(maker_->graph, factor), wide(factor));
    expansion.terms = {{scaled(expansion.terms[0].element, number), {}},
                       {{}, scaled(expansion.terms[1].weight, number)}};
    return expansion;
  }
  // A factor may wait until after the sum only if the elements cannot overflow without it, as in `exp(x - max) /
  // total`.
  if (!expansion.has_exponential || !is_per_result(factor)) return {};
  const Shape shape = with_rank(maker_->dims(factor), chunking_.shape.size());
  for (Term& term : expansion.terms) term.weight = scaled(term.weight, maker_->shaped(factor, chunked(shape, 1, 1)));
  return expansion;
}

std::optional<ChunkedPass::Expansion> ChunkedPass::expand_product(ValueId a, ValueId b) {
  std::optional<Expansion> left = expand(a);
  std::optional<Expansion> right = expand(b);
  if (!left) return right ? expand_product(b, a) : std::nullopt;
  if (!right) return expand_scaled(*left, Primitive::mul, b);
  // Under other weights, a chunk's own centre may be so far from the true one that the terms cancel or overflow.
  if (left->has_exponential != right->has_exponential) return {};
  if (left->terms.size() * right->terms.size() > most_terms) return {};
  Expansion product{.has_exponential = left->has_exponential};
  for (const Term& one : left->terms) {
    for (const Term& other : right->terms) {
      product.terms.push_back({times(one.element, other.element), times(one.weight, other.weight)});
    }
  }
  return product;
}

// None if the value needs no centre, or needs one in a way that cannot be corrected afterwards.
std::optional<ChunkedPass::Expansion> ChunkedPass::expand(ValueId x) {
  x = before_widening(maker_->graph, x);
  if (maker_->graph.producer(x) == nullptr || maker_->dims(x) != chunking_.operand || wide(x) != DType::f32) return {};
  const auto [known, is_new] = expansions_.try_emplace(x);
  std::optional<Expansion>& made = known->second;
  if (!is_new) return made;

  const Node node = *maker_->graph.producer(x);
  const std::vector<ValueId>& operands = node.inputs;
  if (node.primitive == Primitive::mul) return made = expand_product(operands[0], operands[1]);
  if (node.primitive == Primitive::pow && constant_in(maker_->graph, operands[1]) == 2) {
    return made = expand_product(operands[0], operands[0]);
  }
  if (const Centre* own = node.primitive == Primitive::sub ? centre(operands[0], operands[1]) : nullptr) {
    const ValueId near = maker_->make(Primitive::sub, {elements(maker_->as(DType::f32, own->operand)), own->of_chunk});
    return made = Expansion{{{near, {}}, {{}, own->excess}}, own->is_maximum};
  }
  const bool exponentiates = node.primitive == Primitive::exp || node.primitive == Primitive::exp2;
  const std::optional<Expansion> inner =
      exponentiates || node.primitive == Primitive::div ? expand(operands[0]) : std::nullopt;
  if (inner && !exponentiates) return made = expand_scaled(*inner, Primitive::div, operands[1]);
  if (!inner || !inner->is_below_maximum) return {};
  const Term power{maker_->make(node.primitive, {inner->terms[0].element}),
                   maker_->make(node.primitive, {inner->terms[1].weight})};
  return made = Expansion{.terms = {power}, .has_exponential = true};
}

ValueId ChunkedPass::total(ValueId x) {
  const std::optional<Expansion> expansion = centres_.empty() ? std::nullopt : expand(x);
  ValueId of_chunk;
  for (const Term& term : expansion ? expansion->terms : std::vector<Term>{{elements(maker_->as(wide(x), x)), {}}}) {
    const ValueId sum = term.element ? stored(within_chunks(Primitive::sum, term.element)) : chunk_count();
    const ValueId weighted = times(term.weight, sum);
    of_chunk = of_chunk ? maker_->make(Primitive::add, {of_chunk, weighted}) : weighted;
  }
  return over_chunks(Primitive::sum, of_chunk);
}

ValueId ChunkedPass::reduce(Primitive reduction, ValueId x, const Shape& result, bool clamps) {
  using enum Primitive;
  const DType dtype = maker_->dtype(x);
  const bool may_centre = numerics_ == Numerics::fast && wide(x) == DType::f32;
  const auto widened = [&] { return elements(maker_->as(wide(x), x)); };
  ValueId combined;
  ValueId of_chunk;
  if (reduction == reduce_max || reduction == reduce_min) {
    const ValueId extreme = within_chunks(reduction, may_centre ? widened() : elements(x));
    combined = over_chunks(reduction, stored(extreme));
    // A chunk that is all -inf would give NaN less its own maximum.
    if (may_centre && reduction == reduce_max) of_chunk = extreme;
  } else if (reduction == prod) {
    combined = over_chunks(prod, stored(within_chunks(prod, widened())));
  } else {
    combined = total(x);
  }
  if (reduction == mean) {
    Size count = 1;
    for (std::size_t i = 0; i < chunking_.shape.size(); ++i)
      count = count * (chunking_.reduced[i] ? chunking_.shape[i] : 1);
    combined = maker_->make(div, {combined, maker_->scalar(count, wide(x))});
    if (may_centre && !expand(x))
      of_chunk = maker_->make(div, {within_chunks(sum, widened()), maker_->as(wide(x), chunk_count())});
    if (of_chunk && clamps) {
      const bool is_exact = sums_equal_elements_exactly(maker_->graph, x, whole_elements() * chunking_.length);
      if (!is_exact)
        of_chunk = clamped(of_chunk, within_chunks(reduce_min, widened()), within_chunks(reduce_max, widened()));
      combined =
          clamped(combined, over_chunks(reduce_min, stored(of_chunk)), over_chunks(reduce_max, stored(of_chunk)));
    }
  }
  combined = maker_->as(dtype, combined);
  const ValueId made = alias(combined, result);
  if (!of_chunk) return made;

  const auto finite = [&](ValueId value) {
    return reduction == mean ? value : maker_->make(max, {value, maker_->scalar(-largest(DType::f32), DType::f32)});
  };
  const ValueId excess = maker_->make(sub, {finite(stored(of_chunk)), maker_->as(DType::f32, combined)});
  centres_[made] = {before_widening(maker_->graph, x), finite(of_chunk), excess, reduction == reduce_max};
  return made;
}

// Each chunk's own scan, joined with the scan of the chunks before it.
ValueId ChunkedPass::scan(Primitive primitive, ValueId x) {
  using enum Primitive;
  const auto chunks = static_cast<std::int64_t>(chunking_.dimension);
  const Primitive join = joining_primitive(primitive);
  const ValueId terms = elements(maker_->as(wide(x), x));
  const ValueId totals = stored(within_chunks(reduction_by(join), terms));
  const ValueId shifted = maker_->make(
      pad, {totals}, {{"axis", chunks}, {"before", 1}, {"after", -1}, {"value", identity_of(join, wide(x))}});
  const ValueId before = stored(maker_->make(primitive, {shifted}, {{"axis", chunks}}));
  const ValueId within =
      maker_->insert(primitive, {terms}, {{"axis", chunks + 1}, {"within_chunk", true}}, maker_->graph.type(terms));
  Shape padded = chunking_.shape;
  padded[chunking_.dimension] = chunking_.count() * chunking_.length;
  const ValueId sums = maker_->shaped(maker_->make(join, {within, before}), padded);
  return maker_->as(maker_->dtype(x), maker_->resized(sums, chunks, chunking_.shape[chunking_.dimension]));
}

}  // namespace fusible::kernel
