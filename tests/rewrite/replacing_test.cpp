// What a `rewrite` rule makes of its match.

#include "outcome.h"

namespace fusible {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Rewrite, WhatIsReadOutsideSurvives) {
  EXPECT_EQ(
      rewritten("rule r { match y = log(exp(x)) rewrite y -> x }", "(a: f32[8]) { e = exp(a)  return sin(log(e)), e }")
          .outputs,
      "sin(a); exp(a)");
}

TEST(Rewrite, AValueThatItsReplacementReadsIsMatchedLikeAnyOther) {
  const std::string wrap = "rule wrap { match y = sigmoid(x) rewrite y -> abs(y) } ";
  const std::string graph = "(a: f32[8]) { return exp(sigmoid(a)) }";
  const auto then = [&](const std::string& rule) {
    return rewritten(wrap + "rule next { " + rule + " } pipeline default { pass a { wrap } pass b { next } }", graph)
        .outputs;
  };
  EXPECT_EQ(then("match y = abs(sigmoid(x)) fuse"), "exp(next{sigmoid abs}(a))");
  EXPECT_EQ(then("match y = exp(abs(x)) fuse"), "next{abs exp}(sigmoid(a))");
  EXPECT_EQ(then("match y = abs(x) rewrite y -> x"), "exp(sigmoid(a))");
  EXPECT_EQ(then("match y = sigmoid(x) rewrite y -> max(y, 0)"), "exp(abs(max(sigmoid(a), 0)))");
}

TEST(Rewrite, OneRoundTakesMatchesThatReadEachOther) {
  EXPECT_EQ(rewritten("rule r { match y = abs(x) rewrite y -> max(x, 0) }", "(a: f32[8]) { return abs(abs(abs(a))) }")
                .outputs,
            "max(max(max(a, 0), 0), 0)");
}

TEST(Rewrite, ANumberBecomesATensorOfTheRightShape) {
  EXPECT_EQ(rewritten("rule r { match y = x - x rewrite y -> 0 }", "(a: f32[t, 8]) { return a - a }").outputs, "0");
}

TEST(Rewrite, AReplacementHasTheTypeShapeAndLayoutOfWhatItReplaces) {
  const auto refusal = [](const std::string& match, const std::string& graph) {
    return rewritten("rule r { match y = " + match + " rewrite y -> x }", graph).setbacks;
  };
  EXPECT_THAT(refusal("cast(x)", "(a: f16[8]) { return cast(a, f32) }"),
              ElementsAre("refused r: 'y' is f32[8], but its replacement is f16[8]"));
  EXPECT_THAT(refusal("sum(x)", "(a: f32[8]) { return sum(a, axis=0) }"),
              ElementsAre("refused r: 'y' is f32[1], but its replacement is f32[8]"));
  EXPECT_THAT(refusal("abs(x)", "(a: f32[2, 8] strides [1, 2]) { return abs(a) }"),
              ElementsAre("refused r: 'y' is f32[2, 8], but its replacement is f32[2, 8] strides [1, 2]"));
}

TEST(Rewrite, CommitsWholeOrNotAtAll) {
  const Outcome outcome =
      rewritten("rule r { match { p = exp(x)  q = sin(x) } rewrite { p -> exp2(x)  q -> sum(x, axis=0) } }",
                "(a: f32[8]) { return exp(a), sin(a) }");
  EXPECT_EQ(outcome.outputs, "exp(a); sin(a)");
  EXPECT_EQ(outcome.result.graph.nodes().size(), 2);
  EXPECT_TRUE(outcome.result.edits.empty());
}

constexpr const char* pair_rule = R"(
  extern op my::pair(x: T[..], u: T[..]) -> (T[..], T[..])
  rule r { match { p = exp(x)  q = x * u } rewrite p, q -> my::pair(x, u) })";

