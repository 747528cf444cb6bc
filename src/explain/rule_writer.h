#pragma once

#include <optional>
#include <span>
#include <string>

#include "lang/program.h"

// A part of a graph as the text of a rule.
namespace fusible {

/// The nodes, which are in order, as a graph of their own. Its outputs are the values that anything else reads, or that
/// nothing does. Constants that cost nothing come along, and any other operand becomes an input.
Graph subgraph_of(const Graph& graph, std::span<const NodeId> nodes);

/// A new pass at the end of the pipeline, for a rule that must match the output of other rewrites.
struct LatePass {
  std::string pipeline;
  std::string name;
  std::string after;
};

struct RuleHeading {
  std::string name;
  int priority = 0;
  bool keeps_names = true;  // of the graph's values
  std::optional<LatePass> pass;
};

/// A `fuse` rule that matches the whole graph, with no line end after it. Declarations of any foreign operators that
/// the program lacks come first, and its pass comes last.
std::string write_rule(const Program& program, const Graph& graph, const RuleHeading& heading);

/// The rule, then a test that it matches the graph once. The test disables any rule that would take the nodes first.
/// Throws `Error` if it does not pass.
std::string write_tested_rule(const RuleSet& rules, const Graph& graph, const RuleHeading& heading,
                              const std::string& title);

/// The name, with a number after it if a rule has it already.
std::string unused_rule_name(const Program& program, const std::string& name);

}  // namespace fusible
