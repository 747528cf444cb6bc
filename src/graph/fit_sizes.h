#pragma once

#include "fusible/graph.h"

// Finds concrete values for a graph's symbolic sizes, for tests and estimates. A model leaves its constraints implicit,
// such as `mask_length == past + tokens`, so they are checked by running shape inference on each node.
namespace fusible {

/// Throws `Error`, naming the first node that does not take these values. Every symbol must have one.
void check_sizes(const Graph& graph, const SizeValues& sizes);

/// Local search: changes a few of the values that are not `fixed` until shape inference accepts every node. On failure
/// it returns false and changes none.
bool fit_sizes(const Graph& graph, const SizeValues& fixed, SizeValues& sizes);

}  // namespace fusible
