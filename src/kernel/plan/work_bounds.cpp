#include "kernel/plan/work_bounds.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "kernel/index/index_space.h"
#include "kernel/plan/sorting.h"

namespace fusible::kernel {
namespace {

// Of the elements that are compared each with each.
constexpr std::int64_t most_paired = 1024;
// Pairs that a GPU compares in about the time of a few launches.
constexpr double few_pairs = 1 << 25;
// Comparisons that take about as long as the host's sort does over one element.
constexpr double most_pairs_for_each = 64;
// Of the windows that one element lies in. The host's convolutions share its loads among them.
constexpr double most_windows = 16;

bool is_at_most(const Graph& graph, const Size& size, std::int64_t limit) {
  return graph.facts.less_equal(size, limit) == Truth::yes;
}

std::optional<std::string> why_sort_is_slow(const Graph& graph, const Node& node) {
  const TensorType& x = graph.type(node.inputs[0]);
  double pairs = 0;
  for (const Size& ranked : ranked_by_counting(x, node.attributes)) {
    if (!is_at_most(graph, ranked, most_paired)) {
      return fmt::format("the host's sort should be faster: a kernel orders at most {} elements of a row, and not {}",
                         most_paired, to_string(ranked));
    }
    pairs += typical(ranked * ranked);
  }
  const double each = pairs / std::max(typical(x.dim(node.attributes["axis"].integer())), 1.0);
  if (each <= most_pairs_for_each || each * typical(x.count()) <= few_pairs) return std::nullopt;
  return fmt::format("the host's sort should be faster: a kernel would make {:.0f} comparisons for each element", each);
}

std::optional<std::string> why_scatter_is_slow(const Graph& graph, const Node& node) {
  const TensorType& x = graph.type(node.inputs[0]);
  const Size& places = x.dim(node.attributes["axis"].integer());
  const Size& updates = graph.type(node.inputs[1]).dim(node.attributes["axis"].integer());
  const auto has_at_most = [&](std::int64_t limit) {
    return is_at_most(graph, places, limit) || is_at_most(graph, updates, limit);
  };
  if (has_at_most(most_unrolled) || (has_at_most(most_paired) && typical(x.count() * updates) <= few_pairs)) {
    return std::nullopt;
  }
  return fmt::format("the host's scatter should be faster: a kernel would compare each of {} places with {} updates",
                     to_string(places), to_string(updates));
}

}  // namespace

std::optional<std::string> why_not_linear(const Graph& graph, const Region& region) {
  std::map<ValueId, double> windows;
  for (const Node& node : region.nodes) {
    std::optional<std::string> reason;
    if (node.primitive == Primitive::argsort) {
      reason = why_sort_is_slow(graph, node);
    } else if (node.primitive == Primitive::put_along && combining_primitive(node.attributes)) {
      reason = why_scatter_is_slow(graph, node);
    } else if (node.primitive == Primitive::unfold) {
      const double own = typical(node.attributes["size"].size()) / typical(node.attributes["step"].size());
      const double all = windows[node.outputs[0]] = own * windows.try_emplace(node.inputs[0], 1).first->second;
      if (all > most_windows)
        reason = fmt::format("the host should be faster: each element lies in {:.0f} windows", all);
    }
    if (reason) return reason;
  }
  return std::nullopt;
}

}  // namespace fusible::kernel
