#pragma once

#include <cstdint>

#include "fusible/rewrite.h"

namespace fusible {

/// Applies the rules of the normal form until none fits.
void normalize(Graph& graph, const RuleSet& rules);

/// `rewrite`, ignoring the environment variables that ask for a dump, a trace or a bisection. It applies only the first
/// `match_limit` matches.
RewriteResult run_pipeline(Graph graph, const RuleSet& rules, const RewriteOptions& options,
                           std::size_t match_limit = SIZE_MAX);

}  // namespace fusible
