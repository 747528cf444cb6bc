#include "verify/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/shapes.h"
#include "support/text.h"

namespace fusible::verify {
namespace {

/// Two graphs mean the same if they differ by no more than constants written to six digits do.
constexpr double least_difference_of_meaning = 1e-5;

enum class Magnitude : std::uint8_t { finite, nan, above, below };

Magnitude magnitude_of(double value, DType dtype) {
  if (std::abs(value) <= largest(dtype) || !is_float(dtype)) return Magnitude::finite;
  const double held = round_to(value, dtype);
  if (std::isfinite(held)) return Magnitude::finite;
  if (std::isnan(held)) return Magnitude::nan;
  return held > 0 ? Magnitude::above : Magnitude::below;
}

bool may_stand_for(Magnitude got, Magnitude wanted, Specials specials) {
  return got == wanted || specials == Specials::ignored ||
         (specials == Specials::interchangeable && got != Magnitude::finite && wanted != Magnitude::finite);
}

/// Such scales multiply without rounding, and so must be exact.
bool are_powers_of_two(const std::vector<double>& values) {
  const auto is_power = [](double value) { return value > 0 && value == std::ldexp(1.0, std::ilogb(value)); };
  return std::ranges::all_of(values, is_power) &&
         std::ranges::adjacent_find(values, std::not_equal_to()) != values.end();
}

/// Codes of 8 bits or fewer get no ulp of their own, which would be a tenth of their value.
double floor_ratio(DType dtype, const std::vector<double>& exact) {
  if (!is_float(dtype) || are_powers_of_two(exact)) return 0;
  if (bit_width(dtype) == 16) return epsilon(dtype);
  return 4 * epsilon(dtype == DType::f64 ? DType::f64 : DType::f32);
}

/// Below the normal numbers an ulp stops shrinking.
double subnormal_floor(DType dtype, double ratio) {
  return is_float(dtype) && bit_width(dtype) >= 16 ? ratio / epsilon(dtype) * decode_float(1, dtype) : 0;
}

/// One output of one rank, in each of its evaluations.
struct Evaluations {
  DType dtype;
  std::vector<double> got;
  std::vector<double> exact;
  std::vector<double> unfused;
  std::vector<double> slack;  // zeros, until they are needed

  void add_slack(const Tensor& more) {
    for (std::size_t i = 0; i < slack.size(); ++i) slack[i] += more.at(static_cast<std::int64_t>(i));
  }
};

struct Measurement {
  Errors errors;
  std::optional<std::int64_t> culprit;
};

Measurement measure(const Evaluations& of, double floor, Specials specials) {
  // Squares of large doubles would overflow.
  long double reference = 0;
  long double error = 0;
  long double unfused_error = 0;
  long double slack = 0;
  const auto square = [](long double value) { return value * value; };
  Measurement result;
  std::int64_t worst = 0;
  double special_error = 0;
  for (std::int64_t i = 0; i < std::ssize(of.got); ++i) {
    const Magnitude got = magnitude_of(of.got[i], of.dtype);
    const Magnitude exact = magnitude_of(of.exact[i], of.dtype);
    // Where rounding alone decides whether an element is finite, the graph does not say what it is.
    if (magnitude_of(of.unfused[i], of.dtype) != exact || std::isinf(of.slack[i])) continue;
    if (!may_stand_for(got, exact, specials) && !result.culprit) {
      result.culprit = i;
      const bool is_nan = got == Magnitude::nan || exact == Magnitude::nan;
      special_error = is_nan ? std::numeric_limits<double>::quiet_NaN() : std::numeric_limits<double>::infinity();
    }
    if (got != Magnitude::finite || exact != Magnitude::finite) continue;

    const double difference = std::abs(of.got[i] - of.exact[i]);
    if (difference > result.errors.largest) std::tie(result.errors.largest, worst) = std::pair(difference, i);
    reference += square(of.exact[i]);
    error += square(difference);
    unfused_error += square(of.unfused[i] - of.exact[i]);
    slack += square(of.slack[i]);
    ++result.errors.elements;
  }
  const auto ratio = [&](long double sum) { return sum == 0 ? 0 : static_cast<double>(std::sqrt(sum / reference)); };
  result.errors.ratio = ratio(error);
  result.errors.unfused_ratio = ratio(unfused_error);
  // The error of the finite elements would not say why the result is wrong.
  if (result.culprit) result.errors.largest = result.errors.ratio = special_error;
  const long double limit = 2 * std::sqrt(unfused_error) + floor * std::sqrt(reference) + std::sqrt(slack);
  if (std::sqrt(error) > limit && !result.culprit) result.culprit = worst;
  return result;
}

/// What f64's own rounding leaves where terms of the inputs' size cancel, as in `x * (1 + tanh(x))`.
double cancellation_noise(std::span<const Tensor> inputs) {
  double largest_input = 0;
  for (const Tensor& input : inputs) {
    for (const double element : input.elements()) {
      if (std::isfinite(element)) largest_input = std::max(largest_input, std::abs(element));
    }
  }
  return 8 * std::numeric_limits<double>::epsilon() * largest_input;
}

/// The sign of a NaN means nothing.
double shown(double value) { return std::isnan(value) ? std::abs(value) : value; }

std::string index_text(std::int64_t index, const Extents& shape) {
  Extents place = shape;
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) place[axis] = index % shape[axis];
  return place.empty() ? "" : fmt::format("[{}]", fmt::join(place, ", "));
}

std::string output_name(const Graph& graph, std::size_t output) {
  const std::string& name = graph.outputs()[output].name;
  return name.empty() ? fmt::format("result {}", output) : printable(name);
}

}  // namespace

