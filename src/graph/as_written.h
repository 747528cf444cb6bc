#pragma once

#include <vector>

#include "fusible/primitive.h"

namespace fusible {

/// Primitives that the normal form must not simplify, because a rule matches them as the model wrote them, as in
/// `transpose(transpose(x))`.
struct AsWritten {
  std::vector<Primitive> pairs;       // two in a row do not merge
  std::vector<Primitive> identities;  // one that changes nothing does not drop out
};

}  // namespace fusible
