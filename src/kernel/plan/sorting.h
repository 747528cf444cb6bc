#pragma once

#include <cstdint>
#include <optional>

#include "kernel/plan/graph_maker.h"

namespace fusible::kernel {

/// An `argsort` of x, in reductions, gathers and scatters.
ValueId decompose_argsort(GraphMaker& maker, ValueId x, const Attributes& attributes);

/// How many elements of a row that compares each with each. It is 0 if it takes no such step.
Size ranked_by_counting(const TensorType& x, const Attributes& attributes);

}  // namespace fusible::kernel
