#pragma once

#include <vector>

#include "lang/test_case.h"

namespace fusible {

/// Rewrites the graph of one of the rules' `test` blocks, and gives an error for each expectation that does not hold.
std::vector<Diagnostic> run_test(const RuleSet& rules, const TestCase& test);

}  // namespace fusible
