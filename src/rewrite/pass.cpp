#include "rewrite/pass.h"

#include <cmath>
#include <iterator>
#include <ranges>

#include <fmt/format.h>

#include "graph/compared.h"
#include "graph/primitives.h"
#include "match/search.h"
#include "rewrite/contest.h"
#include "rewrite/edit_log.h"
#include "rewrite/grow.h"
#include "rewrite/products.h"
#include "rewrite/rank_load.h"
#include "rewrite/replace.h"
#include "rewrite/settling.h"
#include "support/interrupt.h"
#include "support/stopwatch.h"

namespace fusible {
namespace {

std::vector<std::string> user_names(const Graph& graph, std::span<const Node* const> nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const Node* node : nodes) {
    if (is_generated(*node)) continue;
    if (std::string name = display_name(graph, *node); !contains(names, name)) names.push_back(std::move(name));
  }
  names.shrink_to_fit();
  return names;
}

std::vector<std::string> user_names(const Graph& graph, const Region& region) {
  std::vector<const Node*> nodes;
  nodes.reserve(region.nodes.size());
  for (const Node& node : region.nodes) nodes.push_back(&node);
  return user_names(graph, nodes);
}

std::vector<std::string> user_names(const Graph& graph, const std::vector<NodeId>& ids) {
  std::vector<const Node*> nodes;
  nodes.reserve(ids.size());
  for (const NodeId id : ids) nodes.push_back(&graph[id]);
  return user_names(graph, nodes);
}

class Round {
 public:
  Round(const Session& session, const Pass& pass, Settling& settling)
      : session_(session),
        graph_(session.graph),
        pass_(pass),
        settling_(settling),
        context_{
            .program = session.rules.program(),
            .graph = graph_,
            .options = session.options,
            .observer = session.observer != nullptr && session.observer->wants_steps() ? session.observer : nullptr,
            .pass = pass.name,
            .wants_variables = false} {}

  int run(std::span<const RuleId> rules) && {
    const Candidates candidates = find_candidates(context_, session_.rules.index(), rules);
    if (candidates.size() == 0) return 0;
    effects_.emplace(graph_);
    for (const ValueId value : compared_with_themselves(graph_)) compared_.insert(graph_[value].producer);
    for (Shift& shift : shifts_by_own_extremes(graph_)) note_shift(std::move(shift));
    claims_.resize(graph_.node_slots());
    prepare_to_fuse(candidates);
    const std::vector<std::size_t> seeds = apply_in_order(candidates);
    // Regions grow only now, when every match has claimed its nodes.
    for (Fused& fused : fused_) revise(fused);
    Candidate match;
    for (const std::size_t i : seeds) {
      allow_interrupt();
      candidates.unpack(i, match);
      apply_seed(match);
    }
    merge_brief_regions();
    if (session_.report != nullptr) report_left_out();
    return applied_;
  }

 private:
  struct Claim {
    RuleId rule;
    bool is_root = false;
  };

  struct Fused {
    RuleId rule;
    NodeId region;
    std::size_t entry;  // of the report
  };

  void prepare_to_fuse(const Candidates& candidates) {
    Candidate match;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      candidates.unpack(i, match);
      if (match.rule().action != Action::fuse) continue;
      if (!chooser_)
        chooser_.emplace(graph_, *effects_, session_.check_region, [this](NodeId node) { return is_free(node); });
      chooser_->note_match(match.nodes);
    }
    if (chooser_ && chooser_->costs() != nullptr) contests_.emplace(graph_, candidates, *chooser_);
  }

