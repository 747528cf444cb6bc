#pragma once

#include "harness.h"

namespace fusible::test {

/// A region of random primitives with its inputs.
///
/// For exact numerics it has every type, and only operations that IEEE 754 rounds correctly, so the evaluator's bits
/// are the right ones. For fast numerics it has positive floats and no cancellation, so relative errors stay small.
Sample random_region(unsigned seed, Numerics numerics);

}  // namespace fusible::test
