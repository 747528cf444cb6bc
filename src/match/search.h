#pragma once

#include <span>
#include <vector>

#include "match/matcher.h"
#include "match/rule_index.h"

namespace fusible {

/// Every match of the rules, once for each rule and set of nodes, in the order of preference: priority, a user's rules
/// before the standard ones, nodes covered, position, rule name.
std::vector<Candidate> find_candidates(MatchContext context, const RuleIndex& index, std::span<const RuleId> rules);

}  // namespace fusible
