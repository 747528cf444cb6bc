#pragma once

#include <functional>
#include <optional>

#include "kernel/lower/coordinates.h"

namespace fusible::kernel {

/// A small integer that is some bits of a load, plus a constant: the code of a quantised weight, less its zero point.
struct BitField {
  ExprId load;
  int shift = 0;
  int width = 0;
  bool is_signed = false;
  double bias = 0;
};

/// Gives an expression's value where that is known as code is generated.
using KnownTruth = std::function<std::optional<bool>(ExprId)>;

/// If the float is a cast of such a field of up to 8 bits, or that plus a whole number.
std::optional<BitField> float_field(const Expressions& exprs, ExprId id, Coordinates& coordinates,
                                    const KnownTruth& truth);

/// The field as f32, from the load's value. It puts the bits into the mantissa of a power of two, and subtracts that:
/// two instructions, where shifting, masking, converting and subtracting take four, and slower ones.
Code field_as_float(const BitField& field, Code loaded, DType stored);

}  // namespace fusible::kernel
