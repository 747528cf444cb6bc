#pragma once

#include "lang/resolver.h"

namespace fusible {

struct ReadGraph {
  Graph graph;
  RewriteOptions options;
  bool is_exact = false;  // its lines are its nodes, so the rules of the normal form are not to be applied
};

/// What a graph outside a test may name.
Visible visible_to_graphs(const Program& program);

/// Builds the graph that the text describes, with `assumptions` among its facts. All errors join `findings`.
ReadGraph read_graph(const ast::Graph& source, const Visible& visible, Findings& findings,
                     const Attributes& options = {}, std::span<const ast::Expr> assumptions = {});

}  // namespace fusible
