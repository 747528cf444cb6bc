#include "match/signature.h"

#include <bit>
#include <functional>

#include <boost/unordered/unordered_flat_map.hpp>

#include "graph/scalar.h"
#include "support/hash.h"

namespace fusible {
namespace {

/// Hashes to one bit. The lowest is reserved for casts to quantised types.
std::uint64_t label(std::size_t hash) { return std::uint64_t{2} << ((hash_combine(0, hash) >> 32U) % 63U); }

/// Numbers that agree in bf16 share a label. Adding zero turns -0 into 0.
std::uint64_t number_label(double number) {
  return label(std::bit_cast<std::uint64_t>(round_to(number, DType::bf16) + 0.0) >> 40U);
}

Signature uniform(Signature::Level level) {
  Signature signature;
  signature.levels.fill(level);
  return signature;
}

Signature of_splat(const Node& node) {
  const std::optional<double> number = constant_number(node.attributes["value"]);
  const auto* narrowest = node.attributes["narrowest"].get_if<DType>();
  // Very different literals round to one 8-bit float, so such a constant gets every label.
  const bool coarse = narrowest != nullptr && is_float(*narrowest) && bit_width(*narrowest) < 16;
  return uniform({in_one_word(bit(Primitive::full)), coarse || !number ? ~std::uint64_t{0} : number_label(*number)});
}

}  // namespace

Signature Signature::of(Primitive primitive) { return uniform({in_one_word(bit(primitive)), 0}); }

Signature Signature::of_foreign(std::string_view op) {
  return uniform({in_one_word(bit(Primitive::opaque)), label(std::hash<std::string_view>()(op))});
}

Signature Signature::of_cast_to(DType to) {
  const bool is_code = to != DType::boolean && bit_width(to) <= 8;
  return uniform({in_one_word(bit(Primitive::cast)), is_code ? std::uint64_t{1} : 0});
}

Signature Signature::of_literal(double literal) {
  std::uint64_t labels = number_label(literal);
  for (const DType dtype : {DType::f32, DType::f16}) labels &= number_label(round_to(literal, dtype));
  return uniform({in_one_word(bit(Primitive::full)), labels});
}

void Signature::add_operand(Primitive reader, const Signature& operand) {
  const PrimitiveSet free = skippable | (chainable & operand.levels[0].primitives);
  const std::size_t distance = (bit(reader) & free) != 0 ? 0 : 1;
  for (std::size_t i = distance; i < depth; ++i) {
    levels[i].primitives |= operand.levels[i - distance].primitives;
    levels[i].labels |= operand.levels[i - distance].labels;
  }
}

void Signature::intersect(const Signature& other) {
  for (std::size_t i = 0; i < depth; ++i) {
    levels[i].primitives &= other.levels[i].primitives;
    levels[i].labels &= other.levels[i].labels;
  }
}

bool Signature::nearly_covers(const Signature& needs, std::size_t slack) const {
  const auto missing = [&](std::size_t further) {
    Level lacks;
    for (std::size_t i = 0; i + further < depth; ++i) {
      lacks.primitives |= needs.levels[i].primitives & ~levels[i + further].primitives;
      lacks.labels |= needs.levels[i].labels & ~levels[i + further].labels;
    }
    return lacks;
  };
  const Level in_place = missing(slack);
  const bool one_differs = std::popcount(in_place.primitives & ~in_one_word(bit(Primitive::full))) <= 1 &&
                           std::popcount(in_place.labels) <= 1;
  if (one_differs) return true;
  // One extra node inside a sum or product splits it in two, and so adds 2 to the distance of what lies beyond.
  const Level moved = missing(slack + 2);
  return (moved.primitives & ~chainable) == 0 && moved.labels == 0;
}

std::size_t Signature::hash() const {
  std::size_t hash = 0;
  for (const Level& level : levels) hash = hash_combine(hash, level.primitives ^ std::rotl(level.labels, 17));
  return hash;
}

Signatures::Signatures(const Graph& graph, std::span<const NodeId> order)
    : distinct_(1), numbers_(graph.value_slots()) {
  boost::unordered_flat_map<Signature, std::uint32_t, decltype([](const Signature& it) { return it.hash(); })> known;
  for (const NodeId id : order) {
    const Node& node = graph[id];
    Signature signature = node.primitive == Primitive::full     ? of_splat(node)
                          : node.primitive == Primitive::opaque ? Signature::of_foreign(node.op)
                          : node.primitive == Primitive::cast ? Signature::of_cast_to(graph.type(node.outputs[0]).dtype)
                                                              : Signature::of(node.primitive);
    for (const ValueId input : node.inputs) {
      if (input) signature.add_operand(node.primitive, (*this)[input]);
    }
    const auto [entry, is_new] = known.try_emplace(signature, distinct_.size());
    if (is_new) distinct_.push_back(signature);
    for (const ValueId output : node.outputs) numbers_[output.index] = entry->second;
  }
}

}  // namespace fusible
