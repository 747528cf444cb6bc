#pragma once

#include <cstdint>
#include <string>

#include "fusible/graph.h"

namespace fusible::verify {

/// A random graph, and random rules that match parts of it. Those that rewrite are right by construction.
struct RandomCase {
  explicit RandomCase(std::uint64_t seed);

  Graph graph;
  std::string rules;
};

}  // namespace fusible::verify
