#pragma once

#include <vector>

#include "explain/finding.h"

namespace fusible {

/// A few lines of the graph around the finding's fault.
std::vector<GraphLine> graph_excerpt(const Finding& finding);

/// "node_Pow_1 (onnx::Pow) model.py:12", as far as the host said.
std::string origin_text(const Graph& graph, const Node& node);

}  // namespace fusible
