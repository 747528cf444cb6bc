#include "kernel/plan/online_softmax.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "graph/primitives.h"
#include "kernel/index/walk.h"
#include "kernel/plan/core_use.h"
#include "kernel/plan/mask_states.h"

namespace fusible::kernel {
namespace {

/// A value with one element for each row of a tensor of that `shape`.
struct RowOperand {
  ValueId value;
  Shape shape;
};

/// `scale * (logits - the sum of the centres)`, where each centre is divided by its own scale.
struct Centred {
  ValueId logits;
  double scale = 1;
  std::vector<std::pair<RowOperand, double>> centres;
};

/// `exp(exponent)`, and then what is done to whole rows: `mul`, `div`, a `select` of zero, or zero where `isnan`.
struct Weights {
  Centred exponent;
  std::vector<std::pair<Primitive, RowOperand>> steps;
};

Shape row_shape(Shape shape) {
  shape.back() = 1;
  return shape;
}

// A function that finds no such form returns none, and so does each that is given none.
class OnlineSoftmax {
 public:
  explicit OnlineSoftmax(GraphMaker& maker) : maker_(&maker), graph_(&maker.graph) {}

  ValueId run(ValueId weights, ValueId values, const TensorType& result, int parts) && {
    const std::optional<Weights> form = dims(weights).back() == 1 ? std::nullopt : weights_of(weights);
    if (!form) return {};
    logits_ = form->exponent.logits;
    scale_ = form->exponent.scale;
    scores_ = only_matmul(logits_);
    if (!scores_ || maker_->dtype(logits_) == DType::f64 || !is_head(dims(operand(scores_, 0)).back()) ||
        !is_head(result.dim(-1)) || row_shape(result.dims()) != row_shape(dims(weights))) {
      return {};
    }
    rows_ = row_shape(dims(weights));
    ValueId made = apply_steps(*form, add_core_results(weights, values, result.dims(), parts));
    if (!made || (drops_a_rounding_ && !normalises(*form))) return {};
    if (const Size keys = dims(weights).back(); graph_->facts.less(0, keys) != Truth::yes) {
      made = zero_where(make(equal, {maker_->scalar(keys, DType::i64), maker_->scalar(0, DType::i64)}), made);
    }
    return maker_->insert(reshape, {maker_->as(result.dtype, made)}, {{"ends_attention", true}}, result);
  }

 private:
  using enum Primitive;

  [[nodiscard]] Shape dims(ValueId value) const { return maker_->dims(value); }
  [[nodiscard]] ValueId operand(ValueId value, std::size_t i) const { return graph_->producer(value)->inputs[i]; }
  [[nodiscard]] bool is(ValueId value, Primitive primitive) const { return is_made_by(*graph_, value, primitive); }
  [[nodiscard]] bool is(ValueId value, Family family) const {
    return graph_->producer(value) != nullptr && info(graph_->producer(value)->primitive).family == family;
  }
  [[nodiscard]] bool is_head(const Size& size) const {
    return graph_->facts.less_equal(size, most_head_size) == Truth::yes;
  }
  ValueId make(Primitive primitive, std::vector<ValueId> inputs) {
    return std::ranges::count(inputs, ValueId{}) > 0 ? ValueId{} : maker_->make(primitive, std::move(inputs));
  }
  ValueId real(double number) { return maker_->scalar(number, DType::f32); }
  ValueId times(ValueId x, double factor) { return factor == 1 ? x : make(mul, {x, real(factor)}); }
  ValueId zero_where(ValueId condition, ValueId x) { return make(select, {condition, real(0), x}); }

  // Finding the form.

  // The one matmul that the value is a pointwise function of.
  [[nodiscard]] ValueId only_matmul(ValueId value) const {
    std::vector<ValueId> found;
    std::set<ValueId> seen;
    for (std::vector open{value}; !open.empty();) {
      const ValueId next = open.back();
      open.pop_back();
      if (!seen.insert(next).second) continue;
      if (is(next, matmul)) found.push_back(next);
      if (is(next, Family::pointwise) || is(next, Family::view))
        std::ranges::copy(graph_->producer(next)->inputs, std::back_inserter(open));
    }
    return found.size() == 1 && graph_->producer(found[0])->inputs.size() == 2 ? found[0] : ValueId{};
  }

  [[nodiscard]] ValueId per_row(ValueId value) const {
    if (dims(value).empty() || dims(value).back() == 1) return value;
    return is(value, broadcast) || only_rounds(*graph_, value) ? per_row(operand(value, 0)) : ValueId{};
  }

