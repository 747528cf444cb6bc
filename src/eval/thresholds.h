#pragma once

#include <set>

#include "fusible/graph.h"

namespace fusible {

/// The magnitudes of the finite, non-zero scalar constants of two graphs: where their results may start to differ.
std::set<double> thresholds(const Graph& a, const Graph& b);

}  // namespace fusible
