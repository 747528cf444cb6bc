#pragma once

#include "kernel/backend.h"

namespace fusible::cuda {

const kernel::Vendor& vendor();

}  // namespace fusible::cuda
