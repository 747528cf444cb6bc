// Matching `for`, which repeats a subpattern over operands, readers or the steps of a chain. The body is compiled once,
// matched at each item in turn, and unbound in between. Only the first item is backtracked into, since it binds the
// names that all items share. Each later one takes the first way that fits, so time and stack do not blow up with the
// length.

#include <algorithm>
#include <iterator>
#include <utility>

#include "graph/primitives.h"
#include "match/matcher.h"

namespace fusible {
namespace {

template <class Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

/// Empties a range of a table, until it is swapped back.
template <class Entry>
class SetAside {
 public:
  SetAside(std::vector<Entry>& table, std::size_t first, std::size_t end)
      : place_(std::span(table).subspan(first, end - first)), held_(place_.size()) {
    std::ranges::swap_ranges(place_, held_);
  }
  SetAside(const SetAside&) = delete;
  SetAside& operator=(const SetAside&) = delete;
  ~SetAside() { std::ranges::swap_ranges(place_, held_); }

 private:
  std::span<Entry> place_;
  std::vector<Entry> held_;
};

std::vector<Datum> row_of(std::span<const Datum> lists, std::size_t index) {
  std::vector<Datum> row;
  for (const Datum& list : lists) row.push_back(list.is_none() ? list : list.list()[index]);
  return row;
}

}  // namespace

/// Against a single value, a list comprehension fits only as a root. It then stands for that node and its sibling
/// readers.
void Matcher::match_loop(TermId id, ValueId value, Next next) {
  if (pattern_[id].kind == Term::Kind::each) {
    if (graph_[value].producer == roots_.back()) postpone({id, value}, next);
  } else if (const ValueId bound = bindings_[id.index].value) {
    find_same(id, bound, value, next);
  } else {
    bind(id, {.value = skipped(value)}, [&] { postpone({id, value}, next); });
  }
}

void Matcher::resume_loop(const Postponed& loop, Next next) {
  if (pattern_[loop.term].kind == Term::Kind::steps) {
    match_steps(loop, next);
  } else if (bindings_[loop.term.index].datum != nullptr) {
    bind_items(loop.term, loop.items, loop.in_any_order, next);
  } else {
    loop.value ? match_readers(loop, next) : match_operands(loop, next);
  }
}

void Matcher::match_operands(const Postponed& list, Next next) {
  std::vector<Datum> known;
  for (const TermId id : pattern_.loop_of(list.term).lists) {
    const Term::Kind kind = pattern_[id].kind;
    known.push_back(kind == Term::Kind::name ? datum_of(id) : computed(id).value_or(Datum()));
    const auto* items = known.back().get_if<Datum::List>();
    if (items == nullptr || items->size() != list.items.size()) known.back() = {};
  }
  if (list.items.empty()) {
    accept(list.term, {}, next);
    return;
  }
  // The terms of a sum come in the order of a list that is bound already.
  const bool seeks = list.in_any_order && !std::ranges::all_of(known, &Datum::is_none);
  const auto take_item = [&](std::vector<ValueId>& left, std::vector<Item>& items) {
    for (auto value = left.begin(); value != (seeks ? left.end() : left.begin() + 1); ++value) {
      std::vector<Item> ways = further_items(list.term, *value, row_of(known, items.size()), !seeks);
      if (ways.empty()) continue;
      const auto rank = [](const Item& way) {
        return std::pair(way.forgiven.size(), way.forgiven.empty() ? 0 : -way.points);
      };
      items.push_back(std::move(*std::ranges::min_element(ways, {}, rank)));
      append(forgiven_, items.back().forgiven);
      left.erase(value);
      return true;
    }
    return false;
  };
  for (std::size_t first = 0; first < (seeks ? list.items.size() : 1); ++first) {
    match_item(list.term, list.items[first], row_of(known, 0), [&](const Item& item) {
      std::vector<ValueId> left(list.items.begin(), list.items.end());
      left.erase(left.begin() + static_cast<std::ptrdiff_t>(first));
      std::vector items{item};
      const std::size_t forgiven = forgiven_.size();
      while (!left.empty() && take_item(left, items)) continue;
      std::vector<const Item*> all;
      for (const Item& each : items) all.push_back(&each);
      if (left.empty()) accept(list.term, all, next);
      forgiven_.resize(forgiven);
    });
  }
}

/// Matches a list of sibling readers. To avoid duplicates, it succeeds only when started from the earliest of them.
void Matcher::match_readers(const Postponed& list, Next next) {
  const auto position = [&](const Item* item) { return graph_.position(graph_[item->seen].producer); };
  const auto with_others = [&](const Item& first) {
    std::vector<Item> others;
    for (const NodeId reader : first.nodes.empty() ? std::vector<NodeId>() : other_readers(list.term)) {
      roots_.push_back(reader);
      for (const ValueId value : graph_[reader].outputs) {
        std::vector<Item> ways = further_items(list.term, value, {}, false);
        if (!ways.empty() && !ways.front().nodes.empty()) others.push_back(std::move(ways.front()));
      }
      roots_.pop_back();
      if (!others.empty() && position(&others.back()) < position(&first) && first.forgiven.empty()) return;
    }
    std::vector<const Item*> all{&first};
    for (const Item& item : others) all.push_back(&item);
    std::ranges::stable_sort(all, {}, position);
    const std::size_t roots = roots_.size();
    for (const Item& item : others) roots_.push_back(graph_[item.seen].producer);
    if (!first.nodes.empty()) accept(list.term, all, next);
    roots_.resize(roots);
  };
  roots_.push_back(graph_[list.value].producer);
  match_item(list.term, list.value, {}, with_others);
  roots_.pop_back();
}

/// The nodes that could be further items, and are no roots yet.
std::vector<NodeId> Matcher::other_readers(TermId id) {
  const TermId body = pattern_.loop_of(id).body;
  const ValueId anchor = anchor_of(body);
  if (!anchor) return {};
  const std::size_t forgive = std::exchange(context_.forgive, 0);
  std::vector<NodeId> readers;
  for (const std::vector<NodeId>& group : readers_near(anchor, body)) append(readers, group);
  context_.forgive = forgive;
  std::erase_if(readers, [&](NodeId reader) { return std::ranges::count(roots_, reader) != 0; });
  return readers;
}

/// Matches a chain of steps, by longest paths in a DAG. A step such as `h + b` may continue through either operand, so
/// this finds the longest chain back to each upstream value. It tries those values as the start, the furthest first,
/// until the whole rule fits.
void Matcher::match_steps(const Postponed& chain, Next next) {
  struct Path {
    Item step;
    std::size_t rest = 0;  // the path that this step leads into
    std::size_t length = 1;
  };
  const auto advances = [&](const Item& step) { return step.before && skipped(step.before) != skipped(step.seen); };
  const auto place = [&](ValueId value) {
    return std::pair(graph_[value].producer ? graph_.position(graph_[value].producer) + 1 : 0, value);
  };
  match_item(chain.term, chain.value, {}, [&](const Item& last) {
    if (!advances(last)) return;
    std::vector<Path> paths{{last}};
    std::map<std::pair<std::uint64_t, ValueId>, std::size_t> frontier{{place(last.before), 0}};
    std::vector<std::size_t> starts;
    while (!frontier.empty()) {
      const std::size_t rest = starts.emplace_back(frontier.extract(std::prev(frontier.end())).mapped());
      for (Item& step : further_items(chain.term, paths[rest].step.before, {}, false)) {
        if (!advances(step)) continue;
        const auto [known, is_new] = frontier.try_emplace(place(step.before));
        if (!is_new && paths[known->second].length > paths[rest].length) continue;
        known->second = paths.size();
        paths.push_back({std::move(step), rest, paths[rest].length + 1});
      }
    }
    std::ranges::sort(starts, std::greater(), [&](std::size_t path) { return std::pair(paths[path].length, ~path); });
    const TermId start = pattern_.loop_of(chain.term).start;
    const std::size_t completions = completions_;
    for (auto path = starts.begin(); path != starts.end() && (completions_ == completions || can_forgive()); ++path) {
      const ValueId first = paths[*path].step.before;
      if (!admits(start, first)) continue;
      std::vector<const Item*> steps;
      for (std::size_t at = *path; steps.size() < paths[*path].length; at = paths[at].rest)
        steps.push_back(&paths[at].step);
      accept(chain.term, steps, [&] { match(start, first, next); });
    }
  });
}

/// Visits each way in which the body fits that binds the shared names differently. `given` are the values of the names
/// after `for`, where those are known. The body's own checks are made now, since it is cleared for the visit.
void Matcher::match_item(TermId id, ValueId value, std::span<const Datum> given, FunctionRef<void(const Item&)> visit) {
  const Loop& loop = pattern_.loop_of(id);
  const std::size_t first_node = covered_.size();
  const std::size_t first_mismatch = forgiven_.size();
  const int agreements = agreements_;
  const std::vector<Datum> unbound = data_of(loop.shared);
  const Agenda outer = exchange_agenda({});
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!loop.names[i] || given[i].is_none()) continue;
    const auto* tensor = given[i].get_if<ValueId>();
    bindings_[loop.names[i].index] = tensor != nullptr ? Binding{.value = *tensor} : Binding{.datum = &given[i]};
  }

  std::vector<std::pair<std::vector<Datum>, ValueId>> ways;
  const auto finish = [&] {
    std::pair way(data_of(loop.shared), loop.carried ? bindings_[loop.carried.index].value : ValueId{});
    const bool is_exact = forgiven_.size() == first_mismatch;
    if (is_exact && std::ranges::count(ways, way) != 0) return;
    Item item = item_of(loop, value, first_node);
    item.before = way.second;
    item.binds_shared = way.first != unbound;
    item.forgiven.assign(forgiven_.begin() + static_cast<std::ptrdiff_t>(first_mismatch), forgiven_.end());
    item.points = 2 * static_cast<int>(item.nodes.size()) + agreements_ - agreements;
    if (is_exact) ways.push_back(std::move(way));
    outside_item(loop, outer, [&] { visit(item); });
  };
  const auto filter = [&] {
    if (loop.filter == nullptr || forgiven_.size() > first_mismatch) return finish();
    Verdict verdict = decide(*loop.filter, scope_of(pattern_[id].frame), reports_failures());
    if (verdict.truth == Truth::yes) return finish();
    fail({.kind = Kind::guard, .frame = pattern_[id].frame, .verdict = std::move(verdict)}, finish);
  };
  const auto checks = [&] { check_deferred(0, [&] { check_absent_steps([&] { check_guards(filter); }); }); };
  match(loop.body, value, [&] { match_remaining_roots(checks); });

  for (const TermId name : loop.names) {
    if (name) bindings_[name.index] = {};
  }
  exchange_agenda(outer);
}

