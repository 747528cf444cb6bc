#pragma once

#include <string>

#include "lang/check.h"

namespace fusible {

/// Throws `Error` with all the errors found.
RuleSet load_rules(const Request& request);

/// The same rules, with `text` in the place of a span of a user's file. If the span points nowhere, the text is one
/// more file. Files on disk are neither read nor changed. Throws `Error`.
RuleSet with_edit(const RuleSet& rules, const Span& span, const std::string& text);

}  // namespace fusible
