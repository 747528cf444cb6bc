#pragma once

#include "lang/program.h"

namespace fusible {

/// Decomposes an opaque node into the primitives that its `extern op` declares, as an importer would have. False if no
/// spelling fits.
bool open_meaning(Graph& graph, const Program& program, NodeId id);

}  // namespace fusible
