#pragma once

#include "fusible/graph.h"

// A model does not state how its sizes hang together, such as that a mask is as long as the past and the new tokens, or
// that a convolution keeps a length. Whoever makes up values for them must find that out from the nodes.
namespace fusible {

/// Throws `Error`, naming the first node that does not take these values. Every symbol must have one.
void check_sizes(const Graph& graph, const SizeValues& sizes);

/// Changes a few of the values that are not `fixed`, until every node takes them. If that fails it changes none.
bool fit_sizes(const Graph& graph, const SizeValues& fixed, SizeValues& sizes);

}  // namespace fusible
