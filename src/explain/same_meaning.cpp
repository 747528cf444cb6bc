#include "explain/same_meaning.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "eval/evaluate.h"
#include "eval/thresholds.h"
#include "lang/interpret.h"
#include "rewrite/settings.h"

namespace fusible {
namespace {

constexpr std::int64_t sample_length = 8;
constexpr double ordinary_magnitude = 3;
/// Wide enough for a constant that is written to four digits.
constexpr double meaning_tolerance = 1e-4;

std::vector<std::int64_t> sample_shape(const Parameter& parameter) {
  const TypePattern* type = parameter.type.get();
  const bool has_rank = type != nullptr && type->has_shape && !type->rest;
  std::vector<std::int64_t> shape(has_rank ? type->dims.size() : 2, sample_length);
  return shape;
}

/// Scalars are positive, as an epsilon or a scale is.
std::vector<Tensor> samples_up_to(double most, const Definition& op, std::mt19937& random) {
  std::vector<Tensor> samples;
  for (const Parameter& parameter : op.parameters) {
    if (parameter.fallback) continue;
    Tensor& tensor = samples.emplace_back(DType::f32, sample_shape(parameter));
    std::uniform_real_distribution<double> numbers(tensor.shape().empty() ? most / 6 : -most, most);
    for (std::int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, numbers(random));
  }
  return samples;
}

Graph spelling_graph(const Program& program, const Definition& op, const Spelling& spelling) {
  Graph graph;
  Builder builder(graph);
  const Attributes options = option_values(program, {});
  Scope scope{program, graph, options, std::vector<Datum>(spelling.variables.size())};
  for (std::size_t i = 0; i < op.parameters.size(); ++i) {
    if (op.parameters[i].fallback) {
      scope.variables[i] = compute(*op.parameters[i].fallback, scope);
    } else {
      const std::vector<std::int64_t> shape = sample_shape(op.parameters[i]);
      scope.variables[i] = graph.add_input(op.parameters[i].name, {DType::f32, Shape(shape.begin(), shape.end())});
    }
  }
  for (const Line& line : spelling.lines) build(line, scope, builder);
  for (const Expr& expr : spelling.results) {
    for (const Datum& result : build(expr, scope, builder)) graph.add_output("", result.value());
  }
  return graph;
}

/// Beyond the ordinary magnitude even f64 overflows, in one spelling sooner than in another.
bool agree_at(double magnitude, const Tensor& x, const Tensor& y) {
  const auto is_close = [&](double a, double b) {
    if (std::isfinite(a) && std::isfinite(b)) {
      return std::abs(a - b) <= meaning_tolerance * (std::min(magnitude, 1.0) + std::abs(a));
    }
    return magnitude > ordinary_magnitude || a == b || (std::isnan(a) && std::isnan(b));
  };
  return x.shape() == y.shape() && std::ranges::equal(x.elements(), y.elements(), is_close);
}

}  // namespace

bool have_same_meaning(const Program& program, const Definition& op, const Spelling& a, const Spelling& b) {
  const Graph first = spelling_graph(program, op, a);
  const Graph second = spelling_graph(program, op, b);
  std::set<double> magnitudes{1e-6, 1e-4, 1e-2, 0.3, ordinary_magnitude, 10, 30, 1e2, 1e3, 1e4, 1e6};
  for (const double threshold : thresholds(first, second))
    magnitudes.insert(std::min(2 * threshold, largest(DType::f32)));

  std::mt19937 random;  // NOLINT(cert-msc*): the same question must get the same answer
  return std::ranges::all_of(magnitudes, [&](double magnitude) {
    const std::vector<Tensor> inputs = samples_up_to(magnitude, op, random);
    return std::ranges::equal(evaluate(first, inputs, {.precision = Precision::f64}),
                              evaluate(second, inputs, {.precision = Precision::f64}),
                              [&](const Tensor& x, const Tensor& y) { return agree_at(magnitude, x, y); });
  });
}

}  // namespace fusible
