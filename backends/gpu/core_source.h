#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/source.h"

// How a kernel uses the text in `cores/`.
namespace fusible::gpu {

/// The text of the portable cores, over the machine's matrix instructions.
std::vector<Definition> core_definitions(const kernel::Machine& machine);

/// The type `Format`, which names the types of operands. Preludes use it.
Definition format_definition();
std::string format_name(DType dtype);
/// Its values, in order.
std::vector<DType> formats();

}  // namespace fusible::gpu
