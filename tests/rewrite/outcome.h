#pragma once

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fusible/rewrite.h"

namespace fusible {

struct Outcome {
  /// The outputs as nested calls without attributes. A region is its rule with its nodes: `r{exp mul}(x, y)`.
  std::string outputs;
  std::vector<std::string> setbacks;  // "refused r: ...", and likewise what was lost, declined or switched off
  RewriteResult result;
};

RuleSet rules_of(const std::string& text);
Graph graph_of(const RuleSet& rules, const std::string& text);

/// Rewrites with these rules alone. Fails the test if the graph is left unsound or, where it can be evaluated and
/// `keeps_values`, gives other values.
Outcome rewritten(const std::string& rules, const std::string& graph, RewriteOptions options = {},
                  bool keeps_values = true);

/// How many matches the rules have.
std::size_t count_matches(const std::string& rules, const std::string& graph);

void expect_sound(const Graph& graph);
void expect_same_values(const Graph& before, const Graph& after);

}  // namespace fusible
