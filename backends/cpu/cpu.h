#pragma once

#include "kernel/backend.h"

namespace fusible::cpu {

const kernel::Vendor& vendor();

}  // namespace fusible::cpu