/// The ways in which an item fits after the first.
std::vector<Matcher::Item> Matcher::further_items(TermId id, ValueId value, std::span<const Datum> given,
                                                  bool forgives) {
  const std::size_t completions = completions_;
  const std::size_t forgive = std::exchange(context_.forgive, forgives ? context_.forgive : 0);
  std::vector<Item> ways;
  match_item(id, value, given, [&](const Item& item) {
    if (item.binds_shared) return;
    ways.push_back(item);
    ++completions_;  // which ends the search in a long chain of the body
  });
  context_.forgive = forgive;
  completions_ = completions;
  return ways;
}

Matcher::Item Matcher::item_of(const Loop& loop, ValueId seen, std::size_t first_node) const {
  Item item{.seen = seen, .nodes = {covered_.begin() + static_cast<std::ptrdiff_t>(first_node), covered_.end()}};
  const ValueId made = node_value(loop.body);
  const bool is_root = made && graph_[made].producer == roots_.back() && !loop.carried;
  item.value = is_root ? result_after_casts(made, item.nodes) : made ? made : as_input(seen);
  for (const TermId name : loop.names) item.data.push_back(name ? datum_of(name) : Datum(item.value));

  std::vector<FrameId> own = frames_;
  std::erase_if(own, [&](FrameId frame) { return !loop.has(pattern_[frame].call); });
  item.uses = uses(own);
  if (!fuses_) item.instances = instances(std::move(own));
  for (Instance& instance : item.instances) std::ranges::replace(instance.results, made, item.value);
  return item;
}

