#include <thread>

#include "fusible/graph_text.h"
#include "outcome.h"

namespace fusible {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* two_passes = R"(
  option level = 1
  rule unwrap { match y = -(-x) rewrite y -> x }
  rule gate { match y = silu(g) * u fuse }
  pipeline default {
    pass cleanup repeat when level > 0 and target.vendor != "amd" { unwrap }
    pass fusion { gate }
  })";
constexpr const char* wrapped_gate = "(a: f32[t, 8], b: f32[t, 8]) { return a * -(-(-(-sigmoid(a)))) * b }";

TEST(Pipeline, RunsPassesInOrderAndRepeatsToAFixedPoint) {
  const Outcome outcome = rewritten(two_passes, wrapped_gate);
  EXPECT_EQ(outcome.outputs, "gate{sigmoid mul mul}(a, b)");
  const std::vector<Report::Pass>& passes = outcome.result.report.passes;
  ASSERT_EQ(passes.size(), 2);
  EXPECT_EQ(passes[0].name, "cleanup");
  EXPECT_EQ(passes[0].matches, 2);
  EXPECT_EQ(passes[1].matches, 1);
}

TEST(Pipeline, APassIsSwitchedByOptionsTargetAndName) {
  const auto why_off = [](const RewriteOptions& options) {
    const Outcome outcome = rewritten(two_passes, wrapped_gate, options);
    EXPECT_TRUE(outcome.result.report.matches.empty());
    return outcome.setbacks;
  };
  EXPECT_THAT(why_off({.options = {{"level", 0}}}),
              ElementsAre("pass 'cleanup' is switched off: level > 0 is false (0 > 0)"));
  EXPECT_THAT(why_off({.target = "gfx942"}), ElementsAre(HasSubstr("pass 'cleanup' is switched off")));
  EXPECT_THAT(why_off({.disabled = {"cleanup"}}), ElementsAre("pass 'cleanup' is switched off by --disable cleanup"));
  EXPECT_THAT(why_off({.disabled = {"unwrap"}}), ElementsAre());
}

TEST(Pipeline, APassIsSwitchedByASizeRange) {
  const std::string rules = "rule act { match y = silu(x) fuse } pipeline default { pass small when t <= 256 { act } }";
  EXPECT_THAT(rewritten(rules, "(a: f32[t]) { return silu(a) }").setbacks, ElementsAre(HasSubstr("--dim t=")));
  EXPECT_EQ(rewritten(rules, "(a: f32[t]) where t <= 64 { return silu(a) }").outputs, "act{sigmoid mul}(a)");
}

TEST(Pipeline, UnknownNamesAreErrors) {
  EXPECT_THAT([] { rewritten(two_passes, wrapped_gate, {.options = {{"levl", 0}}}); },
              ThrowsMessage<Error>("there is no option 'levl'; did you mean 'level'?"));
  EXPECT_THAT([] { rewritten(two_passes, wrapped_gate, {.options = {{"level", "high"}}}); },
              ThrowsMessage<Error>("option 'level' takes a number, not \"high\""));
  EXPECT_THAT([] { rewritten(two_passes, wrapped_gate, {.disabled = {"gates"}}); },
              ThrowsMessage<Error>("there is no pass or rule 'gates'; did you mean 'gate'?"));
}

TEST(Pipeline, OneThatDoesNotSettleNamesTheCycle) {
  const auto repeated = [](const std::string& rules, const std::string& names) {
    return [=] {
      rewritten(rules + " pipeline default { pass loop repeat { " + names + " } }", "(a: f32[8]) { return sin(a) }");
    };
  };
  EXPECT_THAT(
      repeated("rule there { match y = sin(x) rewrite y -> cos(x) } rule back { match y = cos(x) rewrite y -> sin(x) }",
               "there, back"),
      ThrowsMessage<Error>(HasSubstr("pass 'loop' does not settle: there -> back -> there")));
  EXPECT_THAT(repeated("rule wrap { match y = sin(x) rewrite y -> abs(y) }", "wrap"),
              ThrowsMessage<Error>(HasSubstr("does not settle: wrap -> wrap")));
  EXPECT_THAT(repeated("rule twice { match y = sin(x) rewrite y -> sin(sin(x)) }", "twice"),
              ThrowsMessage<Error>(HasSubstr("does not settle: twice -> twice")));
}

TEST(Pipeline, ALongChainOfRewritesDoesSettle) {
  std::string graph = "(v0: f32[8]) { v1 = -v0 ";
  for (int i = 1; i < 300; ++i) graph += "v" + std::to_string(i + 1) + " = sin(v" + std::to_string(i) + ") ";
  const Outcome outcome =
      rewritten("rule sink { match y = sin(-x) rewrite y -> -sin(x) } pipeline default { pass p repeat { sink } }",
                graph + "return v300 }");
  EXPECT_EQ(outcome.result.report.count("sink"), 299);
}

TEST(Fingerprint, FollowsRulesOptionsAndTarget) {
  const RuleSet rules = rules_of(two_passes);
  const std::set<std::string> distinct{
      fingerprint(rules), fingerprint(rules, {.options = {{"level", 2}}}), fingerprint(rules, {.disabled = {"gate"}}),
      fingerprint(rules, {.target = "sm_90"}), fingerprint(rules_of(std::string(two_passes) + " op silu(x) |= x * x"))};
  EXPECT_EQ(distinct.size(), 5);
  EXPECT_EQ(fingerprint(rules), fingerprint(rules_of(two_passes), {.options = {{"level", 1}}}));
}

TEST(RuleSet, ThreadsShareOneAndGetTheSameText) {
  const RuleSet rules = rules_of(two_passes);
  const Graph graph = graph_of(rules, wrapped_gate);
  std::vector<std::string> texts(4);
  {
    std::vector<std::jthread> threads;
    for (std::string& text : texts) {
      threads.emplace_back([&] {
        for (int i = 0; i < 50; ++i) text = to_text(rewrite(graph, rules).graph);
      });
    }
  }
  EXPECT_THAT(texts, testing::Each(to_text(rewrite(graph, rules).graph)));
}

}  // namespace
}  // namespace fusible
