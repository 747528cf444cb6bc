// What `why` says of the standard rules in a graph of many layers.

#include <algorithm>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "fusible/explain.h"
#include "fusible/graph_text.h"

namespace fusible {
namespace {

/// Gated MLPs, of which the fifth has `odd` in the place of its sigmoid.
WhyResult why_of_layers(const std::string& odd, const std::string& rule = "") {
  std::string text = "graph (x0: f32[t, 8], w: f32[8], a: f32[8, 8], b: f32[8, 8]) {";
  for (int i = 0; i < 8; ++i) {
    text += fmt::format(
        "n{0} = rms_norm(x{0}, w, 1e-6) g{0} = matmul(n{0}, a) s{0} = {2}(g{0}) "
        "x{1} = matmul(g{0} * s{0} * matmul(n{0}, b), a) ",
        i, i + 1, i == 4 ? odd : "sigmoid");
  }
  const RuleSet rules = Context().rules();
  return why(parse_graph(rules, text + "return x8 }").graph, rules, {.rule = rule, .find_fixes = false});
}

TEST(WhyOfStandardRules, IsQuietIfAllIsFused) { EXPECT_TRUE(why_of_layers("sigmoid").explanations.empty()); }

TEST(WhyOfStandardRules, FindsTheOddLayerAlthoughAMatmulGrewOverIt) {
  const Explanation first = why_of_layers("tanh").explanations.at(0);
  EXPECT_EQ(first.message, "expected sigmoid, found tanh");
  EXPECT_EQ(first.places.at(0).name, "s4");
  EXPECT_FALSE(first.is_faint);
}

TEST(WhyOfStandardRules, FindsThePlaceOfARuleWhoseLastStepsAreMissing) {
  EXPECT_FALSE(why_of_layers("sigmoid", "norm_quant").explanations.at(0).places.empty());
}

TEST(WhyOfStandardRules, NamesAFailingGuardInEveryLayerThatHasWorkLeft) {
  std::string text = "graph (x0: f32[t, 512], b: f32[512], q: f32[512, 512], k: f32[512, 512], v: f32[512, 512]) {";
  for (int i = 0; i < 8; ++i) {
    text += fmt::format(
        "n{0} = rms_norm(x{0}, b, 1e-6) "
        "x{1} = concat([matmul(n{0}, q) + b, matmul(n{0}, k) + b, matmul(n{0}, v) + b], axis=0) ",
        i, i + 1);
  }
  const RuleSet rules = Context().rules();
  const Graph graph = parse_graph(rules, text + "return x8 }").graph;
  for (const std::string target : {"cpu", "sm_90"}) {
    const WhyOptions options{.rewrite = {.disabled = {"matmul_epilogue"}, .target = target}, .find_fixes = false};
    const std::vector<Explanation> told = why(graph, rules, options).explanations;
    const auto found = std::ranges::find(told, "guard", &Explanation::cause);
    ASSERT_NE(found, told.end()) << target;
    EXPECT_EQ(found->rule, "decode_projections");
    EXPECT_EQ(found->places.size(), 8);
  }
}

TEST(WhyOfStandardRules, AsksForNoProductWhereThereIsNone) {
  const RuleSet rules = Context().rules();
  for (const std::string result : {"exp(x) * sin(x) + 1", "silu(exp(x) * sin(x) + 1)"}) {
    const Graph graph = parse_graph(rules, "graph (x: f32[t, 8]) { return " + result + " }").graph;
    for (const Explanation& each : why(graph, rules).explanations) EXPECT_NE(each.expected, "matmul") << each.rule;
    const std::optional<Fix> fix = why(graph, rules, {.rule = "matmul_epilogue"}).explanations.at(0).fix;
    EXPECT_FALSE(fix && fix->text.find("matmul?") != std::string::npos);
  }
}

}  // namespace
}  // namespace fusible
