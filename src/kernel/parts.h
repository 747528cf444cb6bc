#pragma once

#include <cstddef>
#include <vector>

#include "kernel/expression.h"
#include "kernel/generate.h"

namespace fusible::kernel {

struct Store {
  std::size_t buffer = 0;
  Index offset;
  ExprId guard;  // or none
  ExprId value;
};

/// Outputs that are computed together, over one set of axes.
struct Part {
  Expressions exprs;
  std::vector<Store> stores;  // the first is the largest

  /// The expressions that the stores need, children first.
  [[nodiscard]] std::vector<ExprId> needed() const;
  /// The axes that some reduction binds.
  [[nodiscard]] AxisSet columns() const;
  /// The others, leaving out those of extent 1.
  [[nodiscard]] AxisSet rows() const;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<std::vector<Part>> launches;  // a part reads only what earlier launches wrote
};

/// The plan refers to the region's facts.
Plan plan_parts(const Graph& region, const GenerateOptions& options);

}  // namespace fusible::kernel
