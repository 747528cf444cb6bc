#pragma once

#include <optional>

#include "explain/finding.h"

namespace fusible {

struct FixSearch {
  std::optional<Fix> fix;
  std::string warning;  // of the first edit with which the rule fires, but that may change values
};

/// Generate and test: the first small edit of the rule files that makes the rule fire at the finding's place and
/// preserves values. Each is tried by running the pipeline on `graph` again. `report` is of the run with no edit.
FixSearch find_fix(const Graph& graph, const RuleSet& rules, const RewriteOptions& options, const Report& report,
                   const Finding& finding);

}  // namespace fusible
