#include <utility>

#include <fmt/format.h>

#include "eval/evaluate.h"
#include "fusible/diagnostic.h"
#include "graph/shapes.h"
#include "support/text.h"

namespace fusible {
namespace {

/// The size with the symbols that have values filled in.
Size with_known(const Size& size, const SizeValues& values) {
  return size.is_constant() ? size : size.substitute({values.begin(), values.end()});
}

/// Binds the one symbol of a size such as `t` or `2 * t + 1`, and says whether it did.
bool solve(const Size& size, std::int64_t extent, SizeValues& values) {
  const Size rest = with_known(size, values);
  if (rest.terms().size() != 1) return false;
  const SizeTerm& term = rest.terms().front();
  if (term.factors.size() != 1 || term.factors.front().kind != SizeAtom::Kind::symbol) return false;
  values.emplace(term.factors.front().name, (extent - rest.offset()) / term.coefficient);
  return true;
}

[[noreturn]] void throw_mismatch(const Value& input, const Tensor& given, const std::string& detail = {}) {
  throw Error(fmt::format("the input '{}' must be {}{}, but is {}{}", printable(input.name),
                          printable(to_string(input.type)), printable(detail), to_string(given.dtype()),
                          shape_text(shape_of(given.shape()))));
}

void check_kind(const Value& input, const Tensor& given) {
  const TensorType& type = input.type;
  if (given.dtype() == DType::unknown) throw Error(fmt::format("the input '{}' is missing", printable(input.name)));
  if ((type.dtype != DType::unknown && type.dtype != given.dtype()) ||
      (type.shape && type.shape->size() != given.shape().size())) {
    throw_mismatch(input, given);
  }
}

std::string facts_text(const std::string& symbol, const SymbolFacts& facts) {
  std::string text = fmt::format(" with {} >= {}", symbol, facts.range.least.value_or(0));
  if (facts.range.most) text += fmt::format(" and {} <= {}", symbol, *facts.range.most);
  if (facts.divisor > 1) text += fmt::format(" and {} % {} == 0", symbol, facts.divisor);
  return text;
}

void check_size(const Graph& graph, const Value& input, const Tensor& given, std::size_t axis,
                const SizeValues& values) {
  const Size& size = input.type.dims()[axis];
  const Size expected = with_known(size, values);
  if (expected.is_constant() && expected != given.shape()[axis]) {
    throw_mismatch(input, given,
                   size.is_constant() ? "" : fmt::format(" with {} = {}", to_string(size), expected.offset()));
  }
  for (const std::string& symbol : size.symbols()) {
    const auto value = values.find(symbol);
    if (value == values.end()) continue;
    const auto known = graph.facts.symbols().find(symbol);
    const SymbolFacts facts = known != graph.facts.symbols().end() ? known->second : SymbolFacts();
    if (value->second < facts.range.least || value->second > facts.range.most.value_or(INT64_MAX) ||
        value->second % facts.divisor != 0) {
      throw_mismatch(input, given, facts_text(symbol, facts));
    }
  }
}

}  // namespace

SizeValues bind_sizes(const Graph& graph, std::span<const Tensor> inputs, SizeValues known) {
  if (inputs.size() != graph.inputs().size()) {
    throw Error(fmt::format("the graph takes {}, but got {}", counted(graph.inputs().size(), "input"), inputs.size()));
  }
  const auto for_each_size = [&](const std::function<void(const Value&, const Tensor&, std::size_t)>& visit) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Value& input = graph[graph.inputs()[i].value];
      check_kind(input, inputs[i]);
      for (std::size_t axis = 0; input.type.shape && axis < input.type.shape->size(); ++axis) {
        visit(input, inputs[i], axis);
      }
    }
  };
  for (bool progress = true; std::exchange(progress, false);) {
    for_each_size([&](const Value& input, const Tensor& given, std::size_t axis) {
      progress |= solve(input.type.dims()[axis], given.shape()[axis], known);
    });
  }
  for_each_size(
      [&](const Value& input, const Tensor& given, std::size_t axis) { check_size(graph, input, given, axis, known); });
  return known;
}

}  // namespace fusible
