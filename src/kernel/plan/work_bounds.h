#pragma once

#include <optional>
#include <string>

#include "fusible/graph.h"

namespace fusible::kernel {

/// Why a kernel would do far more work for each element than the host's operators, if it would: it has a long sort, a
/// scatter that combines many updates in many places, or large windows. Such a kernel is right, but slow.
std::optional<std::string> why_not_linear(const Graph& graph, const Region& region);

}  // namespace fusible::kernel