/// Continues with the body's terms unbound, ready for the next item. Choices of spellings outside the body are kept.
void Matcher::outside_item(const Loop& loop, Agenda outer, Next next) {
  std::ranges::copy_if(frames_, std::back_inserter(outer.frames),
                       [&](FrameId frame) { return !loop.has(pattern_[frame].call); });
  Agenda inner = exchange_agenda(std::move(outer));
  const SetAside bindings(bindings_, loop.first_term, loop.end_term);
  const SetAside chosen(chosen_, loop.first_call, loop.end_call);
  const SetAside foreigns(foreigns_, loop.first_call, loop.end_call);
  next();
  exchange_agenda(std::move(inner));
}

Matcher::Agenda Matcher::exchange_agenda(Agenda agenda) {
  frames_.swap(agenda.frames);
  deferred_.swap(agenda.deferred);
  postponed_.swap(agenda.postponed);
  pairings_.swap(agenda.pairings);
  items_.swap(agenda.items);
  return agenda;
}

/// Covers the items, and binds their list and those after `in`.
void Matcher::accept(TermId id, const std::vector<const Item*>& items, Next next) {
  const std::size_t nodes = covered_.size();
  const std::size_t earlier = items_.size();
  Datum::List values;
  for (const Item* item : items) {
    append(covered_, item->nodes);
    values.emplace_back(item->value);
  }
  append(items_, items);
  const Datum list = std::move(values);
  const auto lists = [&] { bind_lists(pattern_.loop_of(id), items, 0, next); };
  pattern_[id].kind == Term::Kind::each ? bind(id, {.datum = &list}, lists) : lists();
  items_.resize(earlier);
  covered_.resize(nodes);
}

void Matcher::bind_lists(const Loop& loop, const std::vector<const Item*>& items, std::size_t index, Next next) {
  if (index == loop.lists.size()) {
    next();
    return;
  }
  Datum::List data;
  std::vector<ValueId> values;
  for (const Item* item : items) {
    data.push_back(item->data[index]);
    if (const auto* value = data.back().get_if<ValueId>()) values.push_back(*value);
  }
  const TermId list = loop.lists[index];
  const auto rest = [&] { bind_lists(loop, items, index + 1, next); };
  if (values.size() == data.size() && pattern_[pattern_.innermost(list)].kind != Term::Kind::computed) {
    match_list(list, values, false, rest);
  } else {
    match_datum(list, std::move(data), {.kind = Kind::repeated_name}, rest);
  }
}

}  // namespace fusible
