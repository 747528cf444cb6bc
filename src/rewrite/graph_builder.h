#pragma once

#include "fusible/graph_builder.h"
#include "graph/builder.h"

namespace fusible {

/// For importers, which add primitives and keep their own sources: see also `lang/host_ops.h`.
Builder& primitives(GraphBuilder& builder);

}  // namespace fusible
