#pragma once

#include <vector>

#include "explain/finding.h"

namespace fusible {

/// Edits that may mend a finding, the most likely first. They are unchecked, and may be in any file.
std::vector<Fix> propose_edits(const Program& program, const Finding& finding);

}  // namespace fusible
