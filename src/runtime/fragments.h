#pragma once

#include <cstddef>

#include "rewrite/cost_model.h"

namespace fusible::runtime {

/// Equal for fragments whose kernels are the same, as those of a model's layers are. It builds no graph and no text.
std::size_t structure_hash(const Graph& graph, const Fragment& fragment);

/// The fragment as its kernel sees it: each output is transposed into the order in which its type lays it out.
Graph laid_out_graph(const Graph& graph, const Fragment& fragment);

}  // namespace fusible::runtime