void Errors::include(const Errors& other) {
  const auto worse = [](double a, double b) { return std::isnan(a) || a > b ? a : b; };
  largest = worse(largest, other.largest);
  ratio = worse(ratio, other.ratio);
  unfused_ratio = std::max(unfused_ratio, other.unfused_ratio);
  elements += other.elements;
}

Reference::Reference(const Graph& graph, Ranks inputs, SizeValues sizes)
    : graph_(graph),
      inputs_(std::move(inputs)),
      sizes_(std::move(sizes)),
      exact_(evaluate_ranks(graph, inputs_, {.precision = Precision::f64, .sizes = sizes_})),
      unfused_(evaluate_ranks(graph, inputs_, {.sizes = sizes_})) {}

Judgement Reference::judge(const Ranks& outputs) const { return judge_each(outputs, nullptr, Specials::same); }

Judgement Reference::judge(const Reference& other, Specials specials) const {
  return judge_each(other.exact_, &other, specials);
}

Judgement Reference::judge_each(const Ranks& outputs, const Reference* other, Specials specials) const {
  Judgement judgement;
  std::vector<Ranks> slacks;  // costly, and seldom needed
  for (std::size_t rank = 0; rank < exact_.size(); ++rank) {
    for (std::size_t i = 0; i < exact_[rank].size(); ++i) {
      const Tensor& wanted = unfused_[rank][i];
      const Tensor& got = outputs[rank][i];
      const DType dtype = other != nullptr ? other->unfused_[rank][i].dtype() : got.dtype();
      if (got.shape() != wanted.shape() || dtype != wanted.dtype()) {
        const std::string text = fmt::format("{} is {}, but should be {}", output_name(graph_, i),
                                             to_string(TensorType{dtype, shape_of(got.shape())}),
                                             to_string(TensorType{wanted.dtype(), shape_of(wanted.shape())}));
        return {judgement.errors, Mismatch{rank, i, 0, text}};
      }
      Evaluations of{dtype, got.elements(), exact_[rank][i].elements(), wanted.elements(),
                     std::vector<double>(got.count())};
      double floor = floor_ratio(dtype, of.exact);
      if (other != nullptr && is_float(dtype)) floor = std::max(floor, least_difference_of_meaning);
      Measurement found = measure(of, floor, specials);
      if (found.culprit) {
        if (slacks.empty() && other == nullptr) slacks = {slack(Judged::kernel)};
        if (slacks.empty()) slacks = {slack(Judged::meaning), other->slack(Judged::meaning)};
        if (other != nullptr && is_float(dtype)) std::ranges::fill(of.slack, cancellation_noise(inputs_[rank]));
        if (other == nullptr) std::ranges::fill(of.slack, subnormal_floor(dtype, floor));
        for (const Ranks& more : slacks) of.add_slack(more[rank][i]);
        found = measure(of, floor, specials);
      }
      judgement.errors.include(found.errors);
      if (found.culprit && !judgement.mismatch) judgement.mismatch = mismatch(outputs, rank, i, *found.culprit);
    }
  }
  return judgement;
}

std::optional<Mismatch> Reference::find_overflow(const Reference& other) const {
  for (std::size_t rank = 0; rank < exact_.size(); ++rank) {
    for (std::size_t i = 0; i < exact_[rank].size(); ++i) {
      for (std::int64_t index = 0; index < exact_[rank][i].count(); ++index) {
        const auto is_finite = [&](const Ranks& values) { return std::isfinite(values[rank][i].at(index)); };
        if (!is_finite(other.unfused_) && is_finite(other.exact_) && is_finite(exact_) && is_finite(unfused_)) {
          return mismatch(other.unfused_, rank, i, index);
        }
      }
    }
  }
  return std::nullopt;
}

Mismatch Reference::mismatch(const Ranks& outputs, std::size_t rank, std::size_t output, std::int64_t index) const {
  const Tensor& exact = exact_[rank][output];
  return {rank, output, index,
          fmt::format("{}{}{} is {:.8g}, but should be {:.8g}", output_name(graph_, output),
                      index_text(index, exact.shape()), exact_.size() > 1 ? fmt::format(" on rank {}", rank) : "",
                      shown(outputs[rank][output].at(index)), shown(exact.at(index)))};
}

Ranks Reference::slack(Judged judged) const { return rounding_slack(graph_, inputs_, sizes_, exact_, judged); }

}  // namespace fusible::verify
