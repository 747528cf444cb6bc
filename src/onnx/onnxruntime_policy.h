#pragma once

#include "fusible/rewrite.h"

namespace fusible::onnx {

/// Makes the options' check, which is a `PolicyCheck`, also decline each match of a standard rule that ONNX Runtime's
/// CPU provider should run faster by itself. A rule of the user's is taken as asked.
void defer_to_onnxruntime(RewriteOptions& options, const RuleSet& rules);

}  // namespace fusible::onnx
