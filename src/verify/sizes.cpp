#include <algorithm>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/fit_sizes.h"
#include "graph/symbols.h"
#include "verify/inputs.h"

namespace fusible::verify {
namespace {

std::int64_t draw_size(const SymbolFacts& facts, Random& random) {
  // Not 0 or 1 where there is a choice: those broadcast, and hide mistakes.
  const std::int64_t most = facts.range.most.value_or(INT64_MAX) / facts.divisor;
  const std::int64_t least = facts.range.least.value_or(0) / facts.divisor;
  const std::int64_t first = std::min(std::max<std::int64_t>(least, facts.divisor > 1 ? 1 : 2), most);
  return facts.divisor *
         random.between(first, std::min(first + (facts.divisor > 8 ? 2 : random.pick({3, 10, 20})), most));
}

}  // namespace

SizeValues invent_sizes(const Graph& graph, const SizeValues& fixed, Random& random) {
  constexpr int most_draws = 500;
  constexpr int fitted_draws = 5;  // the last ones: fitting is slower, and makes sizes alike
  const std::vector<std::string> symbols = size_symbols(graph);
  const bool has_choice =
      std::ranges::any_of(symbols, [&](const std::string& symbol) { return !fixed.contains(symbol); });
  for (int draw = 1;; ++draw) {
    SizeValues sizes = fixed;
    for (const std::string& symbol : symbols) {
      const auto known = graph.facts.symbols().find(symbol);
      sizes.emplace(symbol, draw_size(known != graph.facts.symbols().end() ? known->second : SymbolFacts(), random));
    }
    if (draw > most_draws && fit_sizes(graph, fixed, sizes)) return sizes;
    try {
      check_sizes(graph, sizes);
      return sizes;
    } catch (const Error& error) {
      if (has_choice && draw < most_draws + fitted_draws) continue;
      throw Error(
          fmt::format("found no sizes that fit the graph ({}); give them with --dim or --inputs", error.what()));
    }
  }
}

}  // namespace fusible::verify
