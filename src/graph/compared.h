#pragma once

#include <set>
#include <vector>

#include "fusible/graph.h"

// Where recomputing a float is unsafe. Fusion duplicates producers and drops intermediate roundings, so two copies of a
// value can differ in their last bit. These analyses find the values for which that would change a result by more than
// rounding. Each follows a value back through *picks*: nodes that select or move elements but do no arithmetic, such as
// views, `select` and `reduce_max`.

namespace fusible {

/// The floats that reach both sides of a comparison, as `x` does in `x == reduce_max(x)`. Each must be computed once,
/// or perhaps no element equals the maximum.
std::set<ValueId> compared_with_themselves(const Graph& graph);

/// A float that is shifted by its own maximum or minimum, as `x` is in softmax's `x - reduce_max(x)`. The result must
/// reach 0 and not cross it, so both operands must see `x` rounded alike.
struct Shift {
  ValueId value;
  ValueId difference;
  std::vector<ValueId> picks;  // the views, casts, extremes and such that lead to either operand
};

std::vector<Shift> shifts_by_own_extremes(const Graph& graph);

/// The floats that a kernel must round to their own type because a stored output is picked from them. If bf16
/// `reduce_max(x)` is stored, the other readers of `x` must see it in bf16 too, or they would disagree with that
/// output.
std::set<ValueId> rounded_with(const Graph& graph, const std::vector<ValueId>& stored);

}  // namespace fusible
