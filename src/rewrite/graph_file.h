#pragma once

#include "fusible/graph_text.h"

namespace fusible {

/// As `load_graph`, with options that the graph's lines see: a collective takes its size from `world_size`.
GraphFile load_graph_with(const RuleSet& rules, const std::filesystem::path& file, const Attributes& options);

}  // namespace fusible
