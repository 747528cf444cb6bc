#pragma once

#include "eval/evaluate.h"

namespace fusible::verify {

/// Whether a value that is exactly a tie may round either way. A kernel's may, as it multiplies by a reciprocal.
enum class ExactTies : std::uint8_t { may_move, stay };

/// How far a few ulp at every node can move each element of the `exact` outputs, or infinity if they can decide whether
/// it is finite. That is little for most elements. It is more after a cancellation, and a whole step for a code whose
/// value lies next to a tie, which a right kernel may round either way.
Ranks rounding_slack(const Graph& graph, const Ranks& inputs, const SizeValues& sizes, const Ranks& exact,
                     ExactTies ties);

}  // namespace fusible::verify
