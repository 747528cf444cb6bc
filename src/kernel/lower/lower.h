#pragma once

#include <functional>
#include <set>
#include <span>

#include "kernel/lower/coordinates.h"

namespace fusible::kernel {

struct LoweringOptions {
  std::span<const Buffer> buffers;
  Numerics numerics = Numerics::fast;
  Code block;                    // counted within the nest
  int threads = 1;               // in a block, or in the window
  std::set<std::size_t> cached;  // the buffers that earlier launches touched, which need no prefetch
  AxisSet innermost_axis = 0;    // the nest's innermost in memory. It decides how to divide, except in a window
  const Window* window = nullptr;
  /// The f32 value of a `product` or an `online`.
  std::function<Code(ExprId, const Coordinates&)> from_core;
};

/// Emits the statements of a nest.
void lower(const LoopNest& nest, const Schedule& schedule, Assumptions& assumptions, const LoweringOptions& options);

/// One expression at each unrolled lane of a window, for a schedule with no steps or loops. It is in the stored form of
/// `dtype` where that is at hand, and otherwise as it is held.
void lower_values(const LoopNest& nest, ExprId id, DType dtype, const Schedule& schedule, Assumptions& assumptions,
                  const LoweringOptions& options, const std::function<void(Code, const Coordinates&)>& use);

}  // namespace fusible::kernel
