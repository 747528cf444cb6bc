#pragma once

#include <vector>

#include "explain/finding.h"

namespace fusible {

/// A match that lost or was disabled never reached the legality checks or the back end. This runs its rule alone, and
/// if the match fails even then, adds that reason to the finding.
void try_unopposed(std::vector<Finding>& findings, const RuleSet& rules, const RewriteOptions& options);

}  // namespace fusible
