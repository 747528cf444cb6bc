// Nodes whose operator is any of a class, or whose operands are a list.

#include <algorithm>
#include <array>

#include "graph/primitives.h"
#include "lang/expr.h"
#include "match/matcher.h"

namespace fusible {

void Matcher::match_operation(TermId id, const Node& node, Next next) {
  const Term& term = pattern_[id];
  const TermId list = term.operands.front();
  if (term.folds) {
    const std::size_t before = covered_.size();
    const std::vector<ValueId> terms = cover_links(node);
    match_list(list, terms, true, next);
    covered_.resize(before);
    return;
  }
  const auto operands = [&] {
    match_list(list, node.inputs, false, next);
    if (info(node.primitive).commutative && node.inputs[0] != node.inputs[1]) {
      match_list(list, std::array{node.inputs[1], node.inputs[0]}, false, next);
    }
  };
  const auto attributes = [&] { match_attributes(term, node, 0, operands); };
  if (!term.op) {
    attributes();
    return;
  }
  match_datum(term.op, std::string(to_string(node.primitive)), {.value = node.outputs[0], .attribute = "op"},
              attributes);
}

/// Flattens the tree of the node's operator, such as `(a + b) + c`, into its leaves from the left, and adds its inner
/// nodes to the match. A value with several readers is a leaf.
std::vector<ValueId> Matcher::cover_links(const Node& node) {
  keeps_footprint_ = false;
  std::vector<ValueId> leaves;
  std::vector<ValueId> pending(node.inputs.rbegin(), node.inputs.rend());
  while (!pending.empty()) {
    ValueId value = pending.back();
    pending.pop_back();
    const ValueId source = skipped(value);
    const Node* link = graph_.producer(source);
    if (link == nullptr || link->primitive != node.primitive || graph_[value].use_count() > 1 ||
        graph_[source].use_count() > 1) {
      leaves.push_back(value);
      continue;
    }
    for (; value != source; value = graph_.producer(value)->inputs[0]) covered_.push_back(graph_[value].producer);
    covered_.push_back(graph_[source].producer);
    pending.insert(pending.end(), link->inputs.rbegin(), link->inputs.rend());
  }
  return leaves;
}

void Matcher::match_list(TermId id, std::span<const ValueId> values, bool in_any_order, Next next) {
  if (!take_step()) return;
  const Term& term = pattern_[id];
  const auto typed = [&] { term.is_const || term.type ? match_item_types(id, values, next) : next(); };
  if (term.inner) {
    match_list(term.inner, values, in_any_order, typed);
  } else if (term.kind == Term::Kind::name) {
    bind_items(id, values, in_any_order, typed);
  } else if (term.kind == Term::Kind::each) {
    postpone({.term = id, .items = values, .in_any_order = in_any_order}, next);
  } else if (term.kind == Term::Kind::list) {
    if (values.size() != term.operands.size()) return;
    in_any_order ? pick_items(term.operands, values, {}, next) : match_each(term.operands, values, next);
  } else if (term.kind == Term::Kind::primitive && is_list(*term.expr)) {
    match_joined(term, values, in_any_order, next);
  } else if (term.kind == Term::Kind::result && !pattern_[term.call].frames.empty()) {
    const auto spelled = [&] {
      match_list(pattern_[chosen_[term.call.index]].results[term.index], values, in_any_order, next);
    };
    if (chosen_[term.call.index]) return spelled();
    for (const FrameId frame : pattern_[term.call].frames) choose(frame, spelled);
  } else if (values.size() == 1) {
    match(id, values[0], next);
  }
}

/// Matches a concatenation of lists, such as `[first] + rest`.
void Matcher::match_joined(const Term& term, std::span<const ValueId> values, bool in_any_order, Next next) {
  for (const std::size_t side : {0, 1}) {
    const Term& written = pattern_[term.operands[side]];
    if (!in_any_order || written.kind != Term::Kind::list) continue;
    pick_items(written.operands, values, term.operands[1 - side], next);
    return;
  }
  for (std::size_t cut = values.size() + 1; cut-- > 0;) {
    match_list(term.operands[0], values.first(cut), in_any_order,
               [&] { match_list(term.operands[1], values.subspan(cut), in_any_order, next); });
  }
}

/// Gives each term any one of the values, and the list `rest` those that are left.
void Matcher::pick_items(std::span<const TermId> terms, std::span<const ValueId> values, TermId rest, Next next) {
  if (terms.empty()) {
    rest ? match_list(rest, values, true, next) : next();
    return;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    match(terms.front(), values[i], [&] {
      std::vector left(values.begin(), values.end());
      left.erase(left.begin() + static_cast<std::ptrdiff_t>(i));
      pick_items(terms.subspan(1), left, rest, next);
    });
  }
}

void Matcher::bind_items(TermId id, std::span<const ValueId> values, bool in_any_order, Next next) {
  Datum::List items;
  for (const ValueId value : values) items.emplace_back(as_input(value));
  const Datum list = std::move(items);
  const Datum* held = bindings_[id.index].datum;
  const Site site{.kind = Kind::repeated_name};
  const auto same = [&](const Datum& a, const Datum& b) { return same_datum(a, b, site); };
  if (!bindings_[id.index].is_bound()) {
    bind(id, {.datum = &list}, next);
  } else if (in_any_order && held != nullptr && held->get_if<Datum::List>() != nullptr &&
             std::ranges::is_permutation(held->list(), list.list(), same)) {
    count_agreement(next);
  } else {
    compare(id, datum_of(id), list, site, next);
  }
}

/// `const` and a type on the name of a list hold for each item.
void Matcher::match_item_types(TermId id, std::span<const ValueId> values, Next next) {
  if (values.empty()) {
    next();
    return;
  }
  const Term& term = pattern_[id];
  const auto rest = [&] { match_item_types(id, values.subspan(1), next); };
  const auto typed = [&] { term.type ? match_type(id, values[0], rest) : rest(); };
  if (term.is_const && !is_constant(graph_, skipped(values[0]))) {
    fail({.kind = Kind::not_constant, .term = id, .value = skipped(values[0])}, typed);
  } else {
    typed();
  }
}

}  // namespace fusible
