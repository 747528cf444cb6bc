#pragma once

#include <span>

#include "kernel/coordinates.h"

namespace fusible::kernel {

struct LoweringOptions {
  std::span<const Buffer> buffers;
  Numerics numerics = Numerics::fast;
  Code block;       // counted within the part
  int threads = 1;  // in a block
};

/// Emits the statements of a part.
void lower(const Part& part, const Schedule& schedule, Assumptions& assumptions, const LoweringOptions& options);

}  // namespace fusible::kernel