TEST(Rewrite, ReadersOfAnEarlyResultFollowTheReplacement) {
  EXPECT_EQ(rewritten(pair_rule, "(a: f32[8], b: f32[8]) { s = sin(exp(a))  return s, a * cos(b) }").outputs,
            "sin(my::pair(a, cos(b)).0); my::pair(a, cos(b)).1");
}

TEST(Rewrite, OneThatWouldCloseACycleIsRefused) {
  const Outcome outcome = rewritten(pair_rule, "(a: f32[8]) { s = sin(exp(a))  return a * s }");
  EXPECT_EQ(outcome.outputs, "mul(a, sin(exp(a)))");
  EXPECT_THAT(outcome.setbacks, ElementsAre(HasSubstr("refused r: it would close a cycle: 's'")));
}

TEST(Rewrite, AMatmulDoesNotRunTwice) {
  const std::string rule = "rule r { match y = matmul(a, b) * const k rewrite y -> matmul(a * k, b) }";
  EXPECT_EQ(rewritten(rule, "(a: f32[4, 4]) { return matmul(a, a) * 2 }").outputs, "matmul(mul(a, 2), a)");
  EXPECT_THAT(rewritten(rule, "(a: f32[4, 4]) { m = matmul(a, a)  return m * 2, m }").setbacks,
              ElementsAre("refused r: 'm' would run twice: it is also read outside the match"));
}

TEST(Rewrite, PartOfAnOpenedOperatorIsRefused) {
  const Outcome outcome =
      rewritten("extern op my::f(x: T[..]) = sigmoid(exp(x)) rule r { match y = exp(x) rewrite y -> exp2(x) }",
                "(a: f32[8]) { y = my::f(a)  return y }");
  EXPECT_THAT(outcome.setbacks, ElementsAre("refused r: it covers only part of my::f 'y'"));
}

TEST(Rewrite, ThroughCastBindsInputsBeforeAndResultsAfterTheirCasts) {
  EXPECT_EQ(rewritten(R"(extern op my::silu(x: T[..]) -> T[..]
                         rule r { match y = silu(x) through cast rewrite y -> my::silu(x) })",
                      "(a: bf16[8]) { return cast(silu(cast(a, f32)), bf16) }")
                .outputs,
            "my::silu(a)");
}

TEST(Rewrite, CallsAKernelWithOutArguments) {
  const std::string rule = R"(
    extern op my::norm_quant(out q: f8e4m3[t, h], out s: f32[t, 1], x: T[t, h], w: T[h], eps: float, limit = none)
    pattern per_token(x, limit, const floor, const top) {
      scale = max(min?(reduce_max(abs(x), axis=-1), limit), floor) / top
      codes: f8 = cast(clamp?(x / scale, -top, top))
      return codes, scale
    }
    rule use_my_kernel priority 10 {
      match q, s = per_token(rms_norm(x: T[t, h], w: T[h], const eps), limit=none, floor=1e-10, top=448)
      through cast
      where T in [f16, bf16] and h % 8 == 0 and stride(x, -1) == 1
      rewrite q, s -> my::norm_quant(x, w, eps)
    })";
  const Outcome outcome = rewritten(rule, R"((x: bf16[n, 64], w: bf16[64]) {
    y = cast(cast(rms_unit(cast(x, f32), 0.25), bf16) * w, f32)
    s = max(reduce_max(abs(y), axis=-1), 1e-10) / 448
    return cast(clamp(y / s, -448, 448), f8e4m3, saturate=false), s })");
  EXPECT_EQ(outcome.outputs, "my::norm_quant(x, w).0; my::norm_quant(x, w).1");
  const Graph& graph = outcome.result.graph;
  EXPECT_EQ(graph.producer(graph.outputs()[0].value)->attributes["eps"], Datum(0.25));
}

