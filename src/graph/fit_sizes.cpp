#include "graph/fit_sizes.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "graph/shapes.h"
#include "support/text.h"

namespace fusible {
namespace {

constexpr std::int64_t small_values = 16;
constexpr std::int64_t greatest_factor = 256;
constexpr int most_trials = 20'000;  // for one condition

/// A constraint on the symbols: that `size` has a value and is not negative or, if it is null, that shape inference
/// accepts `node`.
struct Condition {
  const Node* node;
  const Size* size = nullptr;
};

void add_conditions(const Graph& graph, const Node& node, std::vector<Condition>& conditions) {
  if (node.region) {
    for (const Node& member : node.region->nodes) add_conditions(graph, member, conditions);
  }
  if (info(node.primitive).family == Family::foreign || node.primitive == Primitive::weight) return;
  const auto add_sizes = [&](ValueId value) {
    for (const Size& size : graph.type(value).dims()) {
      if (!size.is_constant() && size.as_symbol() == nullptr) conditions.push_back({&node, &size});
    }
  };
  for (const ValueId input : node.inputs) {
    if (!graph[input].producer) add_sizes(input);
  }
  add_sizes(node.outputs[0]);
  conditions.push_back({&node});
}

std::vector<Condition> conditions_of(const Graph& graph) {
  std::vector<Condition> conditions;
  for (const NodeId id : graph.nodes()) add_conditions(graph, graph[id], conditions);
  return conditions;
}

/// All that a condition reads.
Shape sizes_in(const Graph& graph, const Condition& condition) {
  if (condition.size != nullptr) return {*condition.size};
  Shape all = graph.type(condition.node->outputs[0]).dims();
  for (const ValueId input : condition.node->inputs) {
    all.insert(all.end(), graph.type(input).dims().begin(), graph.type(input).dims().end());
  }
  for (const auto& [name, datum] : condition.node->attributes) {
    if (const Size* size = datum.get_if<Size>()) all.push_back(*size);
  }
  return all;
}

std::set<std::string> symbols_in(const Graph& graph, const Condition& condition) {
  std::set<std::string> symbols;
  for (const Size& size : sizes_in(graph, condition)) {
    for (std::string& symbol : size.symbols()) symbols.insert(std::move(symbol));
  }
  return symbols;
}

void check_condition(const Graph& graph, const Condition& condition, const SizeValues& sizes) {
  if (condition.size != nullptr) {
    if (condition.size->evaluate(sizes) < 0)
      throw Error(fmt::format("the size {} is negative", to_string(*condition.size)));
    return;
  }
  const Node& node = *condition.node;
  std::vector<TensorType> types;
  std::vector<const TensorType*> operands;
  types.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) {
    const TensorType& type = graph.type(input);
    operands.push_back(&types.emplace_back(type.dtype, shape_of(extents_of(type.dims(), sizes))));
  }
  if (node.primitive == Primitive::scatter &&
      types[1].count().offset() > types[0].dim(node.attributes["axis"].integer()).offset()) {
    throw Error("a scatter has more updates than places");
  }
  SizeFacts facts;
  for (const std::string& symbol : symbols_in(graph, condition)) {
    if (const auto found = sizes.find(symbol); found != sizes.end())
      facts.bound(symbol, {found->second, found->second});
  }
  Attributes attributes = node.attributes;
  info(node.primitive).infer(operands, attributes, facts);
}

/// Satisfies the conditions in graph order. A failing one is repaired by changing its newest symbols first, since the
/// fewest earlier conditions depend on those.
class SizeFitter {
 public:
  SizeFitter(const Graph& graph, const SizeValues& fixed, SizeValues& sizes)
      : graph_(graph), fixed_(fixed), sizes_(sizes) {}

  bool run() && {
    const std::vector<Condition> conditions = conditions_of(graph_);
    for (const Condition& condition : conditions) {
      std::vector<std::string> free;
      for (const std::string& symbol : symbols_in(graph_, condition)) {
        conditions_on_[symbol].push_back(&condition);
        if (!fixed_.contains(symbol) && sizes_.contains(symbol)) free.push_back(symbol);
      }
      if (holds(&condition)) continue;
      std::ranges::stable_sort(free, std::greater(),
                               [&](const std::string& symbol) { return conditions_on_[symbol].front(); });
      if (!repair(condition, free)) return false;
    }
    return true;
  }

