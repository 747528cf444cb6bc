#pragma once

#include <string>

#include "fusible/graph.h"
#include "kernel/ir/machine.h"

namespace fusible::kernel {

/// A matmul of at most so many rows is bound by reading its second operand, and may be faster as a plain sum.
constexpr std::int64_t most_summed_rows = 16;

/// A matrix with more elements is no longer in the nearest caches when the next row needs it. For a smaller one,
/// neither a vendor's library nor a variant for each count of rows is worth having.
constexpr double most_small_matrix = 1 << 16;

/// With few rows, each power of two between these has a variant of its own, if the count of columns is symbolic.
constexpr std::int64_t fewest_ranged_columns = 512;
constexpr std::int64_t most_ranged_columns = 32768;

/// Which operands of a matmul are worked out on the way in. The others are stored first, unless they are loads.
enum class Inlined : std::uint8_t { neither, weights, both };

/// How a region's matmuls are computed.
struct Products {
  bool are_summed = false;  // as reductions like any other, and not by cores
  Inlined inlined = Inlined::weights;
  int parts = 1;  // among which a core splits its depth or its keys. A later launch combines their results
  bool has_online_softmax = true;
  bool operator==(const Products&) const = default;
};

/// As "cores inlined=weights parts=4".
std::string to_string(const Products& products);

/// How many rows of a matmul meet each of its matrices, over all of the batch.
Size rows_of(const Graph& graph, const Node& matmul);
/// Whether the region has a matmul, and none has more rows than that.
bool has_few_rows(const Graph& region);

/// The region in the fewer primitives that the walk knows: a `matmul` that no core takes becomes a sum. Inputs and
/// outputs keep their order, but those of a 4-bit type become the bytes that hold them. Inside, such a value has a byte
/// to itself.
Graph decompose(const Graph& region, const Machine& machine, Numerics numerics, const Products& products);

}  // namespace fusible::kernel
