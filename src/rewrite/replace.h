#pragma once

#include "match/matcher.h"
#include "rewrite/change.h"

namespace fusible {

/// Applies the `rewrite` of a match whose nodes are all live, whole or not at all.
OrRefusal<Change> replace_match(Graph& graph, const MatchContext& context, const Effects& effects,
                                const Candidate& match);

}  // namespace fusible
