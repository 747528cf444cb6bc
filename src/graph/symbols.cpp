#include "graph/symbols.h"

#include <set>

namespace fusible {

std::vector<std::string> size_symbols(const Graph& graph) {
  std::set<std::string> names;
  for (const auto& [name, facts] : graph.facts.symbols()) names.insert(name);
  for (ValueId value{0}; value.index < graph.value_slots(); ++value.index) {
    if (!graph.type(value).shape) continue;
    for (const Size& size : graph.type(value).dims()) {
      for (std::string& name : size.symbols()) names.insert(std::move(name));
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace fusible
