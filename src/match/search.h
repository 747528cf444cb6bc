#pragma once

#include <span>

#include "match/candidates.h"
#include "match/matcher.h"
#include "match/rule_index.h"

namespace fusible {

/// Every match of the rules, once for each rule and set of nodes, in the order of preference.
Candidates find_candidates(MatchContext context, const RuleIndex& index, std::span<const RuleId> rules);

}  // namespace fusible
