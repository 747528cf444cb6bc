#pragma once

#include <optional>

#include "explain/finding.h"

namespace fusible {

/// The first small edit of the rule files with which the finding's place is taken, as found by running the pipeline on
/// `graph` again. `report` is of the run without it.
std::optional<Fix> find_fix(const Graph& graph, const RuleSet& rules, const RewriteOptions& options,
                            const Report& report, const Finding& finding);

}  // namespace fusible
