#pragma once

#include "fusible/size.h"

namespace fusible {

/// Bounds that hold for every value of the symbols that `facts` allow. They need not be the tightest.
SizeRange bounds_of(const Size& size, const SizeFacts& facts);

}  // namespace fusible
