#pragma once

#include "kernel/generate.h"

namespace fusible::test {

/// Picks any legal schedule, however slow, and passes it through its text.
kernel::SchedulePicker any_legal_schedule(unsigned seed, const kernel::Machine& machine);
/// Picks any of the candidates that must give the same bits. A matmul keeps its best, since its others add in other
/// orders.
kernel::SchedulePicker any_candidate(unsigned seed);

}  // namespace fusible::test
