#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lang/graph_scope.h"

// What the marks of a graph's text say: `@from(...)` on a line, `@target(...)` on the graph, and so on.
namespace fusible {

/// Null if there is none of that name.
const ast::Expr* find_mark(std::span<const ast::Expr> marks, std::string_view name);
/// Throws `Error` on a mark that is not among those known.
void check_marks(std::span<const ast::Expr> marks, const std::vector<std::string>& known);

/// The settings that a dump records on its graph.
RewriteOptions marked_options(std::span<const ast::Expr> marks, GraphScope& scope);

/// Gives nodes the sources that `@from` and `@part_of` describe.
class MarkedSources {
 public:
  MarkedSources(Graph& graph, GraphScope& scope) : graph_(graph), scope_(scope) {}

  /// Inserts the node of a line.
  void insert(Node node, const ast::Line& line);
  /// Fills in the sources, once all lines are read: a mark may name a later value, or one within a region.
  void describe();

 private:
  struct Pending {
    const ast::Expr* mark;
    NodeId node;
  };
  SourceId source_for(const std::string& name);
  void describe(const ast::Expr& mark, const Node& node);
  ValueId operand(const ast::Expr& source);

  Graph& graph_;
  GraphScope& scope_;
  std::map<std::string, SourceId> by_last_result_;
  std::map<std::string, ValueId> results_;
  std::vector<Pending> pending_;
};

}  // namespace fusible
