// Early pruning: a guard is evaluated as soon as its names are bound, not only once the match is complete.

#include <algorithm>
#include <ranges>
#include <utility>

#include "match/matcher.h"

namespace fusible {

Attributes options_for(const Rule& rule, Attributes options) {
  options.set("rule.action", rule.action == Action::fuse ? "fuse" : "rewrite");
  return options;
}

bool meets_preconditions(const MatchContext& context, const Pattern& pattern) {
  if (pattern.preconditions.empty()) return true;
  const Attributes options = options_for(*pattern.rule, context.options);
  const Scope scope{context.program, context.graph, options, {}};
  return std::ranges::all_of(pattern.preconditions,
                             [&](const Expr* condition) { return decide(*condition, scope).truth == Truth::yes; });
}

bool Matcher::has_failed_guard() const {
  if (reports_failures() || expects_failed_guard_ || pattern_.calls_extern_fn || is_in_item() || !postponed_.empty() ||
      !pairings_.empty())
    return false;
  return fails_a_guard();
}

bool Matcher::fails_a_guard() const {
  const auto is_bound = [&](TermId name) { return bindings_[name.index].is_bound(); };
  for (std::size_t i = 0; i < pattern_.guard_names.size(); ++i) {
    if (std::ranges::all_of(pattern_.guard_names[i], is_bound) && !guard_holds(i)) return true;
  }
  return false;
}

/// Memoised, since backtracking binds the same few values to a guard's names over and over.
bool Matcher::guard_holds(std::size_t index) const {
  const auto decided = [&] {
    return decide(pattern_.rule->guards[index], scope_of(frames_.front())).truth == Truth::yes;
  };
  std::vector<ValueId> values;
  for (const TermId name : pattern_.guard_names[index]) {
    const Datum datum = datum_of(name);
    if (datum.get_if<ValueId>() == nullptr) return decided();
    values.push_back(datum.value());
  }
  const auto [verdict, is_new] = verdicts_.try_emplace({index, std::move(values)});
  if (is_new) verdict->second = decided();
  return verdict->second;
}

/// Called when `name` has just been bound. A standard rule that the user did not name is reported only if a single
/// mismatch stops it. So once a guard fails, that guard is the one mismatch, and the rest must match exactly.
void Matcher::prune_by_guards(TermId name, Next next) {
  const auto is_settled = [&](TermId other) {
    return pattern_[other].inner ? static_cast<bool>(node_value(other)) : bindings_[other.index].is_bound();
  };
  bool fails = false;
  for (std::size_t i = 0; i < pattern_.guard_names.size() && !fails && !expects_failed_guard_; ++i) {
    const std::vector<TermId>& names = pattern_.guard_names[i];
    fails = std::ranges::count(names, name) != 0 && std::ranges::all_of(names, is_settled) && !guard_holds(i);
  }
  if (!fails) {
    next();
  } else if (forgiven_.empty()) {
    fit_but_for_guard(next);
  }
}

/// Likewise once the first root is matched, since further ones are the costliest to seek.
void Matcher::prune_before_further_roots(Next next) {
  const std::vector<TermId>& roots = pattern_.top().roots;
  const auto is_left_out = [&](TermId name) {
    const auto reads = [&](TermId root) { return std::ranges::binary_search(always_read(root), name); };
    return !bindings_[name.index].is_bound() && reads(roots.front()) && std::ranges::count_if(roots, reads) == 1;
  };
  if (roots.size() == 1 || expects_failed_guard_) {
    next();
  } else if (forgiven_.empty()) {
    fails_a_guard() ? fit_but_for_guard(next) : next();
  } else if (!fails_a_guard() && std::ranges::none_of(pattern_.guard_names | std::views::join, is_left_out)) {
    next();
  }
}

/// Matches the rest of the rule exactly, after a guard has failed. It stops at the first way that fits.
void Matcher::fit_but_for_guard(Next next) {
  if (has_reported_guard_) return;
  expect_failed_guard(true);
  next();
  expect_failed_guard(false);
  is_cut_ = false;
}

void Matcher::report_failed_guard(Next next) {
  expect_failed_guard(false);
  check_guards([&] {
    if (!forgiven_.empty() && forgiven_[0].frame != FrameId{0}) return;  // a spelling's guard fails as well
    next();
    has_reported_guard_ = is_cut_ = true;
  });
  expect_failed_guard(true);
}

void Matcher::expect_failed_guard(bool expects) {
  expects_failed_guard_ = expects;
  reports_failures_ = !expects;
  context_.forgive = expects ? 0 : 1;
}

}  // namespace fusible
