#include "eval/thresholds.h"

#include <cmath>

#include "graph/scalar.h"

namespace fusible {

std::set<double> thresholds(const Graph& a, const Graph& b) {
  std::set<double> found;
  for (const Graph* graph : {&a, &b}) {
    for (const NodeId id : graph->nodes()) {
      const Node& node = (*graph)[id];
      if (node.primitive != Primitive::full) continue;
      const double number = constant_number(node.attributes["value"]).value_or(0);
      if (std::isnormal(number)) found.insert(std::abs(number));
    }
  }
  return found;
}

}  // namespace fusible
