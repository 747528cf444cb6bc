#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

/// A function of guards and attributes, or an operator that is no primitive. It builds no node.
struct Builtin {
  std::string_view name;
  std::vector<std::string_view> parameters;
  std::size_t required;
  std::string_view summary;
  /// Omitted arguments are none. Null for `if` and `in`, which the interpreter decides itself. Throws `Error`.
  Datum (*apply)(const Graph& graph, std::span<const Datum> arguments);
};

std::span<const Builtin> all_builtins();
const Builtin* find_builtin(std::string_view name);

}  // namespace fusible