  // Whether something upstream of the value, short of any matmul, passes the test.
  template <class Test>
  bool comes_from(ValueId value, std::map<ValueId, bool>& known, Test test) const {
    if (const auto found = known.find(value); found != known.end()) return found->second;
    const auto passes = [&](ValueId input) { return comes_from(input, known, test); };
    const Node* node = graph_->producer(value);
    const bool answer =
        test(value) || (node != nullptr && !is(value, matmul) && std::ranges::any_of(node->inputs, passes));
    return known[value] = answer;
  }
  bool is_statistic(ValueId value) {
    return value && comes_from(value, statistics_, [&](ValueId each) { return is(each, Family::reduction); });
  }
  bool needs_scores(ValueId value) {
    return comes_from(value, readers_of_scores_, [&](ValueId each) { return each == scores_; });
  }

  // The columns of a pointwise function of a concatenation that are one of its pieces.
  ValueId piece(ValueId value, const Size& start, const Size& length) {
    if (per_row(value)) return per_row(value);
    if (start == 0 && length == dims(value).back()) return value;
    const auto key = std::tuple(value, to_string(start), to_string(length));
    if (const auto known = pieces_.find(key); known != pieces_.end()) return known->second;
    if (graph_->producer(value) == nullptr) return {};
    Node node = *graph_->producer(value);
    if (node.primitive == concat && axis_of(node, dims(value).size()) + 1 == dims(value).size()) {
      Size at = 0;
      for (const ValueId input : node.inputs) {
        if (at == start && dims(input).back() == length) return input;
        at = at + dims(input).back();
      }
    }
    if (!is(value, Family::pointwise)) return {};
    for (ValueId& input : node.inputs) {
      if (!(input = piece(input, start, length))) return {};
    }
    return pieces_[key] = maker_->make(node.primitive, node.inputs, node.attributes);
  }

  [[nodiscard]] Shape piece_lengths(ValueId value) const {
    while (is(value, Family::pointwise)) {
      const std::vector<ValueId>& inputs = graph_->producer(value)->inputs;
      const auto wide = std::ranges::find_if(inputs, [&](ValueId input) { return !per_row(input); });
      if (wide == inputs.end()) break;
      value = *wide;
    }
    if (!is(value, concat) || axis_of(*graph_->producer(value), dims(value).size()) + 1 != dims(value).size())
      return {dims(value).back()};
    Shape lengths;
    for (const ValueId input : graph_->producer(value)->inputs) lengths.push_back(dims(input).back());
    return lengths;
  }

  // Without what only rounds, regroups whole rows, or takes back a piece of a concatenation.
  ValueId bare(ValueId value) {
    if (only_rounds(*graph_, value)) return bare(operand(value, 0));
    if (is(value, reshape) && !dims(operand(value, 0)).empty() && dims(operand(value, 0)).back() == dims(value).back())
      return bare(operand(value, 0));
    if (!is(value, slice)) return value;
    const Node node = *graph_->producer(value);
    if (axis_of(node, dims(value).size()) + 1 != dims(value).size() || node.attributes["step"].size() != 1)
      return value;
    const ValueId own = piece(node.inputs[0], node.attributes["start"].size(), dims(value).back());
    return own && dims(own) == dims(value) ? bare(own) : value;
  }

  // Of a binary node, the operand that has the node's shape and the one that is per row. Only `mul` commutes.
  [[nodiscard]] std::optional<std::pair<ValueId, RowOperand>> beside_row(ValueId value) const {
    for (std::size_t side = 0; side < (is(value, mul) ? 2U : 1U); ++side) {
      const ValueId row = per_row(operand(value, 1 - side));
      if (row && dims(operand(value, side)) == dims(value)) return {{operand(value, side), {row, dims(value)}}};
    }
    return std::nullopt;
  }

  Centred centred(ValueId value) {
    value = bare(value);
    const auto pair = is(value, sub) || is(value, mul) || is(value, div) ? beside_row(value) : std::nullopt;
    if (!pair) return {value};
    Centred inner = centred(pair->first);
    if (is(value, sub)) {
      if (!is_statistic(pair->second.value)) return {value};
      inner.centres.emplace_back(pair->second, inner.scale);
      return inner;
    }
    const double factor = constant_in(*graph_, pair->second.value).value_or(NAN);
    inner.scale *= is(value, mul) ? factor : 1 / factor;
    return !inner.centres.empty() && std::isnormal(inner.scale) && inner.scale > 0 ? inner : Centred{value};
  }

  [[nodiscard]] bool is_nan_test(ValueId test, ValueId of) {
    const bool differs_from_itself = is(test, not_equal) && operand(test, 0) == operand(test, 1);
    return (is(test, isnan) || differs_from_itself) && bare(operand(test, 0)) == bare(of);
  }