  /// Applies the matches greedily, in order of preference. Returns those that wait until the others have grown: see
  /// `is_seed`.
  std::vector<std::size_t> apply_in_order(const Candidates& candidates) {
    std::vector<std::size_t> seeds;
    std::vector<std::pair<std::size_t, Microseconds>> outrun;  // lost on cost; retried after their rank
    Candidate match;
    const auto retry_losers = [&] {
      Candidate waiting;
      for (const auto& [index, time] : std::exchange(outrun, {})) {
        candidates.unpack(index, waiting);
        if (has_lost(waiting, waiting.nodes, &time)) continue;
        if (std::optional<RegionPlan> region = plan(waiting)) fuse(waiting, std::move(*region));
      }
    };
    const Rule* last = nullptr;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      allow_interrupt();
      candidates.unpack(i, match);
      if (last != nullptr && !have_one_rank(*last, match.rule())) retry_losers();
      last = &match.rule();
      if (has_lost(match, match.nodes)) continue;
      if (match.rule().action == Action::rewrite) {
        replace(match);
      } else if (is_seed(match)) {
        seeds.push_back(i);
      } else if (std::optional<RegionPlan> region = plan(match)) {
        const auto planner = [&](const Candidate& rival) { return plan_rival(rival); };
        if (const auto time = contests_ ? contests_->outrun(i, match, *region, planner) : std::nullopt) {
          outrun.emplace_back(i, *time);
        } else {
          fuse(match, std::move(*region));
        }
      }
    }
    retry_losers();
    return seeds;
  }

  [[nodiscard]] bool is_free(NodeId node) const { return node.index >= claims_.size() || !claims_[node.index].rule; }

  void claim(RuleId rule, const std::vector<NodeId>& nodes, const std::vector<NodeId>& roots = {}) {
    for (const NodeId node : nodes) {
      if (is_free(node) && node.index < claims_.size()) claims_[node.index] = {rule, contains(roots, node)};
    }
  }

  /// In a bisection, matches past the limit are not applied. They still claim their nodes, so that earlier regions grow
  /// as they do with no limit.
  [[nodiscard]] bool is_past_limit() const {
    return session_.report != nullptr && session_.report->matches.size() >= session_.match_limit;
  }

  /// Two matches overlap if one covers the other's root, or both cover a node that may run only once.
  [[nodiscard]] NodeId lost_node(const Candidate& match, const std::vector<NodeId>& nodes) const {
    const bool fuses = match.rule().action == Action::fuse;
    for (const NodeId node : nodes) {
      const bool is_root = contains(match.roots, node);
      const bool is_spent = !graph_.is_live(node) || std::ranges::any_of(graph_[node].outputs, [&](ValueId value) {
        return replaced_.contains(value);
      });
      // A region can copy a node that is gone, but a rewrite needs its match as it was.
      const bool needs_it =
          is_root || runs_once(graph_[node].primitive) || compared_.contains(node) || (!fuses && is_spent);
      if (is_free(node) ? needs_it && is_spent : needs_it || claims_[node.index].is_root) return node;
    }
    return {};
  }

  /// `by_cost` has the figures of a contest that the match lost.
  bool has_lost(const Candidate& match, const std::vector<NodeId>& nodes, const Microseconds* by_cost = nullptr) {
    const NodeId node = lost_node(match, nodes);
    if (!node || (session_.observer == nullptr && by_cost == nullptr)) return static_cast<bool>(node);
    std::string detail = is_free(node)
                             ? fmt::format("an earlier rewrite left {} unused", quoted_name(graph_, node))
                             : fmt::format("it lost to rule '{}', which also covers {}",
                                           context_.program[claims_[node.index].rule].name, quoted_name(graph_, node));
    if (by_cost != nullptr) {
      detail += ": " + to_string(*by_cost);
      if (session_.report != nullptr)
        session_.report->declined.push_back({match.rule().name, user_names(graph_, match.nodes), detail, *by_cost});
    }
    notify(Event::Kind::lost, match, std::move(detail));
    return true;
  }

  /// Updates the match's bindings, since earlier rewrites of this round may have replaced values that it bound.
  void follow_replacements(std::vector<Datum>& data) const {
    for (Datum& datum : data) {
      if (const auto* items = datum.get_if<Datum::List>()) {
        Datum::List followed = *items;
        follow_replacements(followed);
        datum = std::move(followed);
      }
      while (datum.get_if<ValueId>() != nullptr && replaced_.contains(datum.value()))
        datum = replaced_.at(datum.value());
    }
  }

  void replace(Candidate& match) {
    if (is_past_limit()) return claim(match.pattern->id, match.nodes, match.roots);
    follow_replacements(match.variables);
    for (Instance& instance : match.instances) follow_replacements(instance.arguments);
    OrRefusal<Change> outcome = replace_match(graph_, context_, *effects_, match);
    if (auto* refusal = std::get_if<Refusal>(&outcome)) {
      notify(Event::Kind::refused, match, std::move(refusal->reason));
      return;
    }
    const Change& change = std::get<Change>(outcome);
    for (const auto& [from, to] : change.replaced) {
      replaced_[from] = to;
      replaced_.erase(to);
    }
    claim(match.pattern->id, match.nodes, match.roots);
    effects_->note_replaced(match.nodes, change);
    if (session_.report != nullptr) add_to_report(match, user_names(graph_, match.nodes), time_of(match, change));
    if (session_.report != nullptr && session_.report->per_rank) count_hidden_load(match, change);
    note_applied(match, change);
    if (pass_.repeat) settling_.note(match.pattern->id, match.nodes, change.added);
  }

  /// The cost of a host's operator is unknown, so each side of a rewrite is estimated by the bytes that its nodes move.
  [[nodiscard]] std::optional<Microseconds> time_of(const Candidate& match, const Change& change) const {
    const CostModel* costs = costs_of(session_.check_region);
    if (costs == nullptr) return std::nullopt;
    Fragment before;
    Fragment after;
    for (const NodeId node : match.nodes) before.nodes.push_back(&graph_[node]);
    for (const NodeId node : change.added) after.nodes.push_back(&graph_[node]);
    for (const auto& [from, to] : change.replaced) {
      before.outputs.push_back(from);
      after.outputs.push_back(to);
    }
    return Microseconds{costs->copy_microseconds(graph_, after), costs->copy_microseconds(graph_, before)};
  }

  /// For the report's `per_rank`: an opaque operator that a rewrite built counts as doing the work of the nodes that it
  /// replaced.
  void count_hidden_load(const Candidate& match, const Change& change) const {
    const auto is_opaque = [&](NodeId node) { return graph_[node].primitive == Primitive::opaque; };
    if (std::ranges::none_of(change.added, is_opaque)) return;
    std::vector<NodeId> gone = match.nodes;
    std::erase_if(gone, [&](NodeId node) { return graph_.is_live(node); });
    Report::Load& after = session_.report->per_rank->after;
    after = after + load_of(graph_, gone, session_.options) - load_of(graph_, change.added, session_.options);
  }

  void note_shift(Shift shift) {
    std::vector<NodeId>& readers = shifted_[graph_[shift.value].producer];
    shift.picks.push_back(shift.difference);
    for (const ValueId value : shift.picks) readers.push_back(graph_[value].producer);
  }

  /// The nodes of the match's region. If an earlier region computes the `x` of `x - reduce_max(x)`, a second copy could
  /// round differently. So a match that covers only part of that expression reads `x` as an input, and drops the nodes
  /// that only `x` needs.
  [[nodiscard]] std::vector<NodeId> members_of(const Candidate& match) const {
    const auto is_covered = [&](NodeId node) { return contains(match.nodes, node); };
    const auto must_read = [&](NodeId node) {
      return !graph_.is_live(node) && shifted_.contains(node) && !std::ranges::all_of(shifted_.at(node), is_covered);
    };
    if (std::ranges::none_of(match.nodes, must_read)) return match.nodes;
    std::vector<NodeId> members;
    std::vector<ValueId> needed;
    for (const NodeId node : std::views::reverse(match.nodes)) {
      const bool is_needed = std::ranges::find_first_of(needed, graph_[node].outputs) != needed.end();
      if (must_read(node) || !(is_needed || contains(match.roots, node))) continue;
      members.insert(members.begin(), node);
      std::ranges::copy(graph_[node].inputs, std::back_inserter(needed));
    }
    return members;
  }

  std::optional<RegionPlan> plan(const Candidate& match) {
    OrRefusal<RegionPlan> outcome = plan_region(graph_, *effects_, match.rule().name, members_of(match), match.roots);
    if (auto* refusal = std::get_if<Refusal>(&outcome)) {
      notify(Event::Kind::refused, match, std::move(refusal->reason));
      return std::nullopt;
    }
    if (has_lost(match, std::get<RegionPlan>(outcome).taken)) return std::nullopt;
    return std::get<RegionPlan>(std::move(outcome));
  }

  [[nodiscard]] std::optional<RegionPlan> plan_rival(const Candidate& match) const {
    if (lost_node(match, match.nodes) || is_seed(match)) return std::nullopt;
    OrRefusal<RegionPlan> outcome = plan_region(graph_, *effects_, match.rule().name, members_of(match), match.roots);
    auto* region = std::get_if<RegionPlan>(&outcome);
    if (region == nullptr || lost_node(match, region->taken) || chooser_->why_declined(*region)) return std::nullopt;
    return std::move(*region);
  }

  /// A seed is a match of one node, such as a bare matmul, that is worth fusing only for what it grows into. Seeds come
  /// last, so that they take only what other regions leave.
  [[nodiscard]] bool is_seed(const Candidate& match) const {
    const auto computes = [&](NodeId node) { return !is_view(graph_[node]) && !is_generated(graph_[node]); };
    return match.rule().growth == Growth::always && std::ranges::count_if(match.nodes, computes) <= 1 &&
           (match.rule().is_standard || runs_once(graph_[match.roots[0]].primitive));
  }

  void apply_seed(const Candidate& match) {
    const NodeId root = match.roots[0];
    if (has_lost(match, match.nodes)) return;
    if (stays_lone_matmul(graph_, root)) return notify(Event::Kind::refused, match, lone_matmul);
    if (!runs_once(graph_[root].primitive)) {
      if (!chooser_->is_fusible(root))
        return notify(Event::Kind::refused, match, "the host generates no kernel for it");
      if (declined_groups_.contains(chooser_->group_of(root)))
        return notify(Event::Kind::refused, match, "it was judged together with its neighbours");
    }
    if (std::optional<RegionPlan> region = plan(match))
      commit(match, chooser_->judge_seed(match.rule(), std::move(*region)));
    if (is_free(root)) declined_groups_.insert(chooser_->group_of(root));
  }

  void fuse(const Candidate& match, RegionPlan region) {
    commit(match, chooser_->judge(match.rule(), std::move(region)));
  }

  void commit(const Candidate& match, Chooser::Choice choice) {
    RegionPlan& region = choice.plan;
    // A standard rule that does not grow wants the product itself, and the cost model then judges that.
    const bool wants_product =
        match.rule().is_standard && match.rule().growth == Growth::none && chooser_->costs() != nullptr;
    if (is_lone_matmul(*region.node.region) && !wants_product) return notify(Event::Kind::refused, match, lone_matmul);
    if (choice.reason) {
      if (session_.report != nullptr) {
        session_.report->declined.push_back(
            {match.rule().name, user_names(graph_, *region.node.region), *choice.reason, choice.microseconds});
      }
      const bool has_figures = choice.microseconds && std::isfinite(choice.microseconds->with);
      if (has_figures && !choice.reason->ends_with("microseconds"))
        *choice.reason += ": " + to_string(*choice.microseconds);
      notify(Event::Kind::declined, match, std::move(*choice.reason));
      return;
    }
    claim(match.pattern->id, match.nodes, match.roots);
    claim(match.pattern->id, region.taken, match.roots);
    if (is_past_limit()) return;
    const std::size_t entry = session_.report != nullptr
                                  ? add_to_report(match, user_names(graph_, *region.node.region), choice.microseconds)
                                  : 0;
    const Change change = commit(match.pattern->id, std::move(region));
    fused_.push_back({match.pattern->id, change.added[0], entry});
    note_applied(match, change);
  }

  Change commit(RuleId rule, RegionPlan region) {
    if (region.left_out) left_out_.emplace_back(rule, region.left_out);
    Change change = commit_region(graph_, std::move(region));
    chooser_->note_committed(context_.program[rule], change.added[0]);
    return change;
  }

  /// Grows a region if its rule says so, and drops the results that later regions compute for themselves.
  void revise(Fused& fused) {
    allow_interrupt();
    const Rule& rule = context_.program[fused.rule];
    const auto is_unused = [&](ValueId value) { return graph_[value].use_count() == 0; };
    const bool has_unused = std::ranges::any_of(graph_[fused.region].outputs, is_unused);
    if (!graph_.is_live(fused.region) || (!chooser_->grows(rule) && !has_unused)) return;
    OrRefusal<RegionPlan> outcome = plan_region(graph_, *effects_, rule.name, {fused.region}, {fused.region});
    auto* region = std::get_if<RegionPlan>(&outcome);
    if (region == nullptr) return;
    Chooser::Choice choice =
        chooser_->grows(rule) ? chooser_->grow(rule, std::move(*region)) : chooser_->appraised(std::move(*region));
    if (choice.reason) return;
    if (session_.report != nullptr) session_.report->matches[fused.entry].microseconds = choice.microseconds;
    if (choice.plan.taken.size() == 1 && !has_unused) {
      if (choice.plan.left_out) left_out_.emplace_back(fused.rule, choice.plan.left_out);
      return;
    }
    if (session_.report != nullptr)
      session_.report->matches[fused.entry].nodes = user_names(graph_, *choice.plan.node.region);
    recommit(fused, std::move(choice.plan));
  }

  void recommit(Fused& fused, RegionPlan region) {
    claim(fused.rule, region.taken);
    const Change change = commit(fused.rule, std::move(region));
    fused.region = change.added[0];
    if (session_.edits != nullptr) session_.edits->record(context_.program[fused.rule].name, Action::fuse, change);
  }

  void merge_brief_regions() {
    if (!chooser_) return;
    std::map<NodeId, Fused*> by_region;
    std::vector<NodeId> regions;
    for (Fused& fused : fused_) {
      if (!graph_.is_live(fused.region)) continue;
      by_region[fused.region] = &fused;
      regions.push_back(fused.region);
    }
    std::ranges::sort(regions, {}, [&](NodeId region) { return graph_.position(region); });
    for (const std::vector<NodeId>& batch : chooser_->brief_batches(regions)) {
      if (std::optional<RegionPlan> merged = chooser_->merge(batch))
        recommit(*by_region.at(batch[0]), std::move(*merged));
    }
  }

  void report_left_out() const {
    for (const auto& [rule, reader] : left_out_) {
      if (!graph_.is_live(reader) || !is_free(reader)) continue;
      session_.report->declined.push_back(
          {context_.program[rule].name, user_names(graph_, std::vector{reader}),
           fmt::format("its region stopped growing at the limit of {} nodes", max_grown_nodes)});
    }
  }

  std::size_t add_to_report(const Candidate& match, std::vector<std::string> nodes, std::optional<Microseconds> time) {
    Report::Applied applied{.rule = match.rule().name,
                            .action = match.rule().action,
                            .pass = pass_.name,
                            .nodes = std::move(nodes),
                            .microseconds = time};
    applied.uses.reserve(match.uses.size());
    for (const DefinitionId use : match.uses) applied.uses.push_back(context_.program[use].name);
    session_.report->matches.push_back(std::move(applied));
    return session_.report->matches.size() - 1;
  }

  void note_applied(const Candidate& match, const Change& change) {
    ++applied_;
    if (session_.edits != nullptr) session_.edits->record(match.rule().name, match.rule().action, change);
    notify(Event::Kind::applied, match, {});
  }

  void notify(Event::Kind kind, const Candidate& match, std::string detail) const {
    if (session_.observer == nullptr) return;
    session_.observer->on_event(graph_, {.kind = kind,
                                         .pass = pass_.name,
                                         .rule = match.rule().name,
                                         .node = match.roots[0],
                                         .nodes = match.nodes,
                                         .span = match.rule().span,
                                         .detail = std::move(detail)});
  }

  const Session& session_;
  Graph& graph_;
  const Pass& pass_;
  Settling& settling_;
  MatchContext context_;
  std::optional<Effects> effects_;
  std::optional<Chooser> chooser_;  // if a `fuse` rule fits
  std::optional<Contests> contests_;
  std::set<GroupId> declined_groups_;              // the host's kernels in which a seed was declined
  std::vector<Claim> claims_;                      // by node
  std::set<NodeId> compared_;                      // see `compared_with_themselves`
  std::map<NodeId, std::vector<NodeId>> shifted_;  // see `shifts_by_own_extremes`; to the nodes that shift it
  std::map<ValueId, ValueId> replaced_;
  std::vector<Fused> fused_;
  std::vector<std::pair<RuleId, NodeId>> left_out_;  // see `RegionPlan::left_out`
  int applied_ = 0;
};

}  // namespace

Report::Pass run_pass(const Session& session, const Pass& pass, std::span<const RuleId> rules) {
  const Stopwatch watch;
  Report::Pass summary{.name = pass.name};
  Settling settling(session.rules.program(), pass, session.graph);
  for (int applied = 1; applied > 0 && (pass.repeat || summary.rounds == 0); summary.matches += applied) {
    ++summary.rounds;
    if (session.observer != nullptr) {
      session.observer->on_event(session.graph, {.kind = Event::Kind::pass,
                                                 .pass = pass.name,
                                                 .span = pass.span,
                                                 .detail = pass.repeat ? fmt::format("round {}", summary.rounds) : ""});
    }
    applied = Round(session, pass, settling).run(rules);
  }
  summary.seconds = watch.seconds();
  return summary;
}

}  // namespace fusible
