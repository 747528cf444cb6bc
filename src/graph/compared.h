#pragma once

#include <set>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

/// The computed floats that a comparison reads on both sides, as `x` in `x == reduce_max(x)`. Each must be worked out
/// once: two copies may differ in their last bit, and then no element is the maximum.
std::set<ValueId> compared_with_themselves(const Graph& graph);

/// A computed float that meets its own extreme in a sum or a difference, as `x` in `x - reduce_max(x)`. The result must
/// reach 0 and not cross it, so both sides must see the same `x`, rounded alike.
struct Shift {
  ValueId value;
  ValueId difference;
  std::vector<ValueId> picks;  // the views, casts, extremes and such that lead to either operand
};

std::vector<Shift> shifts_by_own_extremes(const Graph& graph);

/// The computed floats that must round because a stored value is picked from them, as `x` if `reduce_max(x)` is stored.
/// Their other readers would otherwise disagree with that value.
std::set<ValueId> rounded_with(const Graph& graph, const std::vector<ValueId>& stored);

}  // namespace fusible
