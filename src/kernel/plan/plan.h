#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernel/plan/loop_nest.h"
#include "kernel/plan/split_reductions.h"

namespace fusible::kernel {

/// Loop nests that run at once. They read only what earlier launches wrote.
struct PlannedLaunch {
  std::vector<LoopNest> nests;
  bool is_copy = false;  // see `Kernel::is_copy`
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<PlannedLaunch> launches;
  std::map<std::size_t, std::string> materialised;  // by buffer: what a later launch reads from it, and why
};

/// Materialises what it must of a decomposed region, and groups what is to be stored into loop nests. The plain plan
/// materialises every value. The plan refers to the graph's facts. There is none if an online softmax fits no core.
std::optional<Plan> plan_launches(const SplitGraph& region, Numerics numerics = Numerics::fast, bool is_plain = false);

}  // namespace fusible::kernel
