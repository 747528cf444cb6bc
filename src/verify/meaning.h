#pragma once

#include <optional>
#include <string>

#include "verify/graph_pair.h"
#include "verify/random.h"
#include "verify/reference.h"

namespace fusible::verify {

struct Counterexample {
  std::string mismatch;  // one line
  std::string text;      // both graphs, their inputs and their results
  bool has_round_numbers = false;
};

struct Comparison {
  Errors errors;  // on ordinary data, unless there is a counterexample
  std::optional<Counterexample> counterexample;
};

/// Whether two graphs with constant sizes mean the same, on data of each spread. If one `replaces` the other, it may
/// also not overflow in f32 where the other does not.
Comparison compare_meanings(const GraphPair& pair, bool replaces, Random& random);

}  // namespace fusible::verify
