#include "match/search_memo.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/primitives.h"

namespace fusible {
namespace {

// These bound the overhead on a graph that repeats nothing.
constexpr std::size_t most_entries_per_signature = 8;
constexpr std::size_t longest_walk = 512;

/// A view or cast, whose operand the matcher or a guard may inspect without recording that in the footprint.
bool is_transparent(const Node& node) {
  return node.primitive == Primitive::cast || (node.inputs.size() == 1 && info(node.primitive).family == Family::view);
}

}  // namespace

SearchMemo::SearchMemo(const Graph& graph, const Signatures& signatures, FindReaders find_readers)
    : graph_(graph),
      signatures_(signatures),
      find_readers_(std::move(find_readers)),
      entries_(signatures.distinct()),
      notes_(graph.value_slots()) {}

/// Replays a search for a further root from this node, and visits each reader's result. False if the readers differ in
/// number.
template <class Visit>
bool SearchMemo::visit_readers(const ReaderSearch& search, ValueId anchor, NodeId node, Visit visit) const {
  const auto position = [&](NodeId id) { return graph_.position(id); };
  const auto visit_side = [&](const ReaderSearch::Side& side, auto readers) {
    if (side.ran_out ? readers.size() != side.tried : readers.size() < side.tried) return false;
    return std::ranges::all_of(std::views::take(readers, side.tried), [&](NodeId reader) {
      return graph_[reader].outputs.size() == 1 && visit(graph_[reader].outputs[0]);
    });
  };
  const auto visit_group = [&](const ReaderSearch::Group& group, std::span<const NodeId> readers) {
    const auto later = std::ranges::upper_bound(readers, position(node), {}, position);
    return readers.size() == group.size && visit_side(group.later, std::span(later, readers.end())) &&
           visit_side(group.earlier, std::views::reverse(std::span(readers.begin(), later)));
  };
  return std::ranges::equal(search.groups, find_readers_(*search.pattern, anchor, search.root), visit_group);
}

void SearchMemo::add(NodeId node, Attempts attempts) {
  Entry entry{.to_redo = std::move(attempts.to_redo)};
  if (!record_walk(node, std::move(attempts.footprint), entry)) return;
  const auto slots = [&](const std::vector<NodeId>& nodes) {
    std::vector<Slot> all;
    all.reserve(nodes.size());
    for (const NodeId id : nodes) all.push_back(notes_[graph_[id].outputs[0].index].slot);
    return all;
  };
  for (Candidate& match : attempts.matches) {
    entry.matches.push_back({match.pattern, slots(match.nodes), slots(match.roots), std::move(match.uses)});
  }
  std::vector<Entry>& known = entries_[signatures_.number(entry.values[0])];
  if (known.size() == most_entries_per_signature) known.erase(known.begin());
  known.push_back(std::move(entry));
}

/// Goes upstream from the node, and then from the readers of each search. False if that is too far to be kept.
bool SearchMemo::record_walk(NodeId node, Footprint footprint, Entry& entry) {
  ++walk_;
  for (const NodeId id : footprint.opened) notes_[graph_[id].outputs[0].index].opened_in = walk_;
  const auto visit = [&](ValueId value) {
    Note& note = notes_[value.index];
    if (std::exchange(note.walk, walk_) != walk_) {
      note.slot = static_cast<Slot>(entry.values.size());
      entry.values.push_back(value);
    }
    entry.walk.push_back(note.slot);
    return entry.walk.size() <= longest_walk;
  };
  const auto go_upstream = [&] {
    while (entry.is_opened.size() < entry.values.size()) {
      const ValueId value = entry.values[entry.is_opened.size()];
      const Node* made = graph_.producer(value);
      entry.is_opened.push_back(made != nullptr && (notes_[value.index].opened_in == walk_ || is_transparent(*made)));
      if (entry.is_opened.back() && !std::ranges::all_of(made->inputs, visit)) return false;
    }
    return true;
  };
  return visit(graph_[node].outputs[0]) && go_upstream() &&
         std::ranges::all_of(footprint.searches, [&](const ReaderSearch& search) {
           entry.searches.emplace_back(notes_[search.anchor.index].slot, search);
           return visit_readers(search, search.anchor, node, visit) && go_upstream();
         });
}

const std::vector<const Pattern*>* SearchMemo::replay(NodeId node, FunctionRef<void(Candidate&)> visit) {
  const auto move_here = [&](const std::vector<Slot>& slots, std::vector<NodeId>& nodes) {
    nodes.resize(slots.size());
    std::ranges::transform(slots, nodes.begin(), [&](Slot slot) { return graph_[image_[slot]].producer; });
  };
  const auto position = [&](NodeId id) { return graph_.position(id); };
  for (const Entry& entry : std::views::reverse(entries_[signatures_.number(graph_[node].outputs[0])])) {
    if (!repeats_walk(node, entry)) continue;
    for (const Moved& match : entry.matches) {
      match_.pattern = match.pattern;
      match_.uses = match.uses;
      move_here(match.roots, match_.roots);
      move_here(match.nodes, match_.nodes);
      if (!std::ranges::is_sorted(match_.nodes, {}, position)) std::ranges::sort(match_.nodes, {}, position);
      visit(match_);
    }
    return &entry.to_redo;
  }
  return nullptr;
}

/// Maps the entry's values one to one onto those around the node.
bool SearchMemo::repeats_walk(NodeId node, const Entry& entry) {
  ++walk_;
  image_.clear();
  auto step = entry.walk.begin();
  const auto visit = [&](ValueId value) {
    const Slot slot = *step++;
    if (slot < image_.size()) return value == image_[slot];
    image_.push_back(value);
    return std::exchange(notes_[value.index].walk, walk_) != walk_ && are_alike(value, entry.values[slot]);
  };
  Slot reached = 0;
  const auto go_upstream = [&] {
    for (; reached < image_.size(); ++reached) {
      if (entry.is_opened[reached] && !std::ranges::all_of(graph_.producer(image_[reached])->inputs, visit))
        return false;
    }
    return true;
  };
  return visit(graph_[node].outputs[0]) && go_upstream() &&
         std::ranges::all_of(entry.searches, [&](const auto& search) {
           return visit_readers(search.second, image_[search.first], node, visit) && go_upstream();
         });
}

/// Whether two values agree in all that the matcher or a guard can see without following their operands.
bool SearchMemo::are_alike(ValueId value, ValueId earlier) {
  const auto first_like = [&](ValueId id) { return notes_[id.index].like ? notes_[id.index].like : id; };
  if (first_like(value) == first_like(earlier)) return true;
  const Value& a = graph_[value];
  const Value& b = graph_[earlier];
  if (signatures_.number(value) != signatures_.number(earlier) || a.users.size() != b.users.size() ||
      a.output_count != b.output_count || !a.producer != !b.producer || a.type != b.type) {
    return false;
  }
  if (a.producer) {
    const Node& made = graph_[a.producer];
    const Node& other = graph_[b.producer];
    const auto source = [&](const Node& node) { return node.source ? std::string_view(graph_[node.source].op) : ""; };
    if (made.primitive != other.primitive || made.inputs.size() != other.inputs.size() ||
        made.attributes != other.attributes || source(made) != source(other)) {
      return false;
    }
  }
  notes_[value.index].like = first_like(earlier);
  return true;
}

}  // namespace fusible
