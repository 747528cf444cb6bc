#pragma once

#include <string>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

/// The symbols of the graph's shapes and facts, sorted.
std::vector<std::string> size_symbols(const Graph& graph);

}  // namespace fusible
