// A `.fuse` file that holds a graph.
#include "rewrite/graph_file.h"

#include <utility>

#include <fmt/format.h>

#include "lang/graph_marks.h"
#include "lang/read_graph.h"
#include "rewrite/open_meaning.h"
#include "rewrite/pipeline.h"
#include "rewrite/reload.h"
#include "syntax/errors.h"
#include "syntax/parse.h"

namespace fusible {
namespace {

const ast::Graph& only_graph(const ast::File& file) {
  if (!file.errors.empty()) throw Error(file.errors);
  if (file.graphs.empty())
    throw Error(fmt::format("{}: the file holds no graph; a file of rules goes after -p", file.source->path));
  if (file.graphs.size() > 1) {
    fail_at(file.graphs[1].keyword, "a model holds one graph", {note_at(file.graphs[0].keyword, "the first is here")});
  }
  return file.graphs.front();
}

RuleSet rules_for(const RuleSet& given, const ast::File& file) {
  const bool declares = !file.imports.empty() || !file.options.empty() || !file.definitions.empty() ||
                        !file.rules.empty() || !file.pipelines.empty() || !file.tests.empty();
  const bool drops_standard = find_mark(file.graphs.front().marks, "no_std") != nullptr;
  if (!declares && !drops_standard) return given;
  Request request = *given.program().request;
  if (declares) request.options.unsaved[request.files.emplace_back(file.source->path)] = file.source->text;
  if (drops_standard) request.options.standard_rules = false;
  return load_rules(request);
}

/// Decomposes the opaque operators that the user's files declare. The process that wrote a dump may have lacked those
/// files.
bool open_newly_declared(Graph& graph, const Program& program) {
  bool has_opened = false;
  for (const NodeId id : graph.nodes()) {
    const auto declared = program.callable.find(graph[id].op);
    if (declared == program.callable.end() || is_builtin(program[declared->second].span)) continue;
    const bool is_built_by_rule = graph[id].source && !graph[graph[id].source].rule.empty();
    if (graph.is_live(id) && !is_built_by_rule && open_meaning(graph, program, id)) has_opened = true;
  }
  return has_opened;
}

GraphFile graph_file(const RuleSet& rules, std::string text, std::string name, const Attributes& options) {
  const ast::File file = parse(make_source(std::move(name), std::move(text)));
  const ast::Graph& source = only_graph(file);
  RuleSet all = rules_for(rules, file);
  Findings findings;
  ReadGraph read = read_graph(source, visible_to_graphs(all.program()), findings, options);
  if (!findings.errors.empty()) throw Error(std::move(findings.errors));
  const bool is_dump = find_mark(source.marks, "target") != nullptr;
  if ((is_dump && open_newly_declared(read.graph, all.program())) || !read.is_exact) normalize(read.graph, all);
  return {std::move(read.graph), std::move(all), std::move(read.options)};
}

}  // namespace

GraphFile parse_graph(const RuleSet& rules, std::string text, std::string name) {
  return graph_file(rules, std::move(text), std::move(name), {});
}

GraphFile load_graph(const RuleSet& rules, const std::filesystem::path& file) {
  return load_graph_with(rules, file, {});
}

GraphFile load_graph_with(const RuleSet& rules, const std::filesystem::path& file, const Attributes& options) {
  return graph_file(rules, read_text(file), file.string(), options);
}

}  // namespace fusible
