// Sorts, scans, windows and scatters that combine, against the evaluator.
#include <cmath>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "harness.h"

namespace fusible::test {
namespace {

using Ordering = OnEachMachine;

// Few distinct numbers, so that there are ties, and some that order in special ways.
Sample with_ties(const std::string& type, const std::string& results, const SizeValues& sizes = {{"t", 3}}) {
  Sample sample = sample_of(fmt::format("graph (x: {}) {{ return {} }}", type, results), sizes);
  Tensor& x = sample.inputs[0];
  const std::vector<double> special{NAN, -NAN, INFINITY, -INFINITY, -0.0, 0};
  for (std::int64_t i = 0; i < x.count(); ++i) {
    const bool is_special = i % 13 == 5 && i < 130;
    x.set(i, is_special ? special[i / 13 % special.size()] : std::round(x.at(i) * 16) / 16);
  }
  return sample;
}

TEST_P(Ordering, TheFirstFewOfARowTakeOneLaunch) {
  for (const auto& [type, count] :
       std::map<std::string, int>{{"f32[t, 128]", 8}, {"bf16[t, 60]", 10}, {"u8[t, 4]", 4}}) {
    const Sample sample = with_ties(type, fmt::format("top_k(x, {})", count));
    EXPECT_TRUE(are_close(run(sample), sample.evaluated())) << type;
    EXPECT_EQ(kernel::generate(sample.graph, machine(), {.sizes = sample.sizes}).kernels.size(), 1) << type;
  }
}

TEST_P(Ordering, OnlyACpuStoresTheScoresOfARouter) {
  const Sample sample = sample_of("graph (x: f32[t, 256]) { return top_k(softmax(x), 4) }", {{"t", 5}});
  EXPECT_TRUE(are_close(run(sample), sample.evaluated(), 16));
  const kernel::Program program = kernel::generate(sample.graph, machine(), {.sizes = sample.sizes});
  EXPECT_EQ(program.kernels.size(), machine().is_cpu() ? 2 : 1);
}

TEST_P(Ordering, ASortIsStableAndPutsNaNLast) {
  for (const char* type : {"f32[t, 37]", "f64[t, 37]", "i64[t, t]", "u32[t, 37]"}) {
    const Sample sample = with_ties(type, "argsort(x, axis=-1), argsort(x, axis=0, descending=true)", {{"t", 5}});
    EXPECT_TRUE(are_close(run(sample), sample.evaluated())) << type;
  }
}

TEST_P(Ordering, ALongRowIsSearchedThroughItsGroups) {
  for (const auto& [type, count] :
       std::map<std::string, int>{{"f32[t, 4201]", 50}, {"f16[t, 5003]", 3}, {"i64[t, 700]", 2}}) {
    const Sample sample =
        with_ties(type, fmt::format("argsort(x, axis=-1, descending=true, count={})", count), {{"t", 2}});
    EXPECT_TRUE(are_close(run(sample), sample.evaluated())) << type;
  }
}

TEST_P(Ordering, TheKthGreatestOfComputedLogitsIsNotBelowItself) {
  const Sample sample = sample_of(R"(graph (logits: bf16[t, 300]) {
    x = logits / 0.7
    best, _ = top_k(x, 5)
    return x >= slice(best, axis=-1, start=4)
  })",
                                  {{"t", 9}});
  EXPECT_TRUE(are_close(run(sample), sample.evaluated()));
}

TEST_P(Ordering, ScansAndProductsAgreeOnShortAndChunkedRows) {
  for (const char* type : {"f32[3, 77]", "f32[300, 8]", "f32[2, 300000]"}) {
    if (options().simulate && std::string_view(type).ends_with("00000]")) continue;
    const Sample sample = sample_of(fmt::format(R"(graph (x: {}) {{
      axis = if shape(x, 1) == 8 then 0 else 1
      steps = select(x > 2.99, 2.0, select(x < -2.99, 0.5, select(x < 0, -1.0, 1.0)))
      return cumprod(steps, axis=axis), prod(steps, axis=axis), cummax(x, axis=axis), logcumsumexp(40 * x, axis=axis)
    }})",
                                                type),
                                    {});
    EXPECT_TRUE(are_close(run(sample), sample.evaluated(), 64, 1)) << type;
  }
}

TEST_P(Ordering, ScansKeepNaNAndInfinities) {
  Sample sample = sample_of("graph (x: f32[2, 5]) { return cummax(x, axis=1), logcumsumexp(x, axis=1) }", {});
  sample.inputs[0] =
      Tensor::of(DType::f32, {2, 5}, {-INFINITY, -INFINITY, 1, INFINITY, INFINITY, 2, 1, NAN, 3, INFINITY});
  EXPECT_TRUE(are_close(run(sample), sample.evaluated(), 4));
}

TEST_P(Ordering, UpdatesOfOnePlaceAreCombined) {
  for (const int updates : {3, 40}) {
    Sample sample = sample_of(fmt::format(R"(graph (x: f32[4, 6], at: i64[3, {0}], u: f32[3, {0}]) {{
      return put_along(x, at, u, 1, "add"), put_along(x, at, u, 1, "mul"), put_along(x, at, u, 1, "min"),
          put_along(cast(x, i32), at, cast(u, i32), 1, "max"), put_along(x, at, cast(rem(at + 6, 6), f32), 1)
    }})",
                                          updates),
                              {});
    EXPECT_TRUE(are_close(run(sample), sample.evaluated(), 16, 4)) << updates;
    if (machine().is_cpu()) {
      EXPECT_TRUE(are_close({run(sample, {Numerics::exact})[0]}, {sample.evaluated()[0]})) << updates;
    }
    if (!options().simulate && !machine().is_cpu()) continue;  // an assertion ends a GPU's context
    sample.inputs[1].set(1, 6);
    EXPECT_THROW(static_cast<void>(run(sample)), Error);
  }
}

TEST_P(Ordering, WindowsHaveStepsAndGaps) {
  const Sample sample = sample_of(R"(graph (x: f32[3, t, 20], w: f32[3]) {
    causal = unfold(pad(x, axis=1, before=4, after=0), axis=1, size=3, dilation=2)
    return sum(causal * w, axis=-1), reduce_max(unfold(unfold(x, 0, 2), 2, 3, step=2), axis=[-2, -1])
  })",
                                  {{"t", 11}});
  EXPECT_TRUE(are_close(run(sample), sample.evaluated(), 8, 4));
}

INSTANTIATE_TEST_SUITE_P(, Ordering, OnEachMachine::machines(), OnEachMachine::name);

}  // namespace
}  // namespace fusible::test
