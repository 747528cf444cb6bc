#pragma once

#include "lang/program.h"

namespace fusible {

/// Whether two spellings of an op give the same on random inputs. Throws `Error` if one cannot be built on them.
bool have_same_meaning(const Program& program, const Definition& op, const Spelling& a, const Spelling& b);

}  // namespace fusible
