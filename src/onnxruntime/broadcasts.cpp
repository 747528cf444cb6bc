#include "onnxruntime/broadcasts.h"

#include <algorithm>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "support/text.h"

namespace fusible::ort {
namespace {

/// Replaces `size` from now on, if it is a lone symbol of which the replacement does not depend.
bool eliminate(const Size& size, const Size& replacement, Substitution& substitution) {
  const Size from = size.substitute(substitution);
  const Size to = replacement.substitute(substitution);
  const std::string* symbol = from.as_symbol();
  if (symbol == nullptr || std::ranges::count(to.symbols(), *symbol) > 0) return false;
  for (auto& [name, earlier] : substitution) earlier = earlier.substitute({{*symbol, to}});
  substitution.emplace(*symbol, to);
  return true;
}

void equate(const Size& a, const Size& b, Substitution& substitution) {
  if (!eliminate(b, a, substitution)) eliminate(a, b, substitution);
}

Datum substituted(const Datum& datum, const Substitution& substitution) {
  if (const Size* size = datum.get_if<Size>()) return size->substitute(substitution);
  if (datum.get_if<Datum::List>() == nullptr) return datum;
  Datum::List items;
  for (const Datum& item : datum.list()) items.push_back(substituted(item, substitution));
  return items;
}

}  // namespace

Broadcasts::Broadcasts(const Graph& region) {
  for (const GraphInput& input : region.inputs()) {
    for (const Size& size : region.type(input.value).dims()) add_within(size);
  }
  for (const NodeId id : region.nodes()) {
    const Node& node = region[id];
    const TensorType& result = region.type(node.outputs.front());
    for (const Size& size : result.dims()) add_within(size);
    const bool is_product = node.primitive == Primitive::matmul;
    if (info(node.primitive).family != Family::pointwise && node.primitive != Primitive::broadcast && !is_product)
      continue;
    for (const ValueId input : node.inputs) {
      const TensorType& operand = region.type(input);
      const int rank = std::min(operand.rank(), result.rank());
      for (int back = is_product ? 3 : 1; back <= rank; ++back) add(result.dim(-back), operand.dim(-back));
    }
  }
}

void Broadcasts::add(const Size& a, const Size& b) {
  if (a != b && a != 1 && b != 1 && std::ranges::count(pairs_, std::pair(a, b)) == 0) pairs_.emplace_back(a, b);
}

void Broadcasts::add_within(const Size& size) {
  for (const SizeTerm& term : size.terms()) {
    for (const SizeAtom& atom : term.factors) {
      for (const Size& operand : atom.operands) add_within(operand);
      if (atom.kind == SizeAtom::Kind::broadcast) add(atom.operands[0], atom.operands[1]);
    }
  }
}

Substitution Broadcasts::settle(const SizeValues& sizes) const {
  Substitution substitution;
  for (const auto& [a, b] : pairs_) {
    const std::int64_t first = a.evaluate(sizes);
    const std::int64_t second = b.evaluate(sizes);
    if (first == second) {
      equate(a, b, substitution);
    } else if (first == 1 || second == 1) {
      eliminate(first == 1 ? a : b, 1, substitution);
    } else {
      throw Error(printable(fmt::format("axes of length {} ({}) and {} ({}) do not broadcast", first, to_string(a),
                                        second, to_string(b))));
    }
  }
  return substitution;
}

Substitution Broadcasts::usual() const {
  Substitution substitution;
  for (const auto& [a, b] : pairs_) equate(a, b, substitution);
  return substitution;
}

Graph substituted(const Graph& region, const Substitution& substitution) {
  Graph graph = region;
  for (ValueId value{0}; value.index < graph.value_slots(); ++value.index) {
    TensorType type = graph.type(value);
    if (!type.shape) continue;
    for (Size& size : *type.shape) size = size.substitute(substitution);
    graph.set_type(value, std::move(type));
  }
  for (const NodeId id : region.nodes()) {
    Node node = region[id];
    for (const auto& [name, datum] : region[id].attributes) node.attributes.set(name, substituted(datum, substitution));
    graph.insert(std::move(node), id);
    graph.remove(id);
  }
  return graph;
}

}  // namespace fusible::ort
