// The standard rules beside a host that fuses, under the generator's cost model. Nothing compiles.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "fusible/explain.h"
#include "fusible/graph_text.h"
#include "runtime/policy_check.h"

namespace fusible::test {
namespace {

using testing::HasSubstr;

struct Chosen {
  RewriteResult result;
  std::vector<std::string> left;  // to the host
  std::size_t regions = 0;
};

RewriteOptions beside_a_compiler(const RuleSet& rules, runtime::HostTimer timer = {}) {
  return {.options = {{"fuse_chains", true}},
          .target = "sm_90",
          .check_region = runtime::policy_check("sm_90", {.weighs_small_products = true}, rules, {}, std::move(timer))};
}

Chosen chosen(const std::string& graph, const std::string& own_rules = "", runtime::HostTimer timer = {}) {
  const RuleSet rules = Context().load_text(own_rules);
  Chosen outcome{
      rewrite(parse_graph(rules, "graph " + graph).graph, rules, beside_a_compiler(rules, std::move(timer)))};
  for (const NodeId id : outcome.result.graph.nodes()) {
    const Node& node = outcome.result.graph[id];
    outcome.regions += node.region ? 1 : 0;
    if (!node.region && !node.inputs.empty())
      outcome.left.push_back(node.op.empty() ? std::string(to_string(node.primitive)) : node.op);
  }
  return outcome;
}

Report::Microseconds time_of(const auto& entry) { return entry.microseconds.value_or(Report::Microseconds()); }

TEST(Costs, AnActivationTakesTheNormBeforeItAndThePoolingAfterIt) {
  const Chosen outcome = chosen(R"((x: f32[8, 96, 56, 56], m: f32[96, 1, 1], v: f32[96, 1, 1]) {
    y = silu((x - m) * rsqrt(v + 1e-5))
    return y, mean(y, axis=[2, 3]) })");
  EXPECT_THAT(outcome.left, testing::IsEmpty());
  EXPECT_EQ(outcome.regions, 1);
  const Report::Microseconds time = time_of(outcome.result.report.matches.at(0));
  EXPECT_GT(time.with, 2 * 9.6e6 / 3e6);  // its bytes
  EXPECT_LT(time.with, time.without);
}

constexpr const char* beside_the_unknown =
    "(x: f32[4096, 4096]) { a: f32[4096, 4096] = aten::digamma(x)  b: f32[4096, 4096] = aten::digamma(silu(a))  return "
    "b }";

TEST(Costs, ARegionThatWouldCutTheHostsKernelIsDeclinedWithFigures) {
  const Chosen outcome = chosen(beside_the_unknown);
  EXPECT_EQ(outcome.regions, 0);
  const Report::Declined& declined = outcome.result.report.declined.at(0);
  EXPECT_EQ(declined.rule, "activation");
  EXPECT_NEAR(time_of(declined).with / time_of(declined).without, 3, 0.3);

  const RuleSet rules = Context().rules();
  const Graph graph = parse_graph(rules, std::string("graph ") + beside_the_unknown).graph;
  EXPECT_THAT(to_json(why(graph, rules, {.rewrite = beside_a_compiler(rules)})),
              HasSubstr(fmt::format("{:.1f} microseconds with it", time_of(declined).with)));
}

TEST(Costs, AScalarThatTheHostWorksOutCutsNoKernel) {
  const Chosen outcome = chosen(R"((x: f32[t, 64], w: f32[64], given: f64[]) {
    eps: f32[] = prims::convert_element_type.opaque(given) @opaque
    return x * rsqrt(mean(x * x, axis=-1) + eps) * w })");
  EXPECT_EQ(outcome.result.report.count("rms_norm"), 1);
}

TEST(Costs, AnAllocationIsNoKernel) {
  const Chosen outcome = chosen(R"((x: f32[64, 8]) {
    blank: f32[64, 16] = aten::empty.memory_format() @opaque
    return slice_scatter(blank, silu(x), axis=-1, start=0, stop=16, step=2) })");
  EXPECT_EQ(outcome.result.report.count("activation"), 1);
}

TEST(Costs, AUsersRuleCutsItAllTheSame) {
  const Chosen outcome = chosen(beside_the_unknown, "rule mine { match y = silu(x) fuse }");
  EXPECT_EQ(outcome.result.report.count("mine"), 1);
}

TEST(Costs, TheRowsAndTheColumnsOfANormsGradientShareAPass) {
  const Chosen outcome = chosen(R"((dy: bf16[8192, 2048], x: bf16[8192, 2048], r: bf16[8192, 1], w: bf16[2048]) {
    g = dy * w
    unit = x * r
    return (g - unit / 2048 * sum(unit * g, axis=-1)) * r, sum(dy * unit, axis=0) })");
  EXPECT_THAT(outcome.left, testing::IsEmpty());
  EXPECT_EQ(outcome.regions, 1);
}

TEST(Costs, SmallChainsThatDoNotDependOnEachOtherShareALaunch) {
  const Chosen outcome = chosen("(a: f32[64, 64], b: f32[96, 8], c: f32[512]) { return cast(a, bf16), exp(b), c + 1 }");
  EXPECT_EQ(outcome.result.report.count("leftover_chain"), 3);
  EXPECT_EQ(outcome.regions, 1);
}