 private:
  [[nodiscard]] bool holds(const Condition* condition) const {
    try {
      check_condition(graph_, *condition, sizes_);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  /// First the sizes that occur in the condition, since most conditions are equalities. Then their fractions and
  /// multiples, for a size such as `length - 2 * window` that is negative while its symbols are equal. Then small
  /// numbers.
  [[nodiscard]] std::vector<std::int64_t> values_to_try(const Condition& condition) const {
    std::vector<std::int64_t> values;
    const auto add = [&](std::int64_t value) {
      if (value > 0 && std::ranges::count(values, value) == 0) values.push_back(value);
    };
    for (const std::string& symbol : symbols_in(graph_, condition)) {
      if (sizes_.contains(symbol)) add(sizes_.at(symbol));
    }
    for (const Size& size : sizes_in(graph_, condition)) {
      if (const Condition has_value{condition.node, &size}; holds(&has_value)) add(size.evaluate(sizes_));
    }
    const std::vector<std::int64_t> standing = condition.size != nullptr ? values : std::vector<std::int64_t>();
    for (std::int64_t factor = 4; factor <= greatest_factor; factor *= 2) {
      for (const std::int64_t value : standing) {
        add(value / factor);
        if (value <= INT32_MAX) add(value * factor);
      }
    }
    for (std::int64_t value = small_values; value > 0; --value) add(value);
    return values;
  }

  bool repair(const Condition& condition, std::span<const std::string> free) {
    const std::vector<std::int64_t> values = values_to_try(condition);
    trials_ = 0;
    for (int count = 1; count <= 3; ++count) {
      if (change(condition, free, values, count)) return true;
    }
    return false;
  }

  /// Tries each way to change `count` of the symbols.
  bool change(const Condition& condition, std::span<const std::string> symbols, std::span<const std::int64_t> values,
              int count) {
    if (count == 0) {
      const auto still_holds = [&](const std::string& symbol) {
        return std::ranges::all_of(conditions_on_[symbol], [&](const Condition* earlier) { return holds(earlier); });
      };
      return holds(&condition) && std::ranges::all_of(changed_, still_holds);
    }
    for (std::size_t index = 0; index < symbols.size(); ++index) {
      changed_.push_back(symbols[index]);
      std::int64_t& size = sizes_.at(symbols[index]);
      const std::int64_t before = size;
      const bool is_repaired = std::ranges::any_of(values, [&](std::int64_t value) {
        size = value;
        return ++trials_ < most_trials && value != before && allows(symbols[index], value) &&
               change(condition, symbols.subspan(index + 1), values, count - 1);
      });
      changed_.pop_back();
      if (is_repaired) return true;
      size = before;
    }
    return false;
  }

  [[nodiscard]] bool allows(const std::string& symbol, std::int64_t value) const {
    const auto known = graph_.facts.symbols().find(symbol);
    if (known == graph_.facts.symbols().end()) return true;
    const auto& [range, divisor] = known->second;
    return value >= range.least.value_or(0) && value <= range.most.value_or(value) && value % divisor == 0;
  }

  const Graph& graph_;
  const SizeValues& fixed_;
  SizeValues& sizes_;
  std::map<std::string, std::vector<const Condition*>> conditions_on_;  // those met so far
  std::vector<std::string> changed_;
  int trials_ = 0;
};

}  // namespace

void check_sizes(const Graph& graph, const SizeValues& sizes) {
  for (const Condition& condition : conditions_of(graph)) {
    try {
      check_condition(graph, condition, sizes);
    } catch (const Error& error) {
      throw Error(fmt::format("at '{}', {}", printable(display_name(graph, *condition.node)), error.what()));
    }
  }
}

bool fit_sizes(const Graph& graph, const SizeValues& fixed, SizeValues& sizes) {
  SizeValues fitted = sizes;
  if (!SizeFitter(graph, fixed, fitted).run()) return false;
  sizes = std::move(fitted);
  return true;
}

}  // namespace fusible
