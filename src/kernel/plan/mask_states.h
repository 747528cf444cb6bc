#pragma once

#include <cstdint>

#include "kernel/plan/graph_maker.h"

namespace fusible::kernel {

/// What the masks do to a square of logits: hide them all, change some, or leave them all as they are.
enum class MaskState : std::uint8_t { hidden, partial, plain };

/// The side of such a square, where there are many queries.
constexpr int mask_granule = 64;

struct MaskStates {
  ValueId states;    // of each square, or none if no mask is a tensor
  ValueId unmasked;  // the logits with no such mask
  int granule = 1;   // with few queries, a square is one logit, and its state is worked out where it is needed
};

/// For logits that come from `scores`, taken in the given shape. Masks that only compare positions are left to
/// `find_key_range`.
MaskStates mask_states(GraphMaker& maker, ValueId logits, ValueId scores, const Shape& shape);

}  // namespace fusible::kernel
