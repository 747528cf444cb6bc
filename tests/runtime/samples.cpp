#include "samples.h"

#include <cmath>
#include <cstdlib>
#include <optional>
#include <random>

#include <fmt/format.h>

#include "backends/gpu/tools.h"
#include "fusible/graph_text.h"

namespace fusible::test {
namespace {

class OwnCache : public testing::Environment {
 public:
  void SetUp() override { setenv("FUSIBLE_CACHE_DIR", folder_.emplace().path().c_str(), 1); }
  void TearDown() override { folder_.reset(); }

 private:
  std::optional<gpu::TemporaryFolder> folder_;
};

const testing::Environment* const own_cache = testing::AddGlobalTestEnvironment(new OwnCache);

}  // namespace

Graph graph_of(const std::string& text) {
  static const RuleSet rules = Context().rules();
  return parse_graph(rules, text).graph;
}

Graph norm_of(std::int64_t width, const std::string& dtype) {
  return graph_of(fmt::format(R"(graph norm(x: {0}[rows, {1}], r: {0}[rows, {1}], w: {0}[{1}]) {{
    total = x + r
    wide = cast(total, f32)
    return cast(wide / sqrt(mean(wide * wide, axis=-1) + 1e-6), {0}) * w, total
  }})",
                              dtype, width));
}

Tensors random_inputs(const Graph& graph, std::int64_t rows, double least, double most) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(least, most);
  Tensors inputs;
  for (const GraphInput& input : graph.inputs()) {
    std::vector<std::int64_t> shape;
    for (const Size& size : graph.type(input.value).dims()) shape.push_back(size.is_constant() ? size.offset() : rows);
    Tensor& tensor = inputs.emplace_back(graph.type(input.value).dtype, shape);
    for (std::int64_t index = 0; index < tensor.count(); ++index) tensor.set(index, uniform(random));
  }
  return inputs;
}

testing::AssertionResult agree(const Tensors& got, const Tensors& wanted, double tolerance) {
  if (got.size() != wanted.size()) return testing::AssertionFailure() << "the counts of outputs differ";
  for (std::size_t output = 0; output < got.size(); ++output) {
    if (got[output].shape() != wanted[output].shape()) return testing::AssertionFailure() << "the shapes differ";
    for (std::int64_t index = 0; index < got[output].count(); ++index) {
      const double ours = got[output].at(index);
      const double right = wanted[output].at(index);
      if (ours == right || (std::isnan(ours) && std::isnan(right))) continue;
      if (std::isfinite(right) && std::abs(ours - right) <= tolerance * (1 + std::abs(right))) continue;
      return testing::AssertionFailure() << fmt::format("output {}[{}] is {}, not {}", output, index, ours, right);
    }
  }
  return testing::AssertionSuccess();
}

std::vector<TensorView> views_of(Tensors& tensors) {
  std::vector<TensorView> views;
  for (Tensor& tensor : tensors) views.push_back({tensor.bytes().data(), tensor.dtype(), tensor.shape()});
  return views;
}

void OnGpus::SetUp() {
  options.simulate = GetParam() != "hardware";
  options.target = options.simulate ? GetParam() : default_target();
  if (!options.simulate && !options.target.starts_with("sm_")) GTEST_SKIP() << "there is no NVIDIA GPU";
}

}  // namespace fusible::test
