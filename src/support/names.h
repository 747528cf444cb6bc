#pragma once

#include <string>
#include <string_view>

namespace fusible {

/// A name as `.fuse` text: in backticks, unless it reads as that name wherever it stands.
std::string name_text(std::string_view name);

}  // namespace fusible
