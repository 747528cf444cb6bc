// Random graphs under random rules, computed in every way that there is. `FUSIBLE_SEEDS=FIRST:COUNT` runs others.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include <gtest/gtest.h>

#include "fusible/graph_text.h"
#include "fusible/onnx.h"
#include "runtime/policy_check.h"
#include "tests/verify/random_case.h"
#include "verify/inputs.h"
#include "verify/verify.h"

namespace fusible::verify {
namespace {

using Check = std::function<int(const Graph&, const RuleSet&, std::uint64_t seed)>;

/// Each check gives the number of matches that it covered, and most cases must have some.
void for_each_case(std::uint64_t first, std::uint64_t count, const Check& check) {
  if (const char* seeds = std::getenv("FUSIBLE_SEEDS")) {
    ASSERT_EQ(std::sscanf(seeds, "%lu:%lu", &first, &count), 2);
  }
  std::uint64_t matched = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const RandomCase drawn(seed);
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_text(drawn.graph) + drawn.rules);
    try {
      const RuleSet rules = Context().load_text(drawn.rules, "random.fuse", {.standard_rules = false});
      if (check(drawn.graph, rules, seed) > 0) ++matched;
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  }
  EXPECT_GE(matched, count / 2);
}

int check_rewritten_graph(const Graph& graph, const RuleSet& rules, std::uint64_t seed) {
  Random random(seed);
  const SizeValues sizes = invent_sizes(graph, {}, random);
  const Ranks inputs = invent_inputs(graph, sizes, Spread::normal, random);
  const Reference reference(graph, inputs, sizes);
  const auto expect_right = [&](const char* what, const Graph& other) {
    const auto mismatch = reference.judge(evaluate_ranks(other, inputs, {.sizes = sizes})).mismatch;
    EXPECT_FALSE(mismatch) << what << ": " << mismatch->text;
  };
  static const Context standard;
  const RewriteResult result = rewrite(graph, rules);
  expect_right("rewritten", result.graph);
  expect_right("read back from text", parse_graph(rules, to_text(result.graph)).graph);
  expect_right("read back from ONNX", parse_onnx(standard, serialize_onnx({result.graph})).graph);
  return static_cast<int>(result.report.matches.size());
}

int check_kernels(const Graph& graph, const RuleSet& rules, std::uint64_t seed, KernelOptions kernels) {
  kernels.exact = seed % 5 == 0;
  const Options options{{.target = kernels.target, .check_region = region_check(kernels)}, kernels, seed};
  const std::vector<Finding> findings = verify_model(graph, rules, options).findings;
  for (const Finding& finding : findings) EXPECT_EQ(finding.problem, "") << "on " << kernels.target;
  return static_cast<int>(findings.size()) - 1;
}

// What the other tests are worth hangs on this one.
TEST(Differential, TheJudgeNoticesAnErrorOf32UlpInMostResults) {
  int changed = 0;
  int noticed = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const RandomCase drawn(seed);
    Random random(seed);
    const SizeValues sizes = invent_sizes(drawn.graph, {}, random);
    const Reference reference(drawn.graph, invent_inputs(drawn.graph, sizes, Spread::normal, random), sizes);
    Ranks results = reference.unfused();
    Tensor& last = results[0].back() = results[0].back().clone();
    if (!is_float(last.dtype()) || bit_width(last.dtype()) < 16) continue;
    for (std::int64_t i = 0; i < last.count(); ++i) last.set(i, last.at(i) * (1 + 32 * epsilon(last.dtype())));
    if (std::ranges::equal(last.bytes(), reference.unfused()[0].back().bytes())) continue;
    ++changed;
    if (reference.judge(results).mismatch) ++noticed;
  }
  EXPECT_GT(noticed, changed * 3 / 4);
}

TEST(Differential, RewrittenGraphsKeepTheirValues) { for_each_case(0, 200, check_rewritten_graph); }

TEST(Differential, CpuKernelsAreRight) {
  for_each_case(200, 60, [](const Graph& graph, const RuleSet& rules, std::uint64_t seed) {
    return check_kernels(graph, rules, seed, {});
  });
}

// As PyTorch's back end chooses on a GPU: whole chains, merged regions and shared launches. The CPU runs them.
TEST(Differential, ChainsAreRight) {
  for_each_case(270, 40, [](const Graph& graph, const RuleSet& /*drawn*/, std::uint64_t seed) {
    static const RuleSet rules = Context().rules();
    const RewriteOptions chains{.options = {{"fuse_chains", true}},
                                .target = "sm_90",
                                .check_region = runtime::policy_check("sm_90", {.weighs_small_products = true}, rules)};
    const std::vector<Finding> findings = verify_model(graph, rules, {chains, {}, seed}).findings;
    for (const Finding& finding : findings) EXPECT_EQ(finding.problem, "");
    return static_cast<int>(findings.size()) - 1;
  });
}

TEST(Differential, SimulatedGpuKernelsAreRight) {
  for_each_case(260, 10, [](const Graph& graph, const RuleSet& rules, std::uint64_t seed) {
    return check_kernels(graph, rules, seed, {.target = seed % 2 == 0 ? "sm_90" : "gfx942", .simulate = true});
  });
}

}  // namespace
}  // namespace fusible::verify
