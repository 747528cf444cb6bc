#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

/// The symbols of the graph's shapes and facts, sorted.
std::vector<std::string> size_symbols(const Graph& graph);

/// A symbol such as `mask::batch`. A model may give two axes one name although they can differ at run time, as when one
/// broadcasts. The second then gets its owner's name as a qualifier.
std::string qualified_symbol(std::string_view owner, std::string_view name);
/// Whether the symbol is `name`, with or without a qualifier.
bool is_called(std::string_view symbol, std::string_view name);

/// Copies the facts about `batch` to `mask::batch`, and likewise for every qualified symbol.
void share_facts_by_name(Graph& graph);

/// As `region_graph`, for the usual case that each qualified symbol equals the size whose name it has.
Graph unqualified_region_graph(const Graph& graph, Node region);

}  // namespace fusible
