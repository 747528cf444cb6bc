#pragma once

#include "lang/region_policy.h"
#include "runtime/region_costs.h"

namespace fusible::runtime {

/// `region_check` for the target and the policy. The host may decline more, and may time close decisions.
PolicyCheck policy_check(const std::string& target, const RegionPolicy& policy, const RuleSet& rules,
                         RegionCheck host_check = {}, HostTimer timer = {});

}  // namespace fusible::runtime
