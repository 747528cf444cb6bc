#pragma once

#include <cstdint>
#include <vector>

#include "explain/finding.h"

namespace fusible {

/// What an edit changes in the matched formula, from the easiest to check on random data to the hardest.
enum class Alteration : std::uint8_t {
  rounding,  // and nothing else
  step,
  number,    // it may count only for rare values, as an epsilon does
  boundary,  // a comparison or a bound, which may count for a single value
};

struct Proposal {
  Fix edit;
  Alteration alters = Alteration::step;
};

/// Edits that may fix a finding, the most likely first. They are unchecked, and may be in any file.
std::vector<Proposal> propose_edits(const Program& program, const Finding& finding);

}  // namespace fusible
