// The order of a graph's nodes: a linked list whose positions leave gaps. Where a gap runs out, the smallest aligned
// range around it that is sparse enough is spread evenly, which costs amortised O(log n) at worst (Bender and others,
// "Two simplified algorithms for maintaining order in a list", 2002).
#include <algorithm>

#include "fusible/graph.h"

namespace fusible {
namespace {

constexpr int position_bits = 62;
constexpr std::uint64_t gap_at_end = 1ULL << 32U;
constexpr std::uint64_t gap_inside = 1ULL << 16U;  // short, as more nodes tend to follow the new one
constexpr double capacity_growth = 1.5;            // how many more nodes a range twice as long may hold

}  // namespace

void Graph::link(NodeId id, NodeId anchor) {
  Place& place = places_[id.index];
  NodeId& forward = anchor ? places_[anchor.index].next : first_;
  place.live = true;
  place.previous = anchor;
  place.next = forward;
  forward = id;
  (place.next ? places_[place.next.index].previous : last_) = id;

  const std::uint64_t before = anchor ? position(anchor) : 0;
  const std::uint64_t after = place.next ? position(place.next) : 1ULL << position_bits;
  place.position = before + std::min((after - before) / 2, place.next ? gap_inside : gap_at_end);
  if (place.position == before) spread_positions(id);
}

void Graph::unlink(NodeId id) {
  Place& place = places_[id.index];
  (place.previous ? places_[place.previous.index].next : first_) = place.next;
  (place.next ? places_[place.next.index].previous : last_) = place.previous;
  place.live = false;
}

void Graph::spread_positions(NodeId crowded) {
  const std::uint64_t centre = position(crowded);
  NodeId first = crowded;
  NodeId last = crowded;
  std::uint64_t count = 1;
  std::uint64_t length = 1;
  double capacity = 1;
  const auto in_range = [&](NodeId id) { return id && (position(id) ^ centre) < length; };
  do {
    length *= 2;
    capacity *= capacity_growth;
    for (; in_range(places_[first.index].previous); ++count) first = places_[first.index].previous;
    for (; in_range(places_[last.index].next); ++count) last = places_[last.index].next;
  } while (static_cast<double>(count + 1) > capacity);

  const std::uint64_t gap = length / (count + 1);
  std::uint64_t next_position = centre & ~(length - 1);
  for (NodeId id = first; count > 0; id = places_[id.index].next, --count) {
    next_position += gap;
    places_[id.index].position = next_position;
  }
}

}  // namespace fusible
