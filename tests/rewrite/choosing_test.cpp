// The choice among matches, under a cost model whose answers a test states.
#include <map>
#include <random>

#include <fmt/format.h>

#include "lang/region_policy.h"
#include "outcome.h"
#include "rewrite/change.h"
#include "rewrite/cost_model.h"

namespace fusible {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// A kernel of the host's takes `launch`, and a region what is listed for its rule.
class ListedCosts : public CostModel {
 public:
  static constexpr double launch = 10;

  explicit ListedCosts(std::map<std::string, double> times) : times_(std::move(times)) {}

  [[nodiscard]] bool host_fuses() const override { return false; }
  [[nodiscard]] double noise() const override { return 0; }
  [[nodiscard]] bool is_library_call(std::string_view /*op*/) const override { return true; }
  [[nodiscard]] bool is_written_back(const GraphOutput& /*output*/) const override { return false; }
  [[nodiscard]] double host_microseconds(const Graph& /*graph*/, const Fragment& /*part*/) const override {
    return launch;
  }
  [[nodiscard]] double copy_microseconds(const Graph& /*graph*/, const Fragment& part) const override {
    return launch * static_cast<double>(part.nodes.size());
  }
  [[nodiscard]] double saving_alone(const Graph& /*graph*/, const Fragment& /*part*/) const override { return 0; }
  [[nodiscard]] Appraisal appraise(const Graph& /*graph*/, const Node& region) const override {
    return {.ours = times_.at(region.region->rule)};
  }
  void measure(const Graph& /*graph*/, const Node& /*region*/) const override {}

 private:
  std::map<std::string, double> times_;
};

RewriteOptions costing(std::map<std::string, double> times) {
  return {.check_region = PolicyCheck{.costs = std::make_shared<ListedCosts>(std::move(times))}};
}

constexpr const char* four_steps = "(x: f32[8]) { return tanh(cos(sin(exp(x)))) }";
constexpr const char* halves = "rule low { match y = sin(exp(x)) fuse } rule high { match y = tanh(cos(x)) fuse } ";
constexpr const char* all_steps = "rule all { match y = tanh(cos(sin(exp(x)))) fuse }";

TEST(Cost, TwoSmallMatchesBeatALargerOneThatIsSlower) {
  const std::string rules = std::string(halves) + all_steps;
  EXPECT_EQ(rewritten(rules, four_steps, costing({{"low", 10}, {"high", 10}, {"all", 15}})).outputs,
            "all{exp sin cos tanh}(x)");

  const Outcome outcome = rewritten(rules, four_steps, costing({{"low", 10}, {"high", 10}, {"all", 30}}));
  EXPECT_EQ(outcome.outputs, "high{cos tanh}(low{exp sin}(x))");
  EXPECT_THAT(outcome.setbacks, ElementsAre(HasSubstr("an estimated 30.0 microseconds with it and 20.0 without")));
  const Report& report = outcome.result.report;
  ASSERT_EQ(report.matches.size(), 2);
  EXPECT_EQ(report.matches[0].microseconds.value_or(Report::Microseconds()).with, 10);
  EXPECT_EQ(report.matches[0].microseconds.value_or(Report::Microseconds()).without, 20);
  ASSERT_EQ(report.declined.size(), 1);
  EXPECT_EQ(report.declined[0].rule, "all");
}

TEST(Cost, PriorityDecidesFirst) {
  const std::string rules = std::string(halves) + "rule all priority 1 { match y = tanh(cos(sin(exp(x)))) fuse }";
  EXPECT_EQ(rewritten(rules, four_steps, costing({{"low", 10}, {"high", 10}, {"all", 30}})).outputs,
            "all{exp sin cos tanh}(x)");
}

TEST(Cost, AUsersRuleFiresThoughTheHostIsFaster) {
  EXPECT_EQ(rewritten(all_steps, four_steps, costing({{"all", 500}})).outputs, "all{exp sin cos tanh}(x)");
}

TEST(Cost, ARewriteHasFiguresToo) {
  const Report report = rewritten("rule r { match y = log(exp(sin(x))) rewrite y -> sin(x) }",
                                  "(x: f32[8]) { return log(exp(sin(x))) }", costing({}))
                            .result.report;
  ASSERT_EQ(report.matches.size(), 1);
  const Report::Microseconds time = report.matches[0].microseconds.value_or(Report::Microseconds());
  EXPECT_LT(time.with, time.without);
}

// Rules for random stretches of one chain. The best set of those is found by dynamic programming.
TEST(Cost, TheChosenSetIsAsFastAsTheBest) {
  const std::vector<std::string> steps{"exp", "sin", "cos", "tanh", "erf", "sigmoid", "abs", "sqrt"};
  const auto stretch = [&](std::size_t first, std::size_t end) {
    std::string text = "x";
    for (std::size_t i = first; i < end; ++i) text = fmt::format("{}({})", steps[i], text);
    return text;
  };
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    std::string rules;
    std::map<std::string, double> times;
    std::multimap<std::size_t, std::pair<std::size_t, double>> by_end;
    for (int rule = 0; rule < 7; ++rule) {
      const std::size_t length = 2 + random() % 3;
      const std::size_t first = random() % (steps.size() - length + 1);
      const double time = times[fmt::format("r{}", rule)] = static_cast<double>(1 + random() % (10 * length - 1));
      rules += fmt::format("rule r{} {{ match y = {} fuse }}\n", rule, stretch(first, first + length));
      by_end.emplace(first + length, std::pair(first, time));
    }
    std::vector<double> best{0};
    for (std::size_t end = 1; end <= steps.size(); ++end) {
      best.push_back(best.back() + ListedCosts::launch);
      for (auto [it, last] = by_end.equal_range(end); it != last; ++it)
        best.back() = std::min(best.back(), best[it->second.first] + it->second.second);
    }
    const Graph graph =
        rewritten(rules, "(x: f32[8]) { return " + stretch(0, steps.size()) + " }", costing(times)).result.graph;
    double chosen = 0;
    for (const NodeId node : graph.nodes())
      chosen += graph[node].region ? times.at(graph[node].region->rule) : ListedCosts::launch;
    EXPECT_LE(chosen, 1.11 * best.back()) << rules;  // the order of preference keeps a lead of 5% at each turn
  }
}

TEST(Grow, TakesItsNeighboursUpstreamAndDownstream) {
  EXPECT_EQ(
      rewritten(
          "rule act { match y = silu(x) fuse grow }",
          "(x: f32[4, 8], m: f32[4, 1], w: f32[1, 4]) { return matmul(w, mean(silu((x - m) * sqrt(m)), axis=-1)) }")
          .outputs,
      "matmul(w, act{sub sqrt mul sigmoid mul mean}(x, m))");
}

TEST(Grow, StopsAtWhatAProductNeedsFirst) {
  EXPECT_EQ(rewritten("rule act { match y = silu(x) fuse grow }",
                      "(x: f32[4, 4]) { e = exp(x)  return silu(matmul(e, x) + e) }")
                .outputs,
            "act{add sigmoid mul}(matmul(exp(x), x), exp(x))");
}

}  // namespace
}  // namespace fusible
