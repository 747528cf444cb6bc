#pragma once

#include "kernel/backend.h"

namespace fusible::rocm {

const kernel::Vendor& vendor();

}  // namespace fusible::rocm
