#include "rewrite/pass.h"

#include <iterator>
#include <ranges>

#include <fmt/format.h>

#include "graph/compared.h"
#include "graph/primitives.h"
#include "match/search.h"
#include "rewrite/edit_log.h"
#include "rewrite/grow.h"
#include "rewrite/position_masks.h"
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

constexpr const char* lone_matmul = "a lone matmul is not fused";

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
    Candidate match;
    std::vector<std::size_t> lone_matmuls;  // worth fusing only if they grow
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      allow_interrupt();
      candidates.unpack(i, match);
      if (has_lost(match, match.nodes)) continue;
      if (match.rule().action == Action::rewrite) {
        replace(match);
      } else if (grows_from_matmul(match)) {
        lone_matmuls.push_back(i);
      } else if (std::optional<RegionPlan> region = plan(match)) {
        commit(match, std::move(*region));
      }
    }
    // What a region reads and who reads it is settled only now.
    for (const Fused& fused : fused_) revise(fused);
    for (const std::size_t i : lone_matmuls) {
      candidates.unpack(i, match);
      grow_matmul(match);
    }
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

  [[nodiscard]] bool is_free(NodeId node) const { return node.index >= claims_.size() || !claims_[node.index].rule; }

  void claim(RuleId rule, const std::vector<NodeId>& nodes, const std::vector<NodeId>& roots = {}) {
    for (const NodeId node : nodes) {
      if (is_free(node) && node.index < claims_.size()) claims_[node.index] = {rule, contains(roots, node)};
    }
  }

  /// Such a match still claims its nodes, so that earlier regions grow as they do with no limit.
  [[nodiscard]] bool is_past_limit() const {
    return session_.report != nullptr && session_.report->matches.size() >= session_.match_limit;
  }

  /// Two matches overlap if one covers the other's root, or both cover a node that may run only once.
  bool has_lost(const Candidate& match, const std::vector<NodeId>& nodes) {
    const bool fuses = match.rule().action == Action::fuse;
    for (const NodeId node : nodes) {
      const bool is_root = contains(match.roots, node);
      const bool is_spent = !graph_.is_live(node) || std::ranges::any_of(graph_[node].outputs, [&](ValueId value) {
        return replaced_.contains(value);
      });
      // A region can copy a node that is gone, but a rewrite needs its match as it was.
      const bool needs_it =
          is_root || runs_once(graph_[node].primitive) || compared_.contains(node) || (!fuses && is_spent);
      if (is_free(node) ? !(needs_it && is_spent) : !(needs_it || claims_[node.index].is_root)) continue;
      if (session_.observer != nullptr) {
        notify(Event::Kind::lost, match,
               is_free(node) ? fmt::format("an earlier rewrite left {} unused", quoted_name(graph_, node))
                             : fmt::format("it lost to rule '{}', which also covers {}",
                                           context_.program[claims_[node.index].rule].name, quoted_name(graph_, node)));
      }
      return true;
    }
    return false;
  }

  /// The match was found before this round replaced some of what it reads.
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
    if (session_.report != nullptr) add_to_report(match, user_names(graph_, match.nodes));
    if (session_.report != nullptr && session_.report->per_rank) count_hidden_load(match, change);
    note_applied(match, change);
    if (pass_.repeat) settling_.note(match.pattern->id, match.nodes, change.added);
  }

  /// A host's operator is taken to do the work of the nodes that it replaces.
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

  /// A copy of the `x` of `x - reduce_max(x)` would round otherwise, so a match with only part of that reads `x`, and
  /// leaves out what only `x` needs.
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

  [[nodiscard]] bool grows_from_matmul(const Candidate& match) const {
    const auto computing = std::ranges::count_if(match.nodes, [&](NodeId node) { return !is_view(graph_[node]); });
    return match.rule().grow && computing == 1 && graph_[match.roots[0]].primitive == Primitive::matmul;
  }

  void grow_matmul(const Candidate& match) {
    if (has_lost(match, match.nodes)) return;
    if (!has_pointwise_reader(graph_, match.roots[0]) && opened_source(graph_, graph_[match.roots[0]]) == nullptr) {
      notify(Event::Kind::refused, match, lone_matmul);
    } else if (std::optional<RegionPlan> region = plan(match)) {
      commit(match, grow(std::move(*region)));
    }
  }

  [[nodiscard]] RegionPlan grow(RegionPlan region) const {
    return grow_region(graph_, *effects_, std::move(region), [&](NodeId node) { return is_free(node); });
  }

  void commit(const Candidate& match, RegionPlan region) {
    if (is_lone_matmul(*region.node.region)) {
      notify(Event::Kind::refused, match, lone_matmul);
      return;
    }
    const NodeId left_out = region.left_out;
    if (auto masked = with_position_masks(graph_, region)) region = std::move(*masked);
    std::optional<std::string> reason = declined(region);
    if (reason && match.rule().grow) {
      // What a region saves may come only with its readers.
      if (RegionPlan grown = grow(region); grown.members.size() > region.members.size() && !declined(grown)) {
        region = std::move(grown);
        reason.reset();
      }
    }
    if (reason) {
      if (session_.report != nullptr) {
        session_.report->declined.push_back({match.rule().name, user_names(graph_, *region.node.region), *reason});
      }
      notify(Event::Kind::declined, match, std::move(*reason));
      return;
    }
    claim(match.pattern->id, match.nodes, match.roots);
    claim(match.pattern->id, region.taken, match.roots);
    if (is_past_limit()) return;
    const std::size_t entry =
        session_.report != nullptr ? add_to_report(match, user_names(graph_, *region.node.region)) : 0;
    const Change change = commit_region(graph_, std::move(region));
    if (left_out) left_out_.emplace_back(match.pattern->id, left_out);
    fused_.push_back({match.pattern->id, change.added[0], entry});
    note_applied(match, change);
  }

  [[nodiscard]] std::optional<std::string> declined(const RegionPlan& region) const {
    return session_.check_region ? session_.check_region(graph_, region.node) : std::nullopt;
  }

  /// Grows a region if its rule says so, and drops the results that later regions compute for themselves.
  void revise(const Fused& fused) {
    const Rule& rule = context_.program[fused.rule];
    const auto is_unused = [&](ValueId value) { return graph_[value].use_count() == 0; };
    const bool has_unused = std::ranges::any_of(graph_[fused.region].outputs, is_unused);
    if (!graph_.is_live(fused.region) || (!rule.grow && !has_unused)) return;
    OrRefusal<RegionPlan> outcome = plan_region(graph_, *effects_, rule.name, {fused.region}, {fused.region});
    auto* region = std::get_if<RegionPlan>(&outcome);
    if (region == nullptr) return;
    if (rule.grow) *region = grow(std::move(*region));
    if ((region->taken.size() == 1 && !has_unused) || declined(*region)) return;
    claim(fused.rule, region->taken);
    if (region->left_out) left_out_.emplace_back(fused.rule, region->left_out);
    if (session_.report != nullptr)
      session_.report->matches[fused.entry].nodes = user_names(graph_, *region->node.region);
    const Change change = commit_region(graph_, std::move(*region));
    if (session_.edits != nullptr) session_.edits->record(rule.name, Action::fuse, change);
  }

  void report_left_out() const {
    for (const auto& [rule, reader] : left_out_) {
      if (!graph_.is_live(reader) || !is_free(reader)) continue;
      session_.report->declined.push_back(
          {context_.program[rule].name, user_names(graph_, std::vector{reader}),
           fmt::format("its region stopped growing at the limit of {} nodes", max_grown_nodes)});
    }
  }

  std::size_t add_to_report(const Candidate& match, std::vector<std::string> nodes) {
    Report::Applied applied{
        .rule = match.rule().name, .action = match.rule().action, .pass = pass_.name, .nodes = std::move(nodes)};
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
  std::vector<Claim> claims_;                      // by node
  std::set<NodeId> compared_;                      // with themselves
  std::map<NodeId, std::vector<NodeId>> shifted_;  // by their own extremes, with the nodes that do it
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
