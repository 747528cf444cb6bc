// Plants one difference in a graph that a standard rule matches, and asks why the rule no longer does.
// The graphs are those of the tests in patterns/, so a new rule joins by itself.

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "fusible/explain.h"
#include "fusible/graph_text.h"
#include "lang/test_case.h"
#include "plant.h"
#include "rewrite/pipeline.h"
#include "syntax/errors.h"

namespace fusible {
namespace {

struct Sample {
  Graph graph;
  RewriteOptions options;
  Firing firing;
};

/// For each standard rule, the first graph in which it alone fires.
std::vector<Sample> samples_for(const RuleSet& standard) {
  std::vector<Sample> samples;
  std::set<std::string> covered;
  const std::set<std::filesystem::path> files(std::filesystem::directory_iterator("../patterns"), {});
  for (const std::filesystem::path& file : files) {
    if (file.extension() != ".fuse") continue;
    const RuleSet rules = Context().load(file);
    for (const auto& test : rules.program().tests) {
      Findings findings;
      ReadGraph read = read_test(*test, findings);
      // A file that is not part of the standard rules has options and passes of its own.
      const auto is_foreign = [&](const auto& option) { return !standard.program().options.contains(option.first); };
      if (std::ranges::any_of(read.options.options, is_foreign) || !read.options.pipeline.empty()) continue;
      read.options.disabled.clear();
      normalize(read.graph, standard);
      const WhyResult result = why(read.graph, standard, {.rewrite = read.options, .find_fixes = false});
      if (result.firings.size() != 1 || !covered.insert(result.firings[0].rule).second) continue;
      samples.push_back({std::move(read.graph), read.options, result.firings[0]});
    }
  }
  return samples;
}

/// A new input, number or type must be in the message: of two values for one name, it cannot be told which is the odd
/// one. Any other difference must be at the right node and of the right kind.
bool names(const WhyResult& result, const Plant& plant) {
  if (result.explanations.empty() || result.explanations[0].places.empty()) return false;
  const Explanation& first = result.explanations[0];
  const auto mentions = [&](const std::string& text) { return first.message.find(text) != std::string::npos; };
  if (plant.cause == "repeated_name") return mentions(planted_input);
  if (plant.cause == "constant") return mentions(planted_number);
  return first.places[0].name == planted_node && (plant.cause == "type" ? mentions("i32") : first.cause == plant.cause);
}

class Score {
 public:
  void note(const Sample& sample, const Plant& plant, const WhyResult& result) {
    const bool named = names(result, plant);
    for (const std::string& kind : {plant.cause, std::string("all")}) {
      ++counts_[kind].planted;
      counts_[kind].named += named ? 1 : 0;
    }
    if (named) return;
    const Explanation first = result.explanations.empty() ? Explanation{} : result.explanations[0];
    misses_ += fmt::format("{}: {} at operand {} of `{}` gave {} at '{}': {}\n", sample.firing.rule, plant.cause,
                           plant.operand, node_text(sample.graph, sample.graph[plant.node]), first.rule,
                           first.places.empty() ? "" : first.places[0].name, first.message);
  }

  void check(const std::string& title) {
    std::string line = title;
    for (const auto& [kind, count] : counts_) line += fmt::format(", {} {}/{}", kind, count.named, count.planted);
    fmt::print("{}\n", line);
    for (const char* kind : {"operator", "constant", "axis", "type", "shape", "repeated_name", "extra_node"}) {
      EXPECT_GT(counts_[kind].named, 0) << kind;
    }
    testing::Test::RecordProperty(title, misses_);
    EXPECT_GE(counts_["all"].named, 0.95 * counts_["all"].planted) << misses_;
  }

 private:
  struct Count {
    int planted = 0;
    int named = 0;
  };
  std::map<std::string, Count> counts_;
  std::string misses_;
};

TEST(Planted, TheFirstExplanationNamesTheDifference) {
  const RuleSet rules = Context().rules();
  Score asked;
  Score unasked;
  for (const Sample& sample : samples_for(rules)) {
    for (const Plant& plant : plants_in(sample.graph, sample.firing.nodes)) {
      const std::optional<Graph> graph = with_plant(sample.graph, plant);
      // Rules leave much free, so many a difference is no miss.
      if (!graph || run_pipeline(*graph, rules, sample.options).report.count(sample.firing.rule) != 0) continue;
      WhyOptions options{.rewrite = sample.options, .limit = 1, .find_fixes = false};
      const WhyResult of_all = why(*graph, rules, options);
      // Nor is there anything to tell unasked if other rules took every node.
      const auto is_left = [&](NodeId node) {
        return !of_all.after[node].inputs.empty() && !of_all.after[node].region;
      };
      if (std::ranges::any_of(of_all.after.nodes(), is_left)) unasked.note(sample, plant, of_all);
      options.rule = sample.firing.rule;
      asked.note(sample, plant, why(*graph, rules, options));
    }
  }
  asked.check("with_rule");
  unasked.check("without_rule");
}

}  // namespace
}  // namespace fusible