TEST(Rebuild, AnOpThatTheMatchUsedKeepsItsSpellingAndCasts) {
  const std::string rule =
      "rule r { match y = slice(silu(x), axis=0, start=i, stop=j) through cast "
      "rewrite y -> silu(slice(x, axis=0, start=i, stop=j)) }";
  EXPECT_EQ(rewritten(rule, "(a: f32[8]) { return slice(a / (1 + exp(-a)), axis=0, start=2, stop=4) }").outputs,
            "div(slice(a), add(1, exp(neg(slice(a)))))");
  EXPECT_EQ(
      rewritten(rule, "(a: f16[8]) { return slice(a * cast(sigmoid(cast(a, f32)), f16), axis=0, start=2, stop=4) }")
          .outputs,
      "mul(slice(a), cast(sigmoid(cast(slice(a)))))");
}

/// `rewritten` compares the values.
void expect_applied(const std::string& rules, const std::string& value) {
  const Outcome outcome = rewritten(rules, "(a: f32[4, 8], w: f32[8], b: f32[8]) { return " + value + " }");
  EXPECT_EQ(outcome.result.report.count("r"), 1) << rules << testing::PrintToString(outcome.setbacks);
}

TEST(Rebuild, NodesAreNotCopiedWhereTheCopyWouldMeanSomethingElse) {
  expect_applied(
      "rule r { match y = layer_norm(x, w, b, eps) where b != none rewrite y -> layer_norm(x, w, none, eps) + b }",
      "layer_norm(a, w, b, 0.25)");
  expect_applied(
      "rule r { match y = softmax(x, axis=0) rewrite y -> reshape(softmax(reshape(x, [4, 2, 4]), axis=0), [4, 8]) }",
      "softmax(a, axis=0)");
  expect_applied("op f(p, q) = exp(p) + q rule r { match y = f(p, q) rewrite y -> f(p, q * 2) - q }",
                 "exp(a) + exp(a)");
  expect_applied(
      "op per(x: [.., n]) = x / n rule r { match y = per(x) rewrite y -> reshape(per(reshape(x, [8, 4])), [4, 8]) / 2 "
      "}",
      "a / 8");
}

TEST(Rebuild, APatternIsNeverBuiltFromAnotherChoice) {
  const Outcome outcome = rewritten(R"(pattern p(x) = exp(x) | x - sum(x, axis=0)
    rule r { match y = p(x) rewrite y -> reshape(p(reshape(x, [4, 2, 4])), [4, 8]) })",
                                    "(a: f32[4, 8]) { return a - sum(a, axis=0) }");
  EXPECT_THAT(outcome.setbacks, ElementsAre(HasSubstr("refused r: 'p' cannot be rebuilt on these arguments")));
}

TEST(Rebuild, AnyOtherOpIsBuiltFromItsFirstSpelling) {
  EXPECT_EQ(rewritten("rule r { match y = x / (1 + exp(-x)) rewrite y -> silu(x) }",
                      "(a: f32[8]) { return a / (1 + exp(-a)) }")
                .outputs,
            "mul(a, sigmoid(a))");
}

TEST(Rebuild, ShapesAreInferredAgainAndTheHostGetsItsOperatorBack) {
  const std::string rule = R"(
    option world_size = 2
    extern op my::norm(out result, input: T[.., n], weight: T[n], epsilon: float) =
        cast(rms_unit(cast(input, f32), epsilon), T) * weight
    rule shard {
      match { sum = all_reduce(x: [t, h], group=g)  y = rms_norm(sum, w, eps) }
      through cast
      where t % world_size == 0
      rewrite {
        part = reduce_scatter(x, axis=0, group=g)
        y   -> all_gather(rms_norm(part, w, eps), axis=0, group=g)
        sum -> all_gather(part, axis=0, group=g)
      }
    })";
  const Outcome outcome = rewritten(rule, R"((x: bf16[8, 64], w: bf16[64]) {
    sum = all_reduce(x, group="tp")
    return my::norm(sum, w, 1e-6), sum })");
  ASSERT_EQ(outcome.result.edits.size(), 1) << testing::PrintToString(outcome.setbacks);
  std::vector<std::string> added;
  for (const AddedOp& op : outcome.result.edits[0].added) added.push_back(op.op + " " + to_string(op.results[0]));
  EXPECT_THAT(added, ElementsAre("reduce_scatter bf16[4, 64]", "my::norm bf16[4, 64]", "all_gather bf16[8, 64]",
                                 "all_gather bf16[8, 64]"));
}

