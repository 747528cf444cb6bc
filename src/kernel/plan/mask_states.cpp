#include "kernel/plan/mask_states.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "graph/primitives.h"
#include "kernel/index/expression.h"
#include "kernel/plan/decompose.h"

namespace fusible::kernel {
namespace {

// With fewer keys there is less to skip than it costs to find out.
constexpr double fewest_skippable_keys = 256;
// A mask below the first absorbs any score. It hides a key as -inf does, if the row has a key above the second.
constexpr double absorbing_mask = -1e38;
constexpr double harmless_mask = -1e30;

class MaskFinder {
 public:
  MaskFinder(GraphMaker& maker, ValueId scores) : maker_(&maker), graph_(&maker.graph), scores_(scores) {}

  MaskStates run(ValueId logits, const Shape& shape) && {
    shape_ = shape;
    if (typical(shape.back()) < fewest_skippable_keys || !has_whole_matrices(logits)) return {};
    const bool has_few_queries = graph_->facts.less_equal(shape.end()[-2], most_summed_rows) == Truth::yes;
    granule_ = has_few_queries ? 1 : mask_granule;
    MaskStates found{.unmasked = maker_->shaped(unmasked(logits), shape), .granule = granule_};
    for (const Mask& mask : masks_) {
      const ValueId states = in_squares(states_of(mask), mask.shape);
      found.states = found.states ? maker_->make(min, {found.states, states}) : states;
    }
    return found;
  }

 private:
  using enum Primitive;

  /// What is added to the logits, or else a condition on which they stay as they are or become `fill`.
  struct Mask {
    ValueId value;
    Shape shape;  // of the logits there
    bool keeps_if = true;
    double fill = 0;
  };

  [[nodiscard]] Shape dims(ValueId value) const { return maker_->dims(value); }
  [[nodiscard]] bool is(ValueId value, Primitive primitive) const { return is_made_by(*graph_, value, primitive); }
  ValueId number(MaskState state) { return maker_->scalar(static_cast<int>(state), DType::i32); }

  [[nodiscard]] bool has_whole_matrices(ValueId value) const {
    const Shape own = dims(value);
    return own.size() >= 2 && std::ranges::equal(std::span(own).last(2), std::span(shape_).last(2));
  }

  // Whether the value is `source` or comes from it. None stands for any input of the graph.
  bool reads(ValueId value, ValueId source) {
    const Node* node = graph_->producer(value);
    if (value == source || node == nullptr) return value == source || !source;
    if (const auto known = reads_.find({value, source}); known != reads_.end()) return known->second;
    const bool answer = std::ranges::any_of(node->inputs, [&](ValueId input) { return reads(input, source); });
    return reads_[{value, source}] = answer;
  }

  bool is_mask(ValueId value) {
    return !dims(value).empty() && dims(value).back() == shape_.back() && reads(value, {}) && !reads(value, scores_);
  }

  // It looks only through what leaves a hidden key hidden.
  ValueId unmasked(ValueId value) {
    if (value == scores_) return value;
    Node node = *graph_->producer(value);
    const auto main = std::ranges::find_if(node.inputs, [&](ValueId input) { return reads(input, scores_); });
    const auto side = static_cast<std::size_t>(main - node.inputs.begin());
    const bool keeps_shape = dims(*main) == dims(value);
    if (node.primitive == add && keeps_shape && is_mask(node.inputs[1 - side])) {
      masks_.push_back({node.inputs[1 - side], dims(value)});
      return unmasked(*main);
    }
    const auto fill = node.primitive == select && side > 0 ? constant_in(*graph_, node.inputs[3 - side]) : std::nullopt;
    if (fill && keeps_shape && is_mask(node.inputs[0])) {
      masks_.push_back({node.inputs[0], dims(value), side == 1, *fill});
      if (*fill == -INFINITY) return unmasked(*main);
      // A finite fill shows again what an earlier mask hid.
      has_other_masks_ |= may_hide(*main);
      return *main;
    }
    const bool scales = node.primitive == mul || (node.primitive == div && side == 0);
    const double factor = scales ? constant_in(*graph_, node.inputs[1 - side]).value_or(NAN) : NAN;
    const bool adds = node.primitive == add && !reads(node.inputs[1 - side], scores_);
    const bool passes = (factor > 0x1p-20 && factor < 0x1p20) || adds || fill == -INFINITY ||
                        only_rounds(*graph_, value) || (node.primitive == reshape && has_whole_matrices(*main));
    has_other_masks_ |= adds || fill || (!passes && may_hide(value));
    if (!passes || (node.primitive != reshape && !keeps_shape)) return value;
    const ValueId before = std::exchange(*main, unmasked(*main));
    return before == *main ? value : maker_->insert(node.primitive, node.inputs, node.attributes, graph_->type(value));
  }

