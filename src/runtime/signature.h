#pragma once

#include <span>
#include <string>
#include <vector>

#include "fusible/kernels.h"

// A region's inputs against the tensors of a call.
namespace fusible::runtime {

/// Adds the symbols that the shapes settle. Throws `Error`, naming the input, if a type, shape or fact is wrong.
void bind_shapes(const Graph& region, std::span<const TensorView> inputs, SizeValues& sizes);

/// For each input, "" if it lies as the graph says, else a letter for each axis: '0' or '1' for that stride, and
/// '?' for any other. It is empty if every input lies so.
using Layout = std::vector<std::string>;

/// Adds the symbols of the strides in `with_layout(region, result)`.
Layout bind_strides(const Graph& region, std::span<const TensorView> inputs, SizeValues& sizes);

Graph with_layout(Graph region, const Layout& layout);

}  // namespace fusible::runtime