TEST(Rebuild, ABackwardSliceStillReachesTheFirstElement) {
  const std::string graph = "(a: f32[t, 8]) { return -(-slice(a, axis=-1, step=-1)) }";
  for (const char* rule : {"rule r { match y = -(-slice(x, axis=i, start=s, stop=e, step=-1))"
                           "  rewrite y -> slice(x, axis=i, start=s, stop=e, step=-1) }",
                           "op flipped(x) = -slice(x, axis=-1, step=-1)"
                           "  rule r { match y = -flipped(x) rewrite y -> flipped(-x) }"}) {
    EXPECT_EQ(rewritten(rule, graph).result.report.count("r"), 1) << rule;
  }
}

TEST(NormalForm, ASumOverItsLengthIsAMean) {
  EXPECT_EQ(rewritten("", "(a: f32[t, 8]) { return sum(a, axis=-1) / 8, sum(a, axis=-1) * 0.125, sum(a, axis=-1) / 4 }")
                .outputs,
            "mean(a); mean(a); div(sum(a), 4)");
  EXPECT_EQ(rewritten("", "(a: f32[t, 8]) { return sum(a, axis=0) / t }").outputs, "mean(a)");
  EXPECT_EQ(rewritten("", "(a: f32[4, 8]) { return sum(a, axis=[0, 1]) / 32 }").outputs, "mean(a)");
}

TEST(NormalForm, DropsWhatDoesNothing) {
  EXPECT_EQ(rewritten("", R"((a: f32[t, 8], b: f32[t, 8]) {
    return reshape(reshape(a, [-1]), [t, 8]), slice(a, axis=0, start=0, stop=t), slice_scatter(a, b, axis=1, start=0, stop=8),
           slice(a, axis=0, start=0, stop=8) })")
                .outputs,
            "a; a; b; slice(a)");
}

TEST(NormalForm, EqualSplitsAreOneUnlessTheirAxesDiffer) {
  const Outcome outcome = rewritten("", R"((a: f32[8, 8]) {
    p, q = split(a, axis=0)  r, s = split(a, axis=0)  u, v = split(a, axis=1)
    return p, q, r, s, u, v })");
  const auto& outputs = outcome.result.graph.outputs();
  EXPECT_EQ(outputs[0].value, outputs[2].value);
  EXPECT_EQ(outputs[1].value, outputs[3].value);
  EXPECT_EQ(outcome.result.graph.nodes().size(), 4);
}

TEST(NormalForm, ASliceOfASliceScatterIsResolved) {
  const auto read = [](const std::string& bounds) {
    return rewritten("", "(a: f32[t, 12], b: f32[t, 4]) { return slice(slice_scatter(a, b, axis=1, start=4, stop=8), " +
                             bounds + ") }")
        .outputs;
  };
  EXPECT_EQ(read("axis=1, start=4, stop=8"), "b");
  EXPECT_EQ(read("axis=1, start=5, stop=7"), "slice(b)");
  EXPECT_EQ(read("axis=1, start=0, stop=4"), "slice(a)");
  EXPECT_EQ(read("axis=1, start=8, stop=12"), "slice(a)");
  EXPECT_EQ(read("axis=1, start=2, stop=6"), "slice(slice_scatter(a, b))");
  EXPECT_EQ(read("axis=0, start=0, stop=4"), "slice(slice_scatter(a, b))");
}

}  // namespace
}  // namespace fusible
