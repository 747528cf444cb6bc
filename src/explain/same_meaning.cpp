#include "explain/same_meaning.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "eval/evaluate.h"
#include "lang/interpret.h"
#include "rewrite/settings.h"

namespace fusible {
namespace {

constexpr std::int64_t sample_length = 8;
/// Wide enough for a constant that is written to four digits.
constexpr double meaning_tolerance = 1e-4;

std::vector<std::int64_t> sample_shape(const Parameter& parameter) {
  const TypePattern* type = parameter.type.get();
  const bool has_rank = type != nullptr && type->has_shape && !type->rest;
  std::vector<std::int64_t> shape(has_rank ? type->dims.size() : 2, sample_length);
  return shape;
}

/// Scalars are positive, as an epsilon or a scale is.
Tensor sample_for(const Parameter& parameter, std::mt19937& random) {
  Tensor tensor(DType::f32, sample_shape(parameter));
  std::uniform_real_distribution<double> numbers(tensor.shape().empty() ? 0.5 : -3, 3);
  for (std::int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, numbers(random));
  return tensor;
}

std::vector<Tensor> results_on_samples(const Program& program, const Definition& op, const Spelling& spelling) {
  Graph graph;
  Builder builder(graph);
  const Attributes options = option_values(program, {});
  Scope scope{program, graph, options, std::vector<Datum>(spelling.variables.size())};
  std::mt19937 random;  // NOLINT(cert-msc*): each spelling must see the same numbers
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; i < op.parameters.size(); ++i) {
    if (op.parameters[i].fallback) {
      scope.variables[i] = compute(*op.parameters[i].fallback, scope);
    } else {
      const std::vector<std::int64_t>& shape = inputs.emplace_back(sample_for(op.parameters[i], random)).shape();
      scope.variables[i] = graph.add_input(op.parameters[i].name, {DType::f32, Shape(shape.begin(), shape.end())});
    }
  }
  for (const Line& line : spelling.lines) build(line, scope, builder);
  for (const Expr& expr : spelling.results) {
    for (const Datum& result : build(expr, scope, builder)) graph.add_output("", result.value());
  }
  return evaluate(graph, inputs, {.precision = Precision::f64});
}

bool is_close(double a, double b) {
  return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= meaning_tolerance * (1 + std::abs(a));
}

}  // namespace

bool have_same_meaning(const Program& program, const Definition& op, const Spelling& a, const Spelling& b) {
  return std::ranges::equal(results_on_samples(program, op, a), results_on_samples(program, op, b),
                            [](const Tensor& x, const Tensor& y) {
                              return x.shape() == y.shape() && std::ranges::equal(x.elements(), y.elements(), is_close);
                            });
}

}  // namespace fusible
