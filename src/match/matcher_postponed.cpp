// Commutative matching of many operands, by bipartite matching. Backtracking would try a sum of nine products in 9! *
// 2^9 orders. Such a term is instead *postponed* until the rest of the rule has bound what it can. A bipartite matching
// between its operands and the graph's then shows whether an assignment exists, and operands are placed one by one.
// Only one that binds a shared name is backtracked into, and the first complete match ends the search.

#include <algorithm>
#include <iterator>
#include <utility>

#include "graph/primitives.h"
#include "match/matcher.h"

namespace fusible {
namespace {

/// Kuhn's augmenting paths, starting from each row in its own column. Gives each row's column, or `columns` for none.
std::vector<std::size_t> maximum_matching(std::size_t rows, std::size_t columns, std::size_t most_left_out,
                                          FunctionRef<bool(std::size_t, std::size_t)> fits) {
  std::vector<std::size_t> column_of(rows, columns);
  std::vector<std::size_t> row_of(columns, rows);
  for (std::size_t i = 0; i < std::min(rows, columns); ++i) {
    if (fits(i, i)) column_of[i] = row_of[i] = i;
  }
  std::vector<bool> seen;
  const auto augment = [&](const auto& self, std::size_t row) -> bool {
    for (const bool is_taken : {false, true}) {
      for (std::size_t column = 0; column < columns; ++column) {
        if (seen[column] || (row_of[column] != rows) != is_taken || !fits(row, column)) continue;
        seen[column] = true;
        if (is_taken && !self(self, row_of[column])) continue;
        column_of[row] = column;
        row_of[column] = row;
        return true;
      }
    }
    return false;
  };
  for (std::size_t row = 0, left_out = 0; row < rows && left_out <= most_left_out; ++row) {
    if (column_of[row] != columns) continue;
    seen.assign(columns, false);
    if (!augment(augment, row)) ++left_out;
  }
  return column_of;
}

}  // namespace

Matcher::Trial::Trial(Matcher& matcher)
    : matcher_(matcher),
      observer_(std::exchange(matcher.context_.observer, nullptr)),
      forgive_(std::exchange(matcher.context_.forgive, 0)),
      was_trying_(std::exchange(matcher.is_trying_, true)) {
  matcher.reports_failures_ = false;
}

Matcher::Trial::~Trial() {
  matcher_.context_.observer = observer_;
  matcher_.context_.forgive = forgive_;
  matcher_.is_trying_ = was_trying_;
  matcher_.reports_failures_ = observer_ != nullptr || forgive_ > 0;
}

void Matcher::postpone(const Postponed& postponed, Next next) {
  keeps_footprint_ = false;
  postponed_.push_back(postponed);
  next();
  postponed_.pop_back();
}

void Matcher::resume(Next next) {
  if (postponed_.empty()) {
    place_operand(next);
    return;
  }
  const Postponed last = postponed_.back();
  postponed_.pop_back();
  const std::size_t before = completions_;
  Trials trials;
  const auto go_on = [&](std::vector<Pairing> made) {
    const std::size_t count = pairings_.size();
    std::ranges::move(made, std::back_inserter(pairings_));
    next();
    pairings_.resize(count);
    return completions_ > before;
  };
  pattern_[last.term].is_loop() ? resume_loop(last, next) : void(arrange(last, trials, go_on));
  postponed_.push_back(last);
}

bool Matcher::arrange(const Postponed& postponed, Trials& trials, Arranged visit) {
  const Term& term = pattern_[postponed.term];
  const Node& node = *graph_.producer(postponed.value);
  if (fuses_ && (bit(term.primitive) & chainable) != 0 && node.primitive == term.primitive) {
    if (regroup(postponed.term, node, trials, visit)) return true;
    if (!can_forgive()) return false;  // a near miss is also tried as written, which shows an extra or missing operand
  }
  if (info(term.primitive).commutative) return visit({{term.operands, node.inputs}});
  std::vector<Pairing> in_order;
  for (std::size_t i = 0; i < term.operands.size(); ++i) in_order.push_back({{term.operands[i]}, {node.inputs[i]}});
  return visit(std::move(in_order));
}

void Matcher::place_operand(Next next) {
  const std::vector<Pairing> before = pairings_;
  const std::size_t forgivable = context_.forgive - std::min(context_.forgive, forgiven_.size());
  Trials trials;
  std::size_t misfits = 0;
  std::optional<Place> place;
  for (std::size_t i = 0; i < pairings_.size() && misfits <= forgivable; ++i) {
    std::vector<std::size_t> unpaired = pair_up(pairings_[i], trials, forgivable - misfits);
    misfits += unpaired.size();
    if (!unpaired.empty() && !place) place = {i, unpaired.front(), Place::Kind::misfit, unpaired};
  }
  if (!place) ++paired_;
  if (misfits > forgivable && place) place->values.resize(context_.observer != nullptr ? 1 : 0);
  try_place(place ? *place : next_place(), next);
  pairings_ = before;
}

/// The operands that bind shared names come first, since the place of one decides where the others can go.
Matcher::Place Matcher::next_place() const {
  for (std::size_t i = 0; i < pairings_.size(); ++i) {
    const std::vector<TermId>& terms = pairings_[i].terms;
    const auto tied = std::ranges::find_if(terms, [&](TermId term) { return awaits_names(term); });
    if (tied == terms.end()) continue;
    Place place{i, static_cast<std::size_t>(tied - terms.begin()), Place::Kind::tied};
    for (std::size_t k = 0; k < terms.size(); ++k) place.values.push_back((place.term + k) % terms.size());
    return place;
  }
  return {0, 0, Place::Kind::free, {0}};
}

void Matcher::try_place(const Place& place, Next next) {
  const std::vector<Pairing> before = pairings_;
  const TermId term = before[place.pairing].terms[place.term];
  const bool is_misfit = place.kind == Place::Kind::misfit;
  const std::size_t completions = completions_;
  const std::size_t forgiven = forgiven_.size();
  const Mark mark = this->mark();
  const auto go_on = [&] {
    if (is_cut_ || (!is_misfit && (forgiven_.size() > forgiven || !holds_so_far(mark)))) return;
    next();
    // An operand with no value is tried once for a trace, to show where it fails, and in every way for a near miss.
    is_cut_ = is_misfit ? context_.forgive == 0 : place.kind == Place::Kind::free || completions_ > completions;
  };
  const std::size_t paired = paired_;
  bool has_looked_ahead = is_misfit || can_forgive();
  for (const std::size_t index : place.values) {
    // A failure deeper in the search may not depend on this choice. One look-ahead rules that out before trying more
    // values.
    if (paired_ > paired && !std::exchange(has_looked_ahead, true) && !can_pair_ahead(before, place.pairing)) break;
    pairings_ = without(before, place.pairing, place.term, index);
    match(term, before[place.pairing].values[index], go_on);
    if (std::exchange(is_cut_, false)) break;
  }
}

/// Forward checking: a term fits a value only if the names that it binds there leave a complete matching for the
/// others.
bool Matcher::can_pair_ahead(const std::vector<Pairing>& pairings, std::size_t index) {
  const Trial trial(*this);
  const Mark mark = this->mark();
  const auto leaves_room = [&](std::size_t term, std::size_t value) {
    match(pairings[index].terms[term], pairings[index].values[value], [&] {
      Trials trials;
      is_cut_ = is_cut_ || (holds_so_far(mark) && can_pair(without(pairings, index, term, value), trials));
    });
    return std::exchange(is_cut_, false);
  };
  const std::size_t count = pairings[index].terms.size();
  return std::ranges::count(maximum_matching(count, count, 0, leaves_room), count) == 0;
}

bool Matcher::can_pair(std::vector<Pairing> pairings, Trials& trials) {
  return std::ranges::all_of(pairings, [&](Pairing& pairing) { return pair_up(pairing, trials, 0).empty(); });
}

std::vector<Matcher::Pairing> Matcher::without(std::vector<Pairing> pairings, std::size_t index, std::size_t term,
                                               std::size_t value) {
  auto& [terms, values] = pairings[index];
  values[value] = values[term];
  terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(term));
  values.erase(values.begin() + static_cast<std::ptrdiff_t>(term));
  if (terms.empty()) pairings.erase(pairings.begin() + static_cast<std::ptrdiff_t>(index));
  return pairings;
}

