#pragma once

#include <string>

#include "runtime/binary.h"

namespace fusible::runtime {

/// The fastest tile for the region's core: timed now if the options say so, or else as the cache has it. Empty if it
/// was never timed, or there is no choice.
std::string tuned_tile(const Recipe& recipe);

}  // namespace fusible::runtime
