// What fits a pattern: "What a match means" in docs/language.md, from names to sizes.

#include <algorithm>

#include "fusible/graph_text.h"
#include "outcome.h"

namespace fusible {
namespace {

std::size_t fused(const std::string& match, const std::string& graph) {
  return count_matches("rule r { match " + match + " fuse }", graph);
}

std::size_t replaced(const std::string& match, const std::string& graph) {
  return count_matches("rule r { match " + match + " rewrite y -> x }", graph);
}

std::string returning(const std::string& value) {
  return "(a: f32[t, 8], b: f32[t, 8], c: f32[t, 8], h: bf16[t, 8], w: f32[8]) { return " + value + " }";
}

TEST(Names, ARepeatedNameIsOneValue) {
  EXPECT_EQ(fused("y = x * sigmoid(x)", returning("a * sigmoid(a)")), 1);
  EXPECT_EQ(fused("y = x * sigmoid(x)", returning("a * sigmoid(b)")), 0);
  EXPECT_EQ(fused("y = _ * sigmoid(_)", returning("a * sigmoid(b)")), 1);
}

TEST(Guards, AConditionOnTheTargetRulesOutOnlyWhatTheWholeGuardWould) {
  const auto count = [](const std::string& condition, const std::string& guard) {
    return count_matches("pattern fits(x) = " + condition + " rule r { match y = exp(x) where " + guard + " fuse }",
                         returning("exp(a)"));
  };
  EXPECT_EQ(count(R"(target.vendor == "cpu" and rank(x) == 2)", "fits(x)"), 1);
  EXPECT_EQ(count(R"(rule.action == "fuse" and rank(x) == 2)", "fits(x)"), 1);
  EXPECT_EQ(count(R"(target.vendor != "cpu" and rank(x) == 2)", "fits(x)"), 0);
  EXPECT_EQ(count(R"(target.vendor != "cpu" and rank(x) == 2)", "not fits(x)"), 1);
  EXPECT_EQ(count(R"(target.vendor != "cpu" or rank(x) == 2)", "fits(x)"), 1);
  EXPECT_EQ(count(R"(false where rank(x) == 1 | true)", "fits(x)"), 1);
}

TEST(Names, ConstBindsOnlyAConstant) {
  EXPECT_EQ(fused("y = exp(x) + const k", returning("exp(a) + 2")), 1);
  EXPECT_EQ(fused("y = exp(x) + const k", returning("exp(a) + b")), 0);
}

TEST(Names, BindingsHoldValuesNumbersSizesTypesAndNone) {
  const RuleSet rules = rules_of("rule r { match y = add?(sum(x: T[n, m], axis=k) * const s, bias) fuse }");
  const Graph graph = graph_of(rules, returning("sum(a, axis=0) * 0.25"));
  const std::vector<Match> matches = find_matches(graph, rules);
  ASSERT_EQ(matches.size(), 1);
  const Match& match = matches[0];
  EXPECT_EQ(match["x"].value(), graph.inputs()[0].value);
  EXPECT_EQ(match["y"].value(), graph.outputs()[0].value);
  EXPECT_EQ(match["s"].number(), 0.25);
  EXPECT_EQ(match["n"].size(), Size::symbol("t"));
  EXPECT_EQ(match["T"].dtype(), DType::f32);
  EXPECT_EQ(match["k"].integer(), -2);
  EXPECT_TRUE(match["bias"].is_none());
  EXPECT_THAT([&] { return match["z"]; }, testing::ThrowsMessage<Error>("rule 'r' has no name 'z'"));
}

TEST(Attributes, OneThatIsLeftOutHoldsItsDefaultOrIsFree) {
  EXPECT_EQ(fused("y = exp(sum(x))", returning("exp(sum(a, axis=0))")), 1);
  EXPECT_EQ(fused("y = exp(sum(x))", returning("exp(sum(a, axis=0, keep=false))")), 0);
  EXPECT_EQ(fused("y = exp(sum(x, keep=_))", returning("exp(sum(a, axis=0, keep=false))")), 1);
}

TEST(Attributes, AxesCompareAfterNormalising) {
  EXPECT_EQ(fused("y = sum(x, axis=-1)", returning("sum(a, axis=1)")), 1);
  EXPECT_EQ(fused("y = sum(x, axis=1)", returning("sum(a, axis=-1)")), 1);
  EXPECT_EQ(fused("y = sum(x, axis=[0, -1])", returning("sum(a, axis=[1, 0])")), 1);
  EXPECT_EQ(fused("y = sum(x, axis=-1)", returning("sum(a, axis=0)")), 0);
}

TEST(Literals, EqualAConstantThatTheyRoundTo) {
  EXPECT_EQ(fused("y = x * 0.044715", returning("h * 0.044715")), 1);
  EXPECT_EQ(fused("y = x * 0.044715", returning("a * cast(cast(0.044715, bf16), f32)")), 1);
  EXPECT_EQ(fused("y = x * 0.044715", returning("a * 0.04467773")), 0);
  EXPECT_EQ(fused("y = x * 3", returning("a * full([8], 3, f32)")), 1);
}

TEST(Literals, ArithmeticOnConstantsComesFirst) {
  const std::string clamped = "y = min(max(x, -top), const top)";
  EXPECT_EQ(fused(clamped, returning("min(max(a, -448), 448)")), 1);
  EXPECT_EQ(fused(clamped, returning("min(max(a, -240), 448)")), 0);
  EXPECT_EQ(fused("y = x * (1 / sqrt(64))", returning("a * 0.125")), 1);
}

TEST(Order, IsFreeWithFullBacktracking) {
  EXPECT_EQ(replaced("y = (x + z) * exp(x)", returning("exp(b) * (a + b)")), 1);
  EXPECT_EQ(replaced("y = (x - z) * exp(x)", returning("exp(b) * (a - b)")), 0);
}

TEST(Order, OnlyAFuseRuleRegroups) {
  const std::string graph = returning("exp(a) * (tanh(b) * sin(c))");
  EXPECT_EQ(fused("y = exp(x) * tanh(u) * sin(v)", graph), 1);
  EXPECT_EQ(replaced("y = exp(x) * tanh(u) * sin(v)", graph), 0);
  EXPECT_EQ(fused("y = silu(g) * u", returning("a * (b * sigmoid(a))")), 1);
}

TEST(Order, AChainEndsAtANamedValueOrOneThatIsReadTwice) {
  EXPECT_EQ(fused("{ p = exp(x) * tanh(u)  y = p * sin(v) }", returning("exp(a) * (tanh(b) * sin(c))")), 0);
  EXPECT_EQ(fused("y = exp(x) * tanh(u) * sin(v)", returning("exp(a) * (tanh(b) * sin(c)), tanh(b) * sin(c)")), 0);
}

TEST(Views, AFuseRuleSkipsThem) {
  const std::string graph = returning("reshape(cast(h, f32), [1, t, 8]) * cast(sigmoid(h), f32)");
  EXPECT_EQ(fused("y = silu(x)", graph), 1);
  EXPECT_EQ(replaced("y = silu(x)", graph), 0);
  EXPECT_EQ(replaced("y = silu(x) through cast", graph), 0);
}

TEST(Views, ARewriteRuleSkipsCastsWhereItSaysSo) {
  const std::string graph = returning("h * cast(sigmoid(cast(h, f32)), bf16)");
  EXPECT_EQ(replaced("y = silu(x)", graph), 0);
  EXPECT_EQ(replaced("y = silu(x: bf16) through cast", graph), 1);
  EXPECT_EQ(replaced("y = silu(x) through cast", returning("a * sigmoid(cast(cast(a, i8), f32))")), 0);
}

TEST(Views, AxesAreThoseThatTheReaderSees) {
  EXPECT_EQ(fused("y = sum(exp(x), axis=-1)", returning("sum(transpose(exp(a), [1, 0]), axis=-1)")), 1);
  EXPECT_EQ(fused("y = exp(x) * (v: [n])", returning("exp(a) * reshape(w, [1, 8])")), 1);
  EXPECT_EQ(fused("y = exp(x) * (v: [n])", returning("exp(a) * b")), 0);
}

TEST(Layers, EqualOnesAreToldApartByAllThatARuleCanSee) {
  // Only the last of three blocks differs, so it would be given the matches of the others.
  const auto applied = [](const std::string& rule, const std::string& block, const std::string& last) {
    const auto on = [](std::string text, char input) {
      std::ranges::replace(text, '$', input);
      return text;
    };
    const std::string graph = "(a: f32[8, 8], b: f32[8, 8], c: f32[8, 8], d: f16[8, 8]) { return " + on(block, 'a') +
                              ", " + on(block, 'b') + ", " + on(last, 'c') + " }";
    return rewritten("extern op my::sin(x: T[..]) = sin(x) rule r { match y = " + rule + " fuse }", graph)
        .result.report.count("r");
  };
  EXPECT_EQ(applied("exp(sum(x, axis=0))", "exp(sum($, axis=0))", "exp(sum($, axis=0))"), 3);
  EXPECT_EQ(applied("exp(slice(x, stop=4))", "exp(slice($, 0, 0, 4))", "exp(slice($, 0, 1, 5))"), 2);
  EXPECT_EQ(applied("exp(sin(x: f32))", "exp(sin($))", "exp(sin(d))"), 2);
  EXPECT_EQ(applied("exp(sin(x)) where source(x) == \"\"", "exp(sin(sin($)))", "exp(sin(my::sin($)))"), 2);
  EXPECT_EQ(applied("exp(sin(x)) where users(x) == 1", "exp(sin($))", "exp(sin($)), $"), 2);
}

TEST(Roots, AreDifferentNodesAndCountOnce) {
  const std::string pair = "{ p = x * u  q = x * v }";
  EXPECT_EQ(fused(pair, returning("a * b")), 0);
  EXPECT_EQ(fused(pair, returning("a * b, c * a")), 1);
  EXPECT_EQ(fused("{ p = exp(x)  q = tanh(sin(x) + v) }", returning("tanh(b + sin(a)), exp(a), exp(b)")), 1);
}

TEST(OptionalSteps, EachWayIsACandidate) {
  EXPECT_EQ(fused("y = exp(add?(abs?(x), bias))", returning("exp(abs(a) + b)")), 3);
}

TEST(OptionalSteps, ACallerMayAskForOneOrRuleItOut) {
  const std::string pattern = "pattern p(x, limit) = exp(min?(abs(x), limit)) ";
  const auto count = [&](const std::string& call, const std::string& value) {
    return count_matches(pattern + "rule r { match y = " + call + " fuse }", returning(value));
  };
  EXPECT_EQ(count("p(x, limit=none)", "exp(abs(a))"), 1);
  EXPECT_EQ(count("p(x, limit=none)", "exp(min(abs(a), 5))"), 0);
  EXPECT_EQ(count("p(x, limit=5)", "exp(min(abs(a), 5))"), 1);
  EXPECT_EQ(count("p(x, limit=5)", "exp(abs(a))"), 0);
  EXPECT_EQ(count("p(x)", "exp(abs(a))"), 1);
}

TEST(Spellings, AnyFileMayAddOne) {
  const std::string graph = returning("0.5 * a * (1 + tanh(0.5 * a))");
  const std::string rule = "rule r { match y = silu(x) fuse }";
  EXPECT_EQ(count_matches(rule, graph), 0);
  EXPECT_EQ(count_matches("op silu(x) |= 0.5 * x * (1 + tanh(0.5 * x)) " + rule, graph), 1);
  EXPECT_EQ(count_matches("op silu(x) |= 0.5 * x * (1 + tanh(0.5 * x)) where rank(x) == 3 " + rule, graph), 0);
}

TEST(Guards, AnUnknownOneDoesNotMatchUntilAFactSettlesIt) {
  const RuleSet rules = rules_of("rule r { match y = exp(x: [n, m]) where n % 4 == 0 and n * m >= 64 fuse }");
  Graph graph = graph_of(rules, returning("exp(a)"));
  EXPECT_EQ(find_matches(graph, rules).size(), 0);
  assume(graph.facts, "t % 8 == 0");
  EXPECT_EQ(find_matches(graph, rules).size(), 0);
  assume(graph.facts, "t >= 8");
  EXPECT_EQ(find_matches(graph, rules).size(), 1);
}

TEST(Guards, SeeTypesStridesAndUsers) {
  const std::string columns = "(a: f16[4, 8] strides [1, 4]) { return exp(a), a }";
  EXPECT_EQ(fused("y = exp(x: T[..]) where T in [f16, bf16] and users(x) == 2 and bytes(x) == 64", columns), 1);
  EXPECT_EQ(fused("y = exp(x) where stride(x, -1) == 1", columns), 0);
  EXPECT_EQ(fused("y = exp(x: float[n, m] strides [1, n])", columns), 1);
  EXPECT_EQ(fused("y = exp(x: f8)", columns), 0);
}

TEST(ForeignOperators, FitByNameWithTheirAttributes) {
  const std::string op = R"(extern op my::tag(x: T[..], label: string, level: int = 1) -> T[..] )";
  const auto count = [&](const std::string& call, const std::string& value) {
    return count_matches(op + "rule r { match y = " + call + " rewrite y -> x }", returning(value));
  };
  EXPECT_EQ(count(R"(my::tag(x, "a"))", R"(my::tag(a, "a"))"), 1);
  EXPECT_EQ(count(R"(my::tag(x, "a"))", R"(my::tag(a, "b"))"), 0);
  EXPECT_EQ(count("my::tag(x)", R"(my::tag(a, "b"))"), 1);
  EXPECT_EQ(count("my::tag(x)", R"(my::tag(a, "b", 2))"), 0);
  EXPECT_EQ(count("my::tag(x, level=_)", R"(my::tag(a, "b", 2))"), 1);
}

TEST(ForeignOperators, OneWithAMeaningFitsBothItsNameAndItsParts) {
  const std::string op = "extern op my::swish(x: T[..]) = x * sigmoid(x) ";
  EXPECT_EQ(count_matches(op + "rule r { match y = my::swish(x) * u fuse }", returning("my::swish(a) * b")), 1);
  EXPECT_EQ(count_matches(op + "rule r { match y = my::swish(x) * u fuse }", returning("silu(a) * b")), 0);
  EXPECT_EQ(count_matches(op + "rule r { match y = silu(x) * u fuse }", returning("my::swish(a) * b")), 1);
}

TEST(Attributes, AScatterThatDropsMustBeAskedFor) {
  const auto matches = [](const std::string& pattern, const std::string& written) {
    return count_matches("rule r { match y = scatter(x, i, u" + pattern + ") fuse }",
                         "graph (a: f32[4], i: i64[2], u: f32[2]) { return scatter(a, i, u, axis=0" + written + ") }");
  };
  EXPECT_EQ(matches("", ""), 1);
  EXPECT_EQ(matches("", ", drop=true"), 0);
  EXPECT_EQ(matches(", drop=true", ", drop=true"), 1);
  EXPECT_EQ(matches(", drop=true", ""), 0);
}

TEST(ForeignOperators, FurtherOperandsFitAList) {
  const std::string op = "extern op my::join(first: T[..], ..rest) -> T[..] ";
  const std::string graph = returning("my::join(a, [exp(b), c])");
  EXPECT_EQ(count_matches(op + "rule r { match y = my::join(x, [exp(u), v]) rewrite y -> x }", graph), 1);
  EXPECT_EQ(count_matches(op + "rule r { match y = my::join(x, [exp(u)]) rewrite y -> x }", graph), 0);
  EXPECT_EQ(
      count_matches(op + "rule r { match y = my::join(x, rest=rest) where len(rest) == 2 rewrite y -> x }", graph), 1);
}

}  // namespace
}  // namespace fusible
