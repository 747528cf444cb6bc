#include "rewrite/contest.h"

#include <bit>
#include <cmath>

#include "graph/primitives.h"
#include "rewrite/products.h"

// Choosing among overlapping matches is a maximum-weight independent set problem. It is solved locally, by brute force:
// up to `most_entrants` nearby matches form a conflict graph, and each of its maximal independent sets is estimated.

namespace fusible {
namespace {

constexpr std::size_t most_entrants = 10;
constexpr std::size_t most_sharers_of_node = 32;
// The default order of preference holds unless another set is faster by this fraction.
constexpr double clear_lead = 0.05;

using EntrantSet = std::uint32_t;

/// The maximal independent sets of the conflict graph. `rivals[i]` is the bit set of the matches that overlap match
/// `i`.
std::vector<EntrantSet> maximal_sets(std::span<const EntrantSet> rivals) {
  std::vector<EntrantSet> sets;
  for (EntrantSet set = 1; set < 1U << rivals.size(); ++set) {
    bool is_maximal = true;
    for (std::size_t i = 0; i < rivals.size() && is_maximal; ++i) {
      is_maximal = ((set >> i & 1U) != 0) == ((rivals[i] & set) == 0);
    }
    if (is_maximal) sets.push_back(set);
  }
  return sets;
}

}  // namespace

Contests::Contests(const Graph& graph, const Candidates& candidates, const Chooser& chooser)
    : graph_(graph), candidates_(candidates), chooser_(chooser) {
  std::vector<std::pair<std::uint32_t, std::uint32_t>> covered;
  Candidate match;
  for (std::uint32_t i = 0; i < candidates.size(); ++i) {
    candidates.unpack(i, match);
    if (match.rule().action != Action::fuse) continue;
    for (const NodeId node : match.nodes) {
      if (!is_generated(graph[node])) covered.emplace_back(node.index, i);
    }
  }
  covering_ = Lists<std::uint32_t>(graph.node_slots(), covered);
}

bool Contests::overlap(const Candidate& a, const Candidate& b) const {
  return std::ranges::any_of(a.nodes, [&](NodeId node) {
    return contains(b.nodes, node) &&
           (contains(a.roots, node) || contains(b.roots, node) || runs_once(graph_[node].primitive));
  });
}

std::vector<std::size_t> Contests::later_sharers(std::size_t first, const Candidate& match) const {
  std::vector<std::size_t> sharers;
  for (const NodeId node : match.nodes) {
    const std::span<const std::uint32_t> all = covering_[node.index];
    const auto later = all.subspan(static_cast<std::size_t>(std::ranges::upper_bound(all, first) - all.begin()));
    std::ranges::copy(later.first(std::min(later.size(), most_sharers_of_node)), std::back_inserter(sharers));
  }
  std::ranges::sort(sharers);
  sharers.erase(std::ranges::unique(sharers).begin(), sharers.end());
  return sharers;
}

std::optional<Microseconds> Contests::outrun(std::size_t index, const Candidate& match, const RegionPlan& plan,
                                             Planner planner) const {
  if (has_product(*plan.node.region) && chooser_.why_declined(plan)) return std::nullopt;
  // Matches that lie wholly inside this one are not estimated if they cannot win: it already runs at the speed of a
  // copy, it is compared with the vendor's matmul instead, or they would grow into the same region.
  const bool beats_its_parts = has_product(*plan.node.region) ||
                               (chooser_.grows(match.rule()) && chooser_.costs()->host_fuses()) ||
                               chooser_.costs()->appraise(graph_, plan.node).is_near_copy;
  const auto is_part = [&](const Candidate& other) {
    return std::ranges::all_of(other.nodes,
                               [&](NodeId node) { return contains(match.nodes, node) || is_view(graph_[node]); });
  };

  std::vector<Entrant> entrants{{index, match, plan}};
  entrants.reserve(most_entrants);
  std::vector<std::size_t> seen;
  Candidate other;
  for (std::size_t i = 0; i < entrants.size() && seen.size() < 4 * most_entrants; ++i) {
    for (const std::size_t sharer : later_sharers(index, entrants[i].match)) {
      if (entrants.size() == most_entrants || contains(seen, sharer)) continue;
      candidates_.unpack(sharer, other);
      if (!have_one_rank(match.rule(), other.rule()) || !overlap(entrants[i].match, other)) continue;
      seen.push_back(sharer);
      if (beats_its_parts && is_part(other)) continue;
      if (std::optional<RegionPlan> region = planner(other)) entrants.push_back({sharer, other, std::move(*region)});
    }
  }
  if (entrants.size() == 1) return std::nullopt;
  std::vector<EntrantSet> rivals(entrants.size());
  for (std::size_t a = 0; a < entrants.size(); ++a) {
    for (std::size_t b = 0; b < entrants.size(); ++b) {
      if (a != b && overlap(entrants[a].match, entrants[b].match)) rivals[a] |= 1U << b;
    }
  }

  std::optional<Microseconds> with;
  std::optional<Microseconds> without;
  for (const EntrantSet set : maximal_sets(rivals)) {
    std::vector<const Node*> regions;
    for (EntrantSet rest = set; rest != 0; rest &= rest - 1)
      regions.push_back(&entrants[static_cast<std::size_t>(std::countr_zero(rest))].plan.node);
    const Microseconds time = chooser_.weigh(regions).value_or(Microseconds());
    std::optional<Microseconds>& best = (set & 1U) != 0 ? with : without;
    if (!best || saving(time) > saving(*best)) best = time;
  }
  if (!with || !without || !std::isfinite(with->with)) return std::nullopt;
  const double lead = saving(*without) - saving(*with);
  const double whole = std::max(with->without, without->without) - saving(*with);
  if (lead <= clear_lead * whole + chooser_.costs()->noise()) return std::nullopt;
  return Microseconds{.with = whole, .without = whole - lead};
}

}  // namespace fusible
