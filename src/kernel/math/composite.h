#pragma once

#include <optional>

#include "kernel/math/elementary.h"

// Functions of f32 and f64 that are built from `exp`, `log` and arithmetic, to a few ulp. No back end needs to know
// them.
namespace fusible::kernel {

Code log1p(Code x, const std::optional<Elementary>& approximations);
Code expm1(Code x, const std::optional<Elementary>& approximations);
Code atan2(Code y, Code x);
/// `log(exp(a) + exp(b))`, with no overflow. The order of the operands changes no bit.
Code log_add_exp(Code a, Code b);

}  // namespace fusible::kernel
