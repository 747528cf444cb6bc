#include "rewrite/choice.h"

#include <array>
#include <iterator>

#include "rewrite/grow.h"
#include "rewrite/products.h"

namespace fusible {
namespace {

// Estimates within this fraction of each other are a tie, which favours applying the rule and the wider region.
constexpr double tie = 0.02;
constexpr std::size_t most_tried_neighbours = 6;
// Bounds compile time, since the loop nests of one launch compile one after another.
constexpr std::size_t largest_batch = 8;

}  // namespace

const CostModel* costs_of(const RegionCheck& check) {
  const auto* policy = check.target<PolicyCheck>();
  return policy != nullptr ? policy->costs.get() : nullptr;
}

Chooser::Chooser(const Graph& graph, const Effects& effects, const RegionCheck& check,
                 std::function<bool(NodeId)> is_free)
    : graph_(graph),
      effects_(effects),
      check_(check),
      is_free_(std::move(is_free)),
      costs_(costs_of(check)),
      groups_(graph, costs_, true),
      holders_(graph.node_slots()) {
  if (costs_ != nullptr && !costs_->host_fuses()) operators_.emplace(graph, costs_, false);
}

std::optional<std::string> Chooser::why_declined(const RegionPlan& plan) const {
  return check_ ? check_(graph_, plan.node) : std::nullopt;
}

std::optional<Microseconds> Chooser::weigh(std::span<const Node* const> regions) const {
  if (costs_ == nullptr) return std::nullopt;
  std::vector<NodeId> products;
  for (const Node* region : regions) {
    for (const Node& member : region->region->nodes) {
      if (member.primitive == Primitive::matmul) products.push_back(groups_.producer(member.outputs[0]));
    }
  }
  return fusible::weigh(graph_, *costs_, operators_ ? *operators_ : groups_, regions, [&](NodeId node) {
    return may_join_other_products(node, products) || (!graph_.is_live(node) && !holders_[node.index]);
  });
}

bool Chooser::may_join_other_products(NodeId node, const std::vector<NodeId>& products) const {
  const auto found = products_near_.find(node);
  if (products.empty() || found == products_near_.end()) return false;
  return std::ranges::any_of(found->second, [&](const std::vector<NodeId>& others) {
    return std::ranges::find_first_of(others, products) == others.end();
  });
}

bool Chooser::is_fusible(NodeId node) const {
  return groups_.group_of(node) && !groups_.is_library_call(groups_.group_of(node));
}

bool Chooser::calls_library(const Region& region) const {
  return has_product(region) ||
         !std::ranges::all_of(grouped_nodes(groups_, region), [&](NodeId node) { return is_fusible(node); });
}

NodeId Chooser::holder(NodeId node, bool merges) const {
  if (graph_.is_live(node)) return is_free_(node) && graph_[node].primitive != Primitive::opaque ? node : NodeId{};
  const NodeId region = merges && node.index < holders_.size() ? holders_[node.index] : NodeId{};
  return region && graph_.is_live(region) ? region : NodeId{};
}

Chooser::Choice Chooser::appraised(RegionPlan plan) const {
  if (auto masked = with_position_masks(graph_, plan)) {
    masked->left_out = plan.left_out;
    plan = std::move(*masked);
  }
  Choice choice{.reason = why_declined(plan), .microseconds = weigh(std::array{&std::as_const(plan.node)})};
  choice.plan = std::move(plan);
  return choice;
}

void Chooser::keep_better(Choice& choice, RegionPlan plan, double rival) const {
  Choice wider = appraised(std::move(plan));
  const bool was_taken = !choice.reason && !is_lone_matmul(*choice.plan.node.region);
  if (wider.reason && was_taken) {
    choice.obstacle = std::move(wider.reason);
    return;
  }
  if (was_taken && wider.microseconds && choice.microseconds) {
    const double margin = (rival > 0 ? tie : -tie) * wider.microseconds->without;
    if (saving(*wider.microseconds) < saving(*choice.microseconds) + rival + margin) return;
  }
  choice = std::move(wider);
}

void Chooser::widen(const Rule& rule, Choice& choice, const std::vector<GroupId>& groups, double rival) const {
  const bool merges = rule.is_standard && host_fuses();
  std::optional<RegionPlan> plan =
      with_groups(graph_, effects_, groups_, choice.plan, groups, [&](NodeId node) { return holder(node, merges); });
  if (plan) keep_better(choice, std::move(*plan), rival);
}

/// Horizontal fusion: tries to add kernels that the host would run separately, but that share tensors with the region.
/// The row sums and column sums of one matrix can then read it once.
void Chooser::join_neighbours(const Rule& rule, Choice& choice) const {
  std::vector<GroupId> tried = own_groups(groups_, *choice.plan.node.region);
  if (tried.empty()) return;
  const std::uint32_t depth = groups_.depth(std::ranges::max(tried, {}, [&](GroupId it) { return groups_.depth(it); }));
  const std::size_t most = tried.size() + most_tried_neighbours;
  while (tried.size() < most) {
    std::vector<GroupId> around = reading_groups(groups_, choice.plan.node);
    std::ranges::copy(groups_at_operands(groups_, choice.plan.node), std::back_inserter(around));
    const auto next = std::ranges::find_if(around, [&](GroupId group) {
      return groups_.depth(group) == depth && !contains(tried, group) && holder(groups_.members(group).back(), true);
    });
    if (next == around.end()) return;
    tried.push_back(*next);
    widen(rule, choice, {*next}, costs_->saving_alone(graph_, groups_.fragment(groups_.members(*next))));
  }
}

Chooser::Choice Chooser::grow(const Rule& rule, RegionPlan plan) const {
  const bool is_call = calls_library(*plan.node.region);
  const bool multiplies = has_product(*plan.node.region);
  Choice choice = appraised(std::move(plan));
  const bool takes_readers = rule.growth == Growth::always;
  if (takes_readers && (multiplies || !rule.is_standard || !host_fuses())) {
    RegionPlan wider = with_readers(graph_, effects_, choice.plan, is_free_);
    choice.plan.left_out = wider.left_out;
    if (wider.members.size() > choice.plan.members.size() && rule.is_standard && host_fuses()) {
      keep_better(choice, std::move(wider));
    } else if (wider.members.size() > choice.plan.members.size()) {
      Choice grown = appraised(std::move(wider));
      if (!grown.reason || choice.reason || is_lone_matmul(*choice.plan.node.region)) choice = std::move(grown);
    }
  }
  if (!is_call) {
    widen(rule, choice, own_groups(groups_, *choice.plan.node.region));
    if (rule.is_standard && host_fuses() && !choice.reason) {
      join_neighbours(rule, choice);
      widen(rule, choice, own_groups(groups_, *choice.plan.node.region));  // reachable now, via a neighbour
    }
  } else if (!multiplies || (takes_readers && host_fuses())) {
    // A region that replaces a library call grows only into an epilogue. A matmul's epilogue cannot hold a reduction.
    std::vector<GroupId> readers = reading_groups(groups_, choice.plan.node);
    std::erase_if(readers, [&](GroupId group) { return multiplies && groups_.reduces(group); });
    if (readers.size() == 1) widen(rule, choice, readers);
  }
  return choice;
}

void Chooser::rule_on(const Rule& rule, Choice& choice, double allowance) const {
  if (!choice.microseconds) return;
  const bool multiplies = has_product(*choice.plan.node.region);
  // The back end has already compared a matmul with the vendor's. Its neighbours matter only if the host would fuse
  // them.
  const bool may_lose =
      rule.is_standard && !(multiplies && (check_.target<PolicyCheck>()->policy.forces_cores || !host_fuses()));
  if (!choice.reason && may_lose) {
    if (is_close(choice.microseconds->with, choice.microseconds->without)) {
      costs_->measure(graph_, choice.plan.node);
      choice.microseconds = weigh(std::array{&std::as_const(choice.plan.node)});
    }
    const double loss = -saving(choice.microseconds.value_or(Microseconds()));
    if (loss > allowance * costs_->appraise(graph_, choice.plan.node).ours + costs_->noise())
      choice.reason = "the host's own kernels should be faster" +
                      (choice.obstacle ? ", and were it to grow, " + *choice.obstacle : "");
  }
}

Chooser::Choice Chooser::judge(const Rule& rule, RegionPlan plan) const {
  const bool multiplies = has_product(*plan.node.region);
  Choice choice = appraised(plan);
  if (!grows(rule) || multiplies || !host_fuses()) {
    rule_on(rule, choice, tie);
    if (!choice.reason || !grows(rule)) return choice;
  }
  // A region that loses by itself may win once grown, so it is judged grown. The plan stays ungrown where that has a
  // kernel, since growth waits until all matches have claimed their nodes.
  Choice grown = grow(rule, std::move(plan));
  rule_on(rule, grown, tie);
  if (multiplies) return grown.reason ? std::move(choice) : std::move(grown);
  if (!grown.reason && !why_declined(choice.plan)) grown.plan = std::move(choice.plan);
  return grown;
}

Chooser::Choice Chooser::judge_seed(const Rule& rule, RegionPlan plan) const {
  Choice choice = grow(rule, std::move(plan));
  rule_on(rule, choice, 0);
  return choice;
}

std::vector<std::vector<NodeId>> Chooser::brief_batches(std::span<const NodeId> regions) const {
  std::vector<std::vector<NodeId>> batches;
  if (!host_fuses()) return batches;
  struct Open {
    std::size_t batch = 0;
    std::size_t nodes = 0;
  };
  std::map<std::uint32_t, Open> open;  // by depth
  for (const NodeId id : regions) {
    if (!graph_.is_live(id)) continue;
    const std::vector<NodeId> nodes = grouped_nodes(groups_, *graph_[id].region);
    if (nodes.empty() || holders_[nodes.back().index] != id || !costs_->appraise(graph_, graph_[id]).is_brief) continue;
    const auto [found, is_new] = open.try_emplace(groups_.depth(groups_.group_of(nodes.back())));
    Open& last = found->second;
    if (is_new || batches[last.batch].size() == largest_batch || last.nodes + nodes.size() > max_grown_nodes) {
      last = {.batch = batches.size()};
      batches.emplace_back();
    }
    batches[last.batch].push_back(id);
    last.nodes += nodes.size();
  }
  std::erase_if(batches, [](const std::vector<NodeId>& batch) { return batch.size() < 2; });
  return batches;
}

std::optional<RegionPlan> Chooser::merge(const std::vector<NodeId>& batch) const {
  OrRefusal<RegionPlan> outcome = plan_region(graph_, effects_, graph_[batch[0]].region->rule, batch, batch);
  auto* plan = std::get_if<RegionPlan>(&outcome);
  if (plan == nullptr || why_declined(*plan)) return std::nullopt;
  double apart = 0;
  for (const NodeId region : batch) apart += costs_->appraise(graph_, graph_[region]).ours;
  if (costs_->appraise(graph_, plan->node).ours > (1 - tie) * apart) return std::nullopt;
  return std::move(*plan);
}

void Chooser::note_match(std::span<const NodeId> nodes) {
  std::vector<NodeId> products;
  std::ranges::copy_if(nodes, std::back_inserter(products),
                       [&](NodeId node) { return graph_[node].primitive == Primitive::matmul; });
  if (products.empty()) return;
  for (const NodeId node : nodes) {
    if (groups_.group_of(node)) products_near_[node].insert(products);
  }
}

void Chooser::note_committed(const Rule& rule, NodeId region) {
  const Region& made = *graph_[region].region;
  const bool may_merge = rule.is_standard && grows(rule) && !calls_library(made);
  for (const NodeId node : grouped_nodes(groups_, made)) {
    NodeId& held_by = holders_[node.index];
    if (!graph_.is_live(node) && !(held_by && graph_.is_live(held_by))) held_by = may_merge ? region : NodeId{};
  }
}

}  // namespace fusible
