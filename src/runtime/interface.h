#pragma once

#include "runtime/binary.h"
#include "runtime/json.h"

// A program's interface is all that launching it takes: the program without its statements. A folder stores it, so
// its binaries run whatever the generator would now make of their regions.
namespace fusible::runtime {

/// Fills in the buffers, assumptions and launches.
void describe_interface(const kernel::Program& program, Metadata& metadata);

/// Throws `Error` if the metadata is not that of the recipe's region.
kernel::Program read_interface(Metadata metadata, const Recipe& recipe);

}  // namespace fusible::runtime
