// Evaluates the graph in f64 four more times, with small errors put in on purpose: two opposite patterns of noise, each
// with the values next to a step pushed up and pushed down.
#include "verify/slack.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/primitives.h"
#include "verify/random.h"

namespace fusible::verify {
namespace {

/// One rounding, or for the types that kernels compute in, one approximation.
double noise_level(DType dtype) { return epsilon(dtype) * (bit_width(dtype) >= 32 ? 2 : 0.5); }
double tie_distance(DType dtype) { return epsilon(dtype) * (bit_width(dtype) >= 32 ? 16 : 1); }

template <class Change>
Tensor changed(const Tensor& tensor, const Change& change) {
  std::vector<double> elements = tensor.elements();
  for (double& element : elements) element = change(element);
  return Tensor::of(DType::f64, tensor.shape(), elements);
}

/// Floats that are near may be stored as one.
Tensor as_stored(const Tensor& x, DType dtype) {
  return is_float(dtype) ? changed(x, [&](double value) { return round_to(value, dtype); }) : x;
}

/// Narrower types are reached only by casts, which say for themselves what becomes of a large value.
Tensor overflowed(const Tensor& x, DType dtype) {
  if (bit_width(dtype) < 16) return x;
  return changed(x, [&](double value) { return std::abs(value) > largest(dtype) ? round_to(value, dtype) : value; });
}

/// Of each sum that the node takes over `x`.
double term_count(const Node& node, const Tensor& x) {
  const Datum axes = node.primitive == Primitive::matmul ? Datum(-1) : node.attributes["axis"];
  double count = 1;
  for (const std::int64_t axis : axes.integers()) count *= static_cast<double>(x.shape().end()[axis]);
  return count;
}

class Disturbance {
 public:
  Disturbance(const Graph& graph, double noise_sign, double tie_sign, Judged judged, std::size_t pattern)
      : graph_(graph), judged_(judged), noise_sign_(noise_sign), tie_sign_(tie_sign), random_(pattern + 1) {}

  Tensor operator()(const Node& node, std::span<const Tensor> given, const SizeValues& sizes) {
    std::vector<Tensor> operands(given.begin(), given.end());
    if (!operands.empty() && is_float(operands[0].dtype())) operands[0] = first_operand(node, operands[0]);
    if (tie_sign_ > 0 && (node.primitive == Primitive::equal || node.primitive == Primitive::not_equal)) {
      for (Tensor& operand : operands) operand = as_stored(operand, dtype(node.inputs[0]));
    }
    const Tensor result = evaluate_node(graph_, node, operands, sizes, Precision::f64).front();
    if (!rounds(node)) return result;
    const DType own = dtype(node.outputs[0]);
    const Tensor disturbed = noisy(result, own, noise_level(own));
    return judged_ == Judged::kernel ? overflowed(disturbed, own) : disturbed;
  }

 private:
  [[nodiscard]] DType dtype(ValueId value) const { return graph_.type(value).dtype; }

  [[nodiscard]] bool rounds(const Node& node) const {
    using enum Primitive;
    if (!is_float(dtype(node.outputs[0])) || info(node.primitive).family == Family::view) return false;
    constexpr std::array exact{min,        max,    neg,        abs,     select,       reduce_max,
                               reduce_min, cummax, take_along, scatter, slice_scatter};
    return std::ranges::count(exact, node.primitive) == 0;
  }

  Tensor first_operand(const Node& node, const Tensor& x) {
    using enum Primitive;
    const DType from = dtype(node.inputs[0]);
    const DType to = dtype(node.outputs[0]);
    const DType accumulator = from == DType::f64 ? from : DType::f32;
    switch (node.primitive) {
      case cast:
        return converts_exactly(from, to) ? x : pushed(x, from, !is_float(to));
      case floor:
      case ceil:
      case round:
        return pushed(x, from, true);
      case less:
      case less_equal:
      case greater:
      case greater_equal:
        return pushed(x, from, false);
      case argsort:  // of two elements that round to one, the first wins
        return tie_sign_ > 0 ? as_stored(x, from) : x;
      case sum:
      case mean:
      case prod:
      case cumsum:
      case cumprod:
      case logcumsumexp:
      case matmul:  // the evaluator adds in f64, and real sums lose more the longer they are
        return noisy(x, DType::unknown, noise_level(accumulator) * std::max(1.0, std::sqrt(term_count(node, x)) / 4));
      default:
        return x;
    }
  }

  /// A whole number was most likely computed exactly, and stays where it is.
  [[nodiscard]] Tensor pushed(const Tensor& x, DType from, bool keeps_integers) const {
    const double factor = 1 + tie_sign_ * tie_distance(from);
    return changed(x, [&](double value) {
      const bool stays =
          (keeps_integers && value == std::floor(value)) ||
          (judged_ == Judged::meaning && round_to(value, from == DType::f64 ? DType::f32 : from) == value);
      return stays ? value : value * factor;
    });
  }

  /// The values that a type narrower than f64 holds exactly have not rounded, and get no noise.
  Tensor noisy(const Tensor& x, DType exact_in, double level) {
    const bool spares = is_float(exact_in) && exact_in != DType::f64;
    return changed(x, [&](double value) {
      const double factor = 1 + noise_sign_ * random_.sign() * level;
      return spares && round_to(value, exact_in) == value ? value : value * factor;
    });
  }

  const Graph& graph_;
  Judged judged_;
  double noise_sign_;
  double tie_sign_;
  Random random_;
};

void widen(Tensor& slack, const Tensor& exact, const Tensor& disturbed) {
  for (std::int64_t i = 0; i < slack.count(); ++i) {
    const double a = exact.at(i);
    const double b = disturbed.at(i);
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double distance = std::isfinite(a - b) ? std::abs(a - b) : std::numeric_limits<double>::infinity();
    slack.set(i, std::max(slack.at(i), distance));
  }
}

}  // namespace

Ranks rounding_slack(const Graph& graph, const Ranks& inputs, const SizeValues& sizes, const Ranks& exact,
                     Judged judged, std::size_t pattern) {
  Ranks slack = exact;
  for (std::vector<Tensor>& outputs : slack) {
    for (Tensor& output : outputs) output = Tensor(DType::f64, output.shape());
  }
  for (const double noise_sign : {1, -1}) {
    for (const double tie_sign : {1, -1}) {
      const Ranks disturbed =
          evaluate_ranks(graph, inputs,
                         {.precision = Precision::f64,
                          .sizes = sizes,
                          .run_primitive = Disturbance(graph, noise_sign, tie_sign, judged, pattern)});
      for (std::size_t rank = 0; rank < slack.size(); ++rank) {
        for (std::size_t i = 0; i < slack[rank].size(); ++i) widen(slack[rank][i], exact[rank][i], disturbed[rank][i]);
      }
    }
  }
  return slack;
}

}  // namespace fusible::verify
