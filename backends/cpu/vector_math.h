#pragma once

#include <llvm/IR/Module.h>

#include "backends/cpu/jit.h"

namespace fusible::cpu {

/// glibc's, which `call_vector_math` calls.
constexpr const char* vector_math_library = "libmvec.so.1";

/// LLVM would call the C library once for each lane of an f32 `sin`, `cos`, `pow`, `exp` or `log`. This calls the f64
/// vector function instead, and rounds its result, which is at least as accurate.
void call_vector_math(llvm::Module& module, const Processor& processor);

}  // namespace fusible::cpu
