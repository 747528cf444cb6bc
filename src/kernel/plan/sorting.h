#pragma once

#include <vector>

#include "kernel/plan/graph_maker.h"

namespace fusible::kernel {

/// An `argsort` of x, in reductions, gathers and scatters.
ValueId decompose_argsort(GraphMaker& maker, ValueId x, const Attributes& attributes);

/// Whether that passes over all of x for each of several results.
bool passes_repeatedly(const TensorType& x, const Attributes& attributes);

/// For each step of that which compares elements each with each, how many of a row it takes.
std::vector<Size> ranked_by_counting(const TensorType& x, const Attributes& attributes);

}  // namespace fusible::kernel
