#pragma once

#include <vector>

#include "lang/program.h"

namespace fusible {

/// A warning for each `extern op` that a call in the graph does not fit, so that rules miss that call or its meaning.
/// The built-in declarations of ONNX's and PyTorch's own operators get none.
std::vector<Diagnostic> unopened_operators(const Graph& graph, const Program& program);

}  // namespace fusible
