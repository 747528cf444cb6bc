#pragma once

#include <vector>

#include "match/candidate.h"

namespace fusible {

/// Where a near miss reads a name, in the spellings that it took. They are in the order of the text.
std::vector<Span> uses_of_name(const Candidate& miss, TermId name);

/// The calls through which a near miss came to a mismatch, the innermost first, as notes.
std::vector<Diagnostic> calls_to(const Program& program, const Candidate& miss, const Mismatch& mismatch);

}  // namespace fusible
