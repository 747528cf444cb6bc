#pragma once

#include <cstddef>

#include "kernel/core_use.h"

namespace fusible::kernel {

/// A logit is `logit * scale` for the keys in the span, and -inf for the others.
struct Band {
  Span keys;
  ExprId logit;
  double scale = 1;
};

/// Takes the masks that compare positions, such as a causal one or a sliding window, out of a logit, so that a core
/// can skip what they hide.
Band find_band(Expressions& exprs, ExprId logit, std::size_t queries, std::size_t keys);

}  // namespace fusible::kernel