  bool may_hide(ValueId value) {
    if (value == scores_ || !reads(value, scores_)) return false;
    const bool scales = is(value, mul) || is(value, div) || is(value, cast) || is(value, reshape);
    if (is(value, tanh)) return false;
    return !scales || std::ranges::any_of(graph_->producer(value)->inputs, [&](ValueId in) { return may_hide(in); });
  }

  // Without the copies that a broadcast makes, or that a stride of 0 stands for.
  ValueId without_copies(ValueId value) {
    if (is(value, broadcast) && is_mask(graph_->producer(value)->inputs[0]))
      return without_copies(graph_->producer(value)->inputs[0]);
    if (is(value, cast)) return maker_->as(maker_->dtype(value), without_copies(graph_->producer(value)->inputs[0]));
    const TensorType type = graph_->type(value);
    for (int axis = 0; axis + 1 < type.rank(); ++axis) {
      if (type.stride(axis) == 0 && type.dim(axis) != 1) value = first_along(value, axis);
    }
    return value;
  }

  ValueId first_along(ValueId value, int axis) {
    return maker_->make(slice, {value}, {{"axis", axis}, {"start", 0}, {"stop", 1}});
  }

  ValueId states_of(const Mask& mask) {
    ValueId value = without_copies(mask.value);
    const auto real = [&](double number) { return maker_->scalar(number, DType::f32); };
    if (maker_->dtype(value) == DType::boolean) {
      // Any other number is not simply added, and -1 stands for it.
      const ValueId fill = real(mask.fill <= absorbing_mask ? mask.fill : -1);
      value = maker_->make(select, {value, mask.keeps_if ? real(0) : fill, mask.keeps_if ? fill : real(0)});
    }
    value = maker_->as(DType::f32, value);
    ValueId hides = maker_->make(equal, {value, real(-INFINITY)});
    if (masks_.size() == 1 && !has_other_masks_ && mask.fill != -INFINITY) {
      const ValueId first_is_seen = maker_->make(less, {real(harmless_mask), first_along(value, -1)});
      const ValueId absorbs = maker_->make(less, {value, real(absorbing_mask)});
      hides = maker_->make(logical_or, {hides, maker_->make(logical_and, {absorbs, first_is_seen})});
    }
    const ValueId is_plain = maker_->make(equal, {value, real(0)});
    const ValueId seen = maker_->make(select, {is_plain, number(MaskState::plain), number(MaskState::partial)});
    return maker_->make(select, {hides, number(MaskState::hidden), seen});
  }

  ValueId in_squares(ValueId states, Shape shape) {
    const auto with_squares = [&](Shape own) {
      for (Size& size : std::span(own).last(2)) size = ceil_div(size, granule_);
      return own;
    };
    if (dims(states).size() == 1) states = maker_->shaped(states, {1, dims(states)[0]});
    if (granule_ > 1) states = summary(states, with_squares(dims(states)));
    states = maker_->insert(broadcast, {states}, {}, {maker_->dtype(states), with_squares(std::move(shape))});
    return maker_->shaped(states, with_squares(shape_));
  }

  ValueId summary(ValueId states, const Shape& squares) {
    const Size height = dims(states).end()[-2] == 1 ? 1 : granule_;
    Shape cut = squares;
    cut.insert(cut.end() - 1, height);
    cut.emplace_back(granule_);
    const auto extreme = [&](Primitive reduction, MaskState padding) {
      ValueId padded = maker_->resized(states, -1, squares.back() * granule_, static_cast<int>(padding));
      padded = maker_->resized(padded, -2, squares.end()[-2] * height, static_cast<int>(padding));
      const std::vector<std::int64_t> axes{-3, -1};
      return maker_->insert(reduction, {maker_->shaped(padded, cut)}, {{"axis", axes}, {"within_chunk", true}},
                            {DType::i32, squares});
    };
    const ValueId most = maker_->make(min, {extreme(reduce_max, MaskState::hidden), number(MaskState::partial)});
    const ValueId state = maker_->make(max, {most, extreme(reduce_min, MaskState::plain)});
    return maker_->stored(maker_->as(DType::u8, state), "it tells which tiles a mask hides, and which it leaves alone");
  }

  GraphMaker* maker_;
  const Graph* graph_;
  ValueId scores_;
  Shape shape_;
  int granule_ = 1;
  std::vector<Mask> masks_;
  bool has_other_masks_ = false;
  std::map<std::pair<ValueId, ValueId>, bool> reads_;
};

}  // namespace

MaskStates mask_states(GraphMaker& maker, ValueId logits, ValueId scores, const Shape& shape) {
  return MaskFinder(maker, scores).run(logits, shape);
}

}  // namespace fusible::kernel