std::vector<std::size_t> Matcher::pair_up(Pairing& pairing, Trials& trials, std::size_t most_unpaired) {
  const std::vector<ValueId> values = pairing.values;
  const std::vector<std::size_t> columns = maximum_matching(
      pairing.terms.size(), values.size(), most_unpaired,
      [&](std::size_t term, std::size_t value) { return may_fit(pairing.terms[term], values[value], trials); });
  std::vector<ValueId> spare;
  for (std::size_t i = values.size(); i-- > 0;) {
    if (std::ranges::find(columns, i) == columns.end()) spare.push_back(values[i]);
  }
  std::vector<std::size_t> unpaired;
  pairing.values.clear();
  for (const std::size_t column : columns) {
    if (column != values.size()) {
      pairing.values.push_back(values[column]);
      continue;
    }
    unpaired.push_back(pairing.values.size());
    pairing.values.push_back(spare.empty() ? ValueId{} : spare.back());
    if (!spare.empty()) spare.pop_back();
  }
  return unpaired;
}

bool Matcher::may_fit(TermId id, ValueId value, Trials& trials) {
  const auto [known, is_new] = trials.try_emplace({id, value}, false);
  if (!is_new) return known->second;
  const Trial trial(*this);
  const Mark mark = this->mark();
  match(id, value, [&] { is_cut_ = is_cut_ || holds_so_far(mark); });
  return known->second = std::exchange(is_cut_, false);
}

/// Makes each check whose names are bound, and pairs the operands of what was postponed since the mark.
bool Matcher::holds_so_far(const Mark& mark) {
  // Any check may read what a `for` has yet to bind.
  const auto is_loop = [&](const Postponed& postponed) { return pattern_[postponed.term].is_loop(); };
  if (std::ranges::any_of(postponed_, is_loop)) return true;
  const Trial trial(*this);
  bool holds = false;
  const auto can_arrange = [&](const Postponed& postponed) {
    Trials trials;
    return arrange(postponed, trials, [&](std::vector<Pairing> made) { return can_pair(std::move(made), trials); });
  };
  const auto nested = [&] {
    const std::vector since(postponed_.begin() + static_cast<std::ptrdiff_t>(mark.postponed), postponed_.end());
    holds = std::ranges::all_of(since, can_arrange);
  };
  // A near-miss search checks only this operand here. Other mismatches are forgiven once the match is complete.
  if (seeks_near_misses_) {
    check_deferred(mark.deferred, nested);
  } else {
    check_deferred(0, [&] { check_absent_steps([&] { check_guards(nested); }); });
  }
  return holds;
}

bool Matcher::awaits_names(TermId id) const {
  const auto is_bound = [&](TermId name) {
    return bindings_[name.index].is_bound() || bindings_[pattern_.innermost(name).index].datum != nullptr;
  };
  return !is_bound(id) && !std::ranges::all_of(pattern_[id].shared, is_bound);
}

}  // namespace fusible