  std::optional<Weights> weights_of(ValueId value) {
    value = bare(value);
    if (is(value, exp)) return Weights{centred(operand(value, 0))};
    const auto then = [&](ValueId inner, Primitive step, const RowOperand& row) {
      std::optional<Weights> form = weights_of(inner);
      if (form) form->steps.emplace_back(step, row);
      return form;
    };
    if (const auto pair = is(value, mul) || is(value, div) ? beside_row(value) : std::nullopt)
      return then(pair->first, graph_->producer(value)->primitive, pair->second);
    if (!is(value, select) || constant_in(*graph_, operand(value, 1)) != 0 || dims(operand(value, 2)) != dims(value))
      return std::nullopt;
    const ValueId test = operand(value, 0);
    if (per_row(test)) return then(operand(value, 2), select, {per_row(test), dims(value)});
    // One NaN spreads over its row only through a statistic of the row's own logits.
    std::optional<Weights> form =
        is_nan_test(test, operand(value, 2)) ? then(operand(value, 2), isnan, {}) : std::nullopt;
    std::map<ValueId, bool> known;
    const auto spreads = [&](const auto& centre) {
      return comes_from(centre.first.value, known, [&](ValueId each) { return each == form->exponent.logits; });
    };
    return form && std::ranges::any_of(form->exponent.centres, spreads) ? form : std::nullopt;
  }

  // Then it does not matter how the centre was rounded.
  bool normalises(const Weights& form) {
    return std::ranges::any_of(form.steps, [&](const auto& step) {
      return (step.first == mul || step.first == div) && needs_scores(step.second.value);
    });
  }

  // Building it again from the core's results.

  // Sets the peak and the total, and returns the weighted values.
  ValueId add_core_results(ValueId weights, ValueId values, Shape result, int parts) {
    const MaskStates masks = mask_states(*maker_, logits_, scores_, dims(weights));
    const auto in_parts = [&](ValueId x) { return maker_->repeated(x, parts); };
    const ValueId logits = in_parts(maker_->shaped(logits_, dims(weights)));
    std::vector inputs{logits, values};
    if (masks.states) inputs.insert(inputs.end(), {in_parts(masks.states), in_parts(masks.unmasked)});
    if (parts > 1) result.insert(result.begin(), parts);
    // With the same operands, all three are planned for the same launch.
    const auto statistic = [&](Primitive reduction) {
      return maker_->insert(reduction, inputs, {{"online", scale_}, {"parts", parts}, {"axis", -1}},
                            {DType::f32, row_shape(result)});
    };
    peak_ = statistic(reduce_max);
    total_ = statistic(sum);
    const ValueId weighted = maker_->insert(
        matmul, inputs,
        {{"online", scale_}, {"parts", parts}, {"granule", masks.granule}, {"weights", maker_->dtype(weights)}},
        {DType::f32, result});
    return parts > 1 ? merge_parts(weighted) : weighted;
  }

  // A row with no visible key has the peak -inf, and nothing to scale.
  ValueId finite(ValueId peak) { return make(max, {peak, real(-largest(DType::f32))}); }

  ValueId merge_parts(ValueId weighted) {
    const auto over_parts = [&](Primitive reduction, ValueId x) {
      const Shape shape = dims(x);
      // As a product's, these sums take the others along into one launch.
      return maker_->insert(reduction, {x}, {{"axis", 0}, {"product", reduction == sum && shape == dims(weighted)}},
                            {DType::f32, Shape(shape.begin() + 1, shape.end())});
    };
    constexpr std::string_view reason = "each part of the keys has its own";
    const ValueId peaks = maker_->stored(peak_, reason);
    peak_ = over_parts(reduce_max, peaks);
    const ValueId shares = make(exp, {times(make(sub, {peaks, finite(peak_)}), scale_)});
    total_ = over_parts(sum, make(mul, {maker_->stored(total_, reason), shares}));
    // A part that a finite mask hides weighs its values in full, and their sum may overflow.
    const ValueId terms = make(mul, {maker_->stored(weighted, reason), shares});
    return over_parts(sum, zero_where(make(equal, {shares, real(0)}), terms));
  }

  ValueId rebuilt(const RowOperand& row) {
    const ValueId made = rebuilt(row.value);
    if (!made) return {};
    return maker_->shaped(maker_->insert(broadcast, {made}, {}, {maker_->dtype(made), row_shape(row.shape)}), rows_);
  }

