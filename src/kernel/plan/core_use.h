#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "kernel/index/walk.h"
#include "kernel/ir/ir.h"

namespace fusible::kernel {

/// The largest head that attention holds in registers.
constexpr std::int64_t most_head_size = 256;

/// A matrix that a core multiplies: a pointwise expression over its own axes, and any of the batch.
struct Operand {
  ExprId value;
  std::size_t rows = 0;
  std::vector<std::size_t> depth;  // the axes that are summed over, innermost first in the weights' memory
  ExprId offset;                   // of its first element, if it is a load with two strides and no guard
};

/// Both ends are i64 expressions, between 0 and the extent.
struct Span {
  ExprId first;
  ExprId end;
};

/// What lies between the two products of an attention.
struct SoftmaxUse {
  std::size_t keys = 0;    // an axis
  ExprId logit;            // a pointwise function of the first product
  double logit_scale = 1;  // positive, and yet to be applied to that
  double scale = 1;        // likewise, for the exponent
  ExprId mask_state;       // these three are `MaskStates`
  ExprId unmasked;
  int granule = 1;
};

/// How a nest's axes and expressions fit a core. An axis that the graph lacks has the extent 1.
struct CoreUse {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::vector<std::size_t> batch;  // outermost first
  std::vector<ExprId> results;     // what the core hands to the stores: one or two products, or else the weighted
                                   // values, the peak and the total
  std::vector<Operand> operands;   // the first operand and each product's second, or queries, keys and values
  std::vector<ValueId> values;     // of the matmuls
  DType arithmetic = DType::f32;   // the narrowest type, of 16 bits or more, that holds all that is multiplied
  Span span;                       // the rows that a batch has, or the keys that a query sees. It rises with the query
  bool has_groups = false;
  ExprId part;  // which of the `parts` of the depth, or of the keys, a batch has
  int parts = 1;
  std::optional<SoftmaxUse> softmax;
};

struct LoopNest;

/// For a nest whose walk met a matmul: fills in `LoopNest::core`, or returns the value to materialise.
ValueId fit_core(const Graph& graph, const Sources& sources, const Walk& walk, ValueId first_target, LoopNest& nest);

}  // namespace fusible::kernel
