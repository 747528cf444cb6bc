#pragma once

#include <vector>

#include "lang/program.h"

// A caller's options, checked against the rule files. Each throws `Error` on a name that those do not have.
namespace fusible {

/// The options that the caller set, with "target.vendor" and "target.arch".
Attributes option_values(const Program& program, const RewriteOptions& options);

/// The passes of the pipeline that the options choose.
std::span<const Pass> chosen_passes(const Program& program, const RewriteOptions& options);

void check_disabled(const Program& program, const RewriteOptions& options);

RuleId rule_named(const Program& program, std::string_view name);

}  // namespace fusible
