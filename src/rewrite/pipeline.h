#pragma once

#include "fusible/rewrite.h"

namespace fusible {

/// Applies the rules of the normal form until none fits.
void normalize(Graph& graph, const RuleSet& rules);

/// `rewrite`, but deaf to the environment's requests for a dump or a trace.
RewriteResult run_pipeline(Graph graph, const RuleSet& rules, const RewriteOptions& options);

}  // namespace fusible
