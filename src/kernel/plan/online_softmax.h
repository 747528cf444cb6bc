#pragma once

#include "kernel/plan/graph_maker.h"

namespace fusible::kernel {

/// Rewrites `matmul(weights, values)` so that a core can work it out in one pass over the keys. It returns none unless
/// the weights are exponentials of a pointwise function of another matmul, which is then the *logits*.
///
/// The core gives three results for each query: the `peak` of the logits, the `total` of `exp(logits - peak)`, and the
/// values weighted by those powers. They are a `reduce_max`, a `sum` and a `matmul` that read the logits and have the
/// attribute `online`. All else that the graph does to a row of weights, such as dividing by their sum, adding a sink
/// or zeroing a hidden row, becomes arithmetic on those three.
///
/// With several `parts`, each takes a share of the keys, and a later launch merges their results.
ValueId online_softmax(GraphMaker& maker, ValueId weights, ValueId values, const TensorType& result, int parts);

}  // namespace fusible::kernel
