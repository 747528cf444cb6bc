#include "match/search.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <set>

#include "match/search_memo.h"
#include "support/interrupt.h"

namespace fusible {
namespace {

class Searcher {
 public:
  Searcher(const MatchContext& context, const RuleIndex& index, std::span<const RuleId> rules, RulePicker& picker)
      : context_(context),
        unobserved_(context),
        graph_(context.graph),
        index_(index),
        rules_(rules),
        picker_(picker),
        quiet_(context.program.rules.size()),
        observed_(context.program.rules.size()) {
    unobserved_.observer = nullptr;
    const auto fuses = [&](RuleId rule) { return context.program[rule].action == Action::fuse; };
    if (!context.wants_variables && context.observer == nullptr && std::ranges::any_of(rules, fuses)) {
      memo_.emplace(graph_, *context.signatures,
                    [this](const Pattern& pattern, ValueId anchor, TermId root) -> const Readers& {
                      return quiet(pattern).readers_near(anchor, root);
                    });
    }
  }

  void search_at(NodeId id) {
    const Node& node = graph_[id];
    if (node.outputs.empty()) return;
    const Signature& signature = (*context_.signatures)[node.outputs[0]];
    const auto picked = picker_.has_rules_for(node.primitive) ? picker_.pick(node.primitive, signature) : Patterns();
    if (context_.observer != nullptr) {
      search_observed(id, signature, picked);
    } else if (memo_ && !picked.empty() && node.outputs.size() == 1) {
      search_memoised(id, picked);
    } else {
      for (const Pattern* pattern : picked) attempt(quiet(*pattern), id);
    }
  }

  Candidates finish() && {
    candidates_.sort_by_preference(graph_);
    return std::move(candidates_);
  }

 private:
  using Patterns = std::span<const Pattern* const>;
  using Matchers = std::vector<std::unique_ptr<Matcher>>;  // by rule, each made when it is first needed

  static Matcher& matcher_for(Matchers& matchers, const MatchContext& context, const Pattern& pattern) {
    std::unique_ptr<Matcher>& matcher = matchers[pattern.id.index];
    if (!matcher) matcher = std::make_unique<Matcher>(context, pattern);
    return *matcher;
  }
  Matcher& quiet(const Pattern& pattern) { return matcher_for(quiet_, unobserved_, pattern); }

  void search_memoised(NodeId id, Patterns picked) {
    if (const auto* to_redo = memo_->replay(id, [&](Candidate& match) { add(match); })) {
      for (const Pattern* pattern : *to_redo) attempt(quiet(*pattern), id);
      return;
    }
    Attempts attempts;
    for (const Pattern* pattern : picked) {
      Matcher& matcher = quiet(*pattern);
      allow_interrupt();
      matcher.match_at(id, found_);
      if (const Footprint* footprint = matcher.footprint()) {
        std::ranges::copy(footprint->opened, std::back_inserter(attempts.footprint.opened));
        std::ranges::copy(footprint->searches, std::back_inserter(attempts.footprint.searches));
        std::ranges::copy(found_, std::back_inserter(attempts.matches));
      } else {
        attempts.to_redo.push_back(pattern);
      }
      add_found();
    }
    memo_->add(id, std::move(attempts));
  }

  void search_observed(NodeId id, const Signature& signature, Patterns picked) {
    for (const RuleId rule : rules_) {
      const Pattern& pattern = index_[rule];
      const Interest interest = context_.observer->interest(graph_, pattern.rule->name, id);
      const bool is_close = interest == Interest::if_close &&
                            (pattern.root_primitives & bit(graph_[id].primitive)) != 0 &&
                            signature.nearly_covers(pattern.needs);
      if (interest != Interest::always && !is_close && std::ranges::count(picked, &pattern) == 0) continue;
      attempt(interest == Interest::none ? quiet(pattern) : matcher_for(observed_, context_, pattern), id);
    }
  }

  void attempt(Matcher& matcher, NodeId node) {
    allow_interrupt();
    matcher.match_at(node, found_);
    add_found();
  }

  void add_found() {
    for (Candidate& match : found_) add(match);
    found_.clear();
  }

  /// A rule with several roots can find the same nodes from each of them.
  void add(Candidate& match) {
    const bool one_root = std::ranges::count(match.roots, match.roots[0]) == std::ssize(match.roots);
    if (one_root || seen_.emplace(match.pattern->id, match.nodes).second) candidates_.add(match);
  }

  const MatchContext& context_;
  MatchContext unobserved_;
  const Graph& graph_;
  const RuleIndex& index_;
  std::span<const RuleId> rules_;
  RulePicker& picker_;
  Matchers quiet_;
  Matchers observed_;
  std::optional<SearchMemo> memo_;
  std::set<std::pair<RuleId, std::vector<NodeId>>> seen_;
  std::vector<Candidate> found_;
  Candidates candidates_;
};

}  // namespace

Candidates find_candidates(MatchContext context, const RuleIndex& index, std::span<const RuleId> rules) {
  if (rules.empty()) return {};
  const Graph& graph = context.graph;
  const std::vector<NodeId> order = graph.nodes();
  std::vector<RuleId> possible(rules.begin(), rules.end());
  if (context.observer == nullptr)
    std::erase_if(possible, [&](RuleId rule) { return !meets_preconditions(context, index[rule]); });
  RulePicker picker(index, possible);
  const auto has_rules = [&](NodeId id) { return picker.has_rules_for(graph[id].primitive); };
  if (context.observer == nullptr && std::ranges::none_of(order, has_rules)) return {};
  const Signatures signatures(graph, order);
  context.signatures = &signatures;
  Searcher searcher(context, index, rules, picker);
  for (const NodeId id : order) {
    searcher.search_at(id);
  }
  return std::move(searcher).finish();
}

}  // namespace fusible
