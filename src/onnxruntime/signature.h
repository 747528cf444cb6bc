#pragma once

#include <vector>

#include "fusible/graph.h"

namespace fusible::ort {

/// The element types that the runtime gives a node.
struct Signature {
  std::vector<DType> inputs;
  std::vector<DType> outputs;
  auto operator<=>(const Signature&) const = default;
};

/// The region with that signature. ONNX Runtime may widen a 16-bit node whose neighbours it runs in f32, and the region
/// then gets casts at its borders. Any other difference throws `Error`.
Graph with_signature(const Graph& region, const Signature& signature);

}  // namespace fusible::ort
