// A model does not state how its sizes hang together, such as that a mask is as long as the past and the new tokens.
// So small values are drawn until every node accepts them.
#include <algorithm>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "graph/shapes.h"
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

/// Throws `Error` if the operands do not fit at these sizes.
void check_node(const Graph& graph, const Node& node, const SizeValues& sizes, const SizeFacts& facts) {
  if (node.region) {
    for (const Node& member : node.region->nodes) check_node(graph, member, sizes, facts);
  }
  if (info(node.primitive).family == Family::foreign || node.primitive == Primitive::weight) return;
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
  Attributes attributes = node.attributes;
  info(node.primitive).infer(operands, attributes, facts);
}

}  // namespace

SizeValues invent_sizes(const Graph& graph, const SizeValues& fixed, Random& random) {
  constexpr int most_draws = 500;
  const std::vector<NodeId> nodes = graph.nodes();
  const std::vector<std::string> symbols = size_symbols(graph);
  std::string problem;
  for (int draw = 0; draw < most_draws; ++draw) {
    SizeValues sizes = fixed;
    SizeFacts facts;
    for (const std::string& symbol : symbols) {
      const auto known = graph.facts.symbols().find(symbol);
      const std::int64_t drawn =
          draw_size(known != graph.facts.symbols().end() ? known->second : SymbolFacts(), random);
      const std::int64_t size = sizes.emplace(symbol, drawn).first->second;
      facts.bound(symbol, {size, size});
    }
    try {
      for (const NodeId id : nodes) check_node(graph, graph[id], sizes, facts);
      return sizes;
    } catch (const Error& error) {
      problem = error.what();
    }
  }
  throw Error(fmt::format("found no sizes that fit the graph ({}); give them with --dim or --inputs", problem));
}

}  // namespace fusible::verify
