#pragma once

#include <string>

#include "fusible/dtype.h"

namespace fusible::cuda {

/// The specialisation of `Wgmma` for so many columns and these operands.
std::string wgmma_definition(int columns, DType a, DType b);

}  // namespace fusible::cuda
