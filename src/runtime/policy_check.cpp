#include "runtime/policy_check.h"

#include <algorithm>
#include <set>
#include <utility>

#include "kernel/generate.h"
#include "kernel/plan/work_bounds.h"
#include "kernel/versus_vendor.h"
#include "lang/program.h"
#include "rewrite/products.h"
#include "runtime/targets.h"

namespace fusible {
namespace {

struct BackEndCheck {
  RegionPolicy policy;
  std::shared_ptr<const runtime::RegionCosts> costs;
  std::set<std::string> users_rules;
  RegionCheck host_check;

  std::optional<std::string> operator()(const Graph& graph, const Node& region) const {
    for (const Node& member : region.region->nodes) {
      if (auto reason = kernel::why_impossible(graph, member)) return reason;
    }
    if (auto reason = kernel::why_not_linear(graph, *region.region)) return reason;
    if (auto reason = host_check ? host_check(graph, region) : std::nullopt) return reason;
    if (policy.forces_cores || !has_product(*region.region)) return std::nullopt;
    const bool is_weighed = kernel::has_large_product(graph, region) ||
                            (policy.weighs_small_products && !users_rules.contains(region.region->rule));
    return is_weighed ? costs->why_vendor_is_faster(graph, region) : std::nullopt;
  }
};

}  // namespace

RegionCheck region_check(const KernelOptions& options) {
  const RegionPolicy policy{.exact = options.exact, .forces_cores = options.cores == Cores::always};
  const auto costs = std::make_shared<const runtime::RegionCosts>(options.target, policy.exact, false);
  return PolicyCheck{policy, BackEndCheck{policy, costs}, costs};
}

PolicyCheck runtime::policy_check(const std::string& target, const RegionPolicy& policy, const RuleSet& rules,
                                  RegionCheck host_check, HostTimer timer) {
  const auto costs =
      std::make_shared<const RegionCosts>(target, policy.exact, policy.weighs_small_products, std::move(timer));
  BackEndCheck check{.policy = policy, .costs = costs, .host_check = std::move(host_check)};
  for (const Rule& rule : rules.program().rules) {
    if (!rule.is_standard) check.users_rules.insert(rule.name);
  }
  return {policy, std::move(check), costs};
}

}  // namespace fusible
