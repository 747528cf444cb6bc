#pragma once

#include <cstdint>
#include <optional>

#include "fusible/datum.h"
#include "fusible/primitive.h"

// Arithmetic on single elements, shared by constant folding and the evaluator.
namespace fusible {

/// The low bits of `value` that an integer type holds; for `boolean`, whether it is not 0.
std::int64_t wrap_to(std::int64_t value, DType dtype);

/// The low 64 bits of the power.
std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent);

/// A float as an integer type: truncated, then clamped to the type's range. NaN gives 0, but is true.
std::int64_t truncate_to(double value, DType dtype);

/// A pointwise primitive on integers or truths of this type, to which the result wraps.
std::int64_t apply_to_integers(Primitive primitive, const std::int64_t* operands, DType dtype);

/// A number as attributes hold an element of this type: a rounded float, a wrapped integer or a boolean.
/// A symbolic size stays as it is.
Datum as_element(const Datum& number, DType dtype, bool saturate = false);

/// The value of a float, a boolean or a constant size; nothing for any other datum.
std::optional<double> constant_number(const Datum& datum);

}  // namespace fusible
