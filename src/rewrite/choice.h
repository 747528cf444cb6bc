#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "lang/program.h"
#include "lang/region_policy.h"
#include "rewrite/region.h"
#include "rewrite/weigh.h"

namespace fusible {

/// Null unless the check is a back end's.
const CostModel* costs_of(const RegionCheck& check);

/// Decides how far the regions of a round grow, and which are better left to the host. It is made before the round's
/// first edit. Without a cost model regions grow as far as they can, and only `check` declines them.
class Chooser {
 public:
  struct Choice {
    RegionPlan plan;
    std::optional<std::string> reason;  // to decline it
    std::optional<Microseconds> microseconds;
    std::optional<std::string> obstacle;  // why a wider plan was declined
  };

  Chooser(const Graph& graph, const Effects& effects, const RegionCheck& check, std::function<bool(NodeId)> is_free);

  [[nodiscard]] const CostModel* costs() const { return costs_; }
  [[nodiscard]] bool grows(const Rule& rule) const {
    return rule.growth == Growth::always || (rule.growth == Growth::as_host && host_fuses());
  }
  [[nodiscard]] std::optional<std::string> why_declined(const RegionPlan& plan) const;
  [[nodiscard]] std::optional<Microseconds> weigh(std::span<const Node* const> regions) const;
  /// Whether the host would run a kernel for the node, into which it could fuse others.
  [[nodiscard]] bool is_fusible(NodeId node) const;
  [[nodiscard]] GroupId group_of(NodeId node) const { return groups_.group_of(node); }

  /// The plan as it is, with the back end's verdict.
  [[nodiscard]] Choice appraised(RegionPlan plan) const;
  /// On a match. The figures of one that will grow are those that it can expect, though the plan is its own.
  [[nodiscard]] Choice judge(const Rule& rule, RegionPlan plan) const;
  /// The way to grow that saves most.
  [[nodiscard]] Choice grow(const Rule& rule, RegionPlan plan) const;
  /// On a match that is worth nothing until it has grown. It must then save time.
  [[nodiscard]] Choice judge_seed(const Rule& rule, RegionPlan plan) const;
  /// Of the regions that may merge: those that are brief and at one depth, in batches that can share a launch.
  [[nodiscard]] std::vector<std::vector<NodeId>> brief_batches(std::span<const NodeId> regions) const;
  /// One region for the batch, if that is faster.
  [[nodiscard]] std::optional<RegionPlan> merge(const std::vector<NodeId>& batch) const;

  /// If the match has products, its nodes are not left to the host when a region of other products passes them by.
  void note_match(std::span<const NodeId> nodes);
  void note_committed(const Rule& rule, NodeId region);

 private:
  [[nodiscard]] bool host_fuses() const { return costs_ != nullptr && costs_->host_fuses(); }
  [[nodiscard]] bool calls_library(const Region& region) const;
  [[nodiscard]] bool may_join_other_products(NodeId node, const std::vector<NodeId>& products) const;
  [[nodiscard]] NodeId holder(NodeId node, bool merges) const;
  /// The wider plan takes the choice's place if it saves as much, and `rival` microseconds on top.
  void keep_better(Choice& choice, RegionPlan plan, double rival = 0) const;
  void widen(const Rule& rule, Choice& choice, const std::vector<GroupId>& groups, double rival = 0) const;
  void join_neighbours(const Rule& rule, Choice& choice) const;
  /// Gives a reason to a choice that is slower than the host, by more than a share of its kernel's time.
  void rule_on(const Rule& rule, Choice& choice, double allowance) const;

  const Graph& graph_;
  const Effects& effects_;
  const RegionCheck& check_;
  std::function<bool(NodeId)> is_free_;
  const CostModel* costs_;
  KernelGroups groups_;
  std::optional<KernelGroups> operators_;  // the kernels of a host that does not fuse
  std::vector<NodeId> holders_;            // by node: the region that has it, if that may merge with others
  std::map<NodeId, std::set<std::vector<NodeId>>> products_near_;  // of each match that covers the node
};

}  // namespace fusible
