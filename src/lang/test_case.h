#pragma once

#include <memory>

#include "lang/read_graph.h"

namespace fusible {

/// A `test` block. It is checked only when it is asked for, so that tests cost a user of the rules nothing.
struct TestCase {
  std::shared_ptr<const ast::Test> source;
  std::shared_ptr<const Visible> visible;
};

/// The test's graph and settings. Its errors join `findings`, and the result is then not to be run.
ReadGraph read_test(const TestCase& test, Findings& findings);

}  // namespace fusible
