#pragma once

#include <memory>
#include <optional>
#include <string>

#include "fusible/rewrite.h"

namespace fusible {

class CostModel;

/// What decides, besides the target, which regions are taken. A dump records it, so that a replay takes the same.
struct RegionPolicy {
  bool exact = false;         // `--numerics exact`
  bool forces_cores = false;  // `--cores always`
  /// The host is a compiler, as PyTorch's is. It has the vendor's kernel for a product of any size, so a standard rule
  /// must beat that for a small one too, and it fuses the nodes that are left to it.
  bool weighs_small_products = false;
};

/// A `RegionCheck` that tells its policy. That of a dump which was just read has no `check` yet.
struct PolicyCheck {
  RegionPolicy policy;
  RegionCheck check;
  std::shared_ptr<const CostModel> costs;

  std::optional<std::string> operator()(const Graph& graph, const Node& region) const {
    return check ? check(graph, region) : std::nullopt;
  }
};

inline RegionPolicy policy_of(const RewriteOptions& options) {
  const auto* check = options.check_region.target<PolicyCheck>();
  return check != nullptr ? check->policy : RegionPolicy();
}

}  // namespace fusible
