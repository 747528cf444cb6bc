#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "fusible/context.h"
#include "fusible/graph.h"
#include "fusible/rewrite.h"

// Graphs as `.fuse` text.
namespace fusible {

/// A file that reads back to the same graph. Only weights of at most 16 elements keep their data.
std::string to_text(const Graph& graph);
/// As `to_text`, but it reads no weight, and records what a replay of `rewrite` needs.
std::string dump_text(const Graph& graph, const RuleSet& rules, const RewriteOptions& options);

/// One line with types, such as `y: f32[t, 64] = x * 0.5`. A region shows only its rule and its operands.
std::string node_text(const Graph& graph, const Node& node);
/// What `node_text` calls the value: the user's name, in backticks if need be, or else one such as `mul_12`.
std::string value_text(const Graph& graph, ValueId value);

struct GraphFile {
  Graph graph;
  RuleSet rules;           // those given, with what the file itself declares or imports
  RewriteOptions options;  // those that a dump recorded, else the defaults
};

/// Reads a file that holds one graph. Each throws `Error` with all the errors found.
GraphFile load_graph(const RuleSet& rules, const std::filesystem::path& file);
GraphFile parse_graph(const RuleSet& rules, std::string text, std::string name = "<text>");

/// Narrows the facts by a condition such as `tokens % 8 == 0 and tokens <= 4096`, and gives the symbols that it names.
/// `Graph::simplify_sizes` then applies them. Throws `Error`.
std::vector<std::string> assume(SizeFacts& facts, std::string condition);

/// Reads a literal such as `2`, `1e-5`, `true`, `bf16` or `[1, 2]`. Any other text is a string.
Datum parse_datum(std::string text);

}  // namespace fusible