  // A per-row value, from the peak and the total in place of the logits. It stays in f32, as those do.
  ValueId rebuilt(ValueId value) {
    const bool is_real = is_float(maker_->dtype(value));
    if (!needs_scores(value)) return is_real ? maker_->as(DType::f32, value) : value;
    if (const auto known = rebuilt_.find(value); known != rebuilt_.end()) return known->second;
    if (only_rounds(*graph_, value)) {
      drops_a_rounding_ |= !converts_exactly(maker_->dtype(operand(value, 0)), maker_->dtype(value));
      return rebuilt(operand(value, 0));
    }
    if (is(value, Family::reduction)) return rebuilt_[value] = reduced(value);
    if ((!is(value, Family::pointwise) && !is(value, Family::view)) || is(value, cast) || is(value, bitcast)) return {};
    Node node = *graph_->producer(value);
    for (ValueId& input : node.inputs) {
      if (!(input = rebuilt(input))) return {};
    }
    const TensorType type{is_real ? DType::f32 : maker_->dtype(value), dims(value)};
    return rebuilt_[value] = maker_->insert(node.primitive, node.inputs, node.attributes, type);
  }

  ValueId reduced(ValueId value) {
    const Node node = *graph_->producer(value);
    const Shape shape = dims(node.inputs[0]);
    const std::vector<bool> axes = reduced_dimensions(node, shape.size());
    if (node.primitive != sum && node.primitive != reduce_max && node.primitive != reduce_min) return {};
    if (std::ranges::count(axes, true) != 1 || !axes.back() || product(row_shape(shape)) != product(rows_)) return {};
    const Primitive join = node.primitive == sum ? add : node.primitive == reduce_max ? max : min;
    ValueId joined;
    Size start = 0;
    for (const Size& length : piece_lengths(node.inputs[0])) {
      const ValueId own = piece(node.inputs[0], std::exchange(start, start + length), length);
      const ValueId result = !own          ? ValueId{}
                             : length == 1 ? rebuilt({own, shape})
                                           : reduced_logits(node.primitive, own);
      if (!result) return {};
      joined = joined ? make(join, {joined, result}) : result;
    }
    return maker_->shaped(joined, dims(value));
  }

  // What the test compares with -inf.
  ValueId hidden_operand(ValueId test) {
    for (std::size_t side = 0; is(test, equal) && side < 2; ++side) {
      if (constant_in(*graph_, operand(test, side)) == -INFINITY) return bare(operand(test, 1 - side));
    }
    return {};
  }

  ValueId reduced_logits(Primitive reduction, ValueId value) {
    if (reduction == sum) {
      const std::optional<Weights> form = weights_of(value);
      const bool fits = form && form->exponent.logits == logits_ && form->exponent.scale == scale_;
      return fits ? apply_steps(*form, total_) : ValueId{};
    }
    const auto is_hidden_row = [&] { return make(equal, {peak_, real(-INFINITY)}); };
    if (reduction == reduce_min) return hidden_operand(value) == logits_ ? is_hidden_row() : ValueId{};
    if (is(value, logical_not) && hidden_operand(operand(value, 0)) == logits_)
      return make(logical_not, {is_hidden_row()});
    const Centred form = centred(value);
    return form.logits == logits_ ? exponent_at(form, peak_) : ValueId{};
  }

  ValueId exponent_at(const Centred& form, ValueId logit) {
    for (const auto& [centre, scale] : form.centres) logit = make(sub, {logit, times(rebuilt(centre), 1 / scale)});
    return times(logit, form.scale);
  }

  // A sum that is weighted by the core's powers, as the same sum weighted by these weights.
  ValueId apply_steps(const Weights& form, ValueId summed) {
    const ValueId factor = make(exp, {exponent_at(form.exponent, finite(peak_))});
    ValueId total = make(mul, {total_, factor});
    summed = make(mul, {summed, factor});
    for (const auto& [step, row] : form.steps) {
      const ValueId other = step == isnan ? make(isnan, {total}) : rebuilt(row);
      for (ValueId* x : {&total, &summed})
        *x = step == mul || step == div ? make(step, {*x, other}) : zero_where(other, *x);
    }
    return summed;
  }

  GraphMaker* maker_;
  const Graph* graph_;
  ValueId scores_;
  ValueId logits_;
  double scale_ = 1;
  Shape rows_;  // of the peak, the total and all that is rebuilt from them
  ValueId peak_;
  ValueId total_;
  bool drops_a_rounding_ = false;
  std::map<ValueId, bool> statistics_;
  std::map<ValueId, bool> readers_of_scores_;
  std::map<ValueId, ValueId> rebuilt_;
  std::map<std::tuple<ValueId, std::string, std::string>, ValueId> pieces_;
};

}  // namespace

ValueId online_softmax(GraphMaker& maker, ValueId weights, ValueId values, const TensorType& result, int parts) {
  return OnlineSoftmax(maker).run(weights, values, result, parts);
}

}  // namespace fusible::kernel