// Inductor takes five launches for a softmax of one long row, and three or four for a norm.
TEST(Costs, ALongRowIsFusedWhereTheHostsSplitsCostMore) {
  const Chosen softmax = chosen(R"((x: bf16[1, 32000], bias: bf16[32000]) {
    wide = cast(x + bias, f32)
    terms = exp(wide - reduce_max(wide, axis=-1))
    return cast(terms / sum(terms, axis=-1), bf16) })");
  EXPECT_THAT(softmax.left, testing::IsEmpty());
  EXPECT_EQ(softmax.regions, 1);
  EXPECT_EQ(chosen("(x: bf16[1, 32000]) { return aten::_softmax(x, -1, false) }").regions, 1);
  EXPECT_EQ(chosen("(x: f32[1, 32000], w: f32[32000]) { return aten::layer_norm(x, [32000], w, w, 1e-5) }").regions, 0);
  const Chosen one_pass_norm = chosen(R"((x: f32[1, 32000]) {
    centre = mean(x, axis=-1)
    return silu((x - centre) * rsqrt(mean(x * x, axis=-1) - centre * centre + 1e-5)) })");
  EXPECT_THAT(one_pass_norm.left, testing::Contains("mean"));
}

TEST(Costs, AnUpdateOfAnInputStaysWithTheHostWhichDoesItInPlace) {
  EXPECT_EQ(chosen("(a: f32[1024, 1024]) { return a + 1 as copy__0 }").regions, 0);
  EXPECT_EQ(chosen("(a: f32[1024, 1024]) { return a + 1 as y }").regions, 1);
}

// The second add could also take the first product, so there is a contest, and parts of the match must not win it.
TEST(Costs, AProductKeepsAllOfItsUnpacking) {
  const Chosen outcome = chosen(R"((x: bf16[1, 4096], packed: u8[4096, 32, 64, 1], scale: bf16[4096, 32, 1],
      w: bf16[4096, 4096]) {
    codes = reshape(concat(packed and 15, shift_right(packed, 4), axis=-1), [4096, 32, 128])
    y = x + matmul(x, transpose(reshape((cast(codes, bf16) - 8) * scale, [4096, 4096])))
    return y + matmul(silu(y), w)
  })");
  for (const NodeId id : outcome.result.graph.nodes()) {
    for (const ValueId output : outcome.result.graph[id].outputs)
      EXPECT_EQ(outcome.result.graph.type(output).count(), 4096);
  }
}

// The bias alone would leave the activation to a kernel of its own, and must be charged for that.
TEST(Costs, APartOfADeclinedMatchCountsWhatItLeaves) {
  const Chosen outcome = chosen(R"((x: bf16[5408, 512], w: bf16[512, 1000], bias: bf16[1000]) {
    return mean(reshape(relu(matmul(x, w) + bias), [32, 169, 1000]), axis=1) })");
  EXPECT_EQ(outcome.result.report.count("matmul_epilogue"), 0);
  EXPECT_EQ(outcome.regions, 1);
}

TEST(Costs, AnEpilogueDoesNotGatherABiasWhoseHeadsLieSideBySide) {
  const auto products_fused = [](const char* strides) {
    const std::string graph = fmt::format(R"((q: bf16[8, 16, 512, 64], k: bf16[8, 16, 64, 512],
        bias: bf16[16, 512, 512] strides [{}]) {{ return matmul(q, k) + bias }})",
                                          strides);
    return chosen(graph).result.report.count("matmul_epilogue");
  };
  EXPECT_EQ(products_fused("262144, 512, 1"), 1);
  EXPECT_EQ(products_fused("1, 8192, 16"), 0);
}

TEST(Costs, ARuleThatGrowsAsTheHostTakesWhatTheHostWouldFuse) {
  const std::string graph = "(x: f32[512, 512]) { return sum(tanh(exp(x + 1)), axis=-1) }";
  const RuleSet rules = Context().load_text("rule mine { match y = tanh(exp(x)) fuse grow as host }");
  const auto nodes_taken = [&](bool host_fuses) {
    const RewriteOptions options{
        .target = "sm_90",
        .check_region = runtime::policy_check("sm_90", {.weighs_small_products = host_fuses}, rules)};
    return rewrite(parse_graph(rules, "graph " + graph).graph, rules, options).report.matches.at(0).nodes.size();
  };
  EXPECT_EQ(nodes_taken(true), 4);
  EXPECT_EQ(nodes_taken(false), 2);
}

TEST(Costs, TimingOverrulesACloseEstimateAndIsKept) {
  const std::string graph = "(x: f32[1024, 1024]) { return silu(x) }";
  int timings = 0;
  const auto timer = [&](const Graph&) {
    ++timings;
    return std::pair(7.0, 5.0);
  };
  EXPECT_EQ(chosen(graph).regions, 1);
  for (int run = 0; run < 2; ++run) {
    const Chosen outcome = chosen(graph, "", timer);
    EXPECT_EQ(outcome.regions, 0);
    const Report::Microseconds time = time_of(outcome.result.report.declined.at(0));
    EXPECT_EQ(std::tuple(time.with, time.without, time.is_measured), std::tuple(7, 5, true));
  }
  EXPECT_EQ(timings, 1);
}

}  // namespace
}  // namespace fusible::test
