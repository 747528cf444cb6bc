#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "kernel/backend.h"

namespace fusible::rocm {

/// What each kernel of a code object uses, from its metadata note. Throws `Error` if it has none.
std::map<std::string, kernel::Usage, std::less<>> read_usage(std::string_view code_object);

}  // namespace fusible::rocm
