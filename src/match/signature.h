#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

using PrimitiveSet = __uint128_t;
static_assert(static_cast<unsigned>(Primitive::region) < 128);

constexpr PrimitiveSet bit(Primitive primitive) { return PrimitiveSet{1} << static_cast<unsigned>(primitive); }

/// Folds the set into 64 bits. Primitives past the 64th share bits with rare ones, such as `matmul` with `logical_xor`,
/// which can only cause false positives.
constexpr std::uint64_t in_one_word(PrimitiveSet set) {
  constexpr int shift = static_cast<int>(Primitive::logical_xor) - (static_cast<int>(Primitive::matmul) - 64);
  return static_cast<std::uint64_t>(set) | static_cast<std::uint64_t>(set >> 64) << shift;
}

/// The views that a `fuse` rule looks through.
constexpr PrimitiveSet skippable =
    bit(Primitive::cast) | bit(Primitive::reshape) | bit(Primitive::broadcast) | bit(Primitive::transpose);
/// The operators that a `fuse` rule reassociates.
constexpr PrimitiveSet chainable = bit(Primitive::add) | bit(Primitive::mul);

/// A Bloom filter, for each distance, of the primitives and constants within that distance upstream of a value. A
/// pattern has one too, of what it requires: `exp(x - y)` needs `exp` at 0 and `sub` within 1. A subset test then
/// rejects most attempts in a few instructions. Skippable views and nested sums or products add no distance, so there
/// are no false negatives however the matcher skips and reassociates.
struct Signature {
  static constexpr std::size_t depth = 6;
  struct Level {
    std::uint64_t primitives = 0;  // see `in_one_word`
    std::uint64_t labels = 0;      // constants and foreign operators, each hashed to a bit
    bool operator==(const Level&) const = default;
  };
  std::array<Level, depth> levels{};

  static Signature of(Primitive primitive);
  static Signature of_foreign(std::string_view op);
  /// A cast to a quantised type, of 8 bits or fewer, has a label of its own. Few casts are such, so it filters well.
  static Signature of_cast_to(DType to);
  /// What every constant that equals the literal has.
  static Signature of_literal(double literal);

  void add_operand(Primitive reader, const Signature& operand);
  void intersect(const Signature& other);

  /// With `slack`, what `needs` asks for may be that much further away.
  [[nodiscard]] bool covers(const Signature& needs, std::size_t slack = 0) const {
    std::uint64_t missing = 0;
    for (std::size_t i = 0; i + slack < depth; ++i) {
      missing |= needs.levels[i].primitives & ~levels[i + slack].primitives;
      missing |= needs.levels[i].labels & ~levels[i + slack].labels;
    }
    return missing == 0;
  }

  /// Whether it might cover `needs` but for one node: another operator or constant, one too few or one too many.
  [[nodiscard]] bool nearly_covers(const Signature& needs, std::size_t slack = 0) const;

  [[nodiscard]] std::size_t hash() const;
  bool operator==(const Signature&) const = default;
};

/// The signature of each value of a graph. A model has few distinct ones, and each has a number.
class Signatures {
 public:
  Signatures() = default;
  Signatures(const Graph& graph, std::span<const NodeId> order);

  [[nodiscard]] const Signature& operator[](ValueId value) const { return distinct_[number(value)]; }
  [[nodiscard]] std::uint32_t number(ValueId value) const { return numbers_[value.index]; }
  [[nodiscard]] std::size_t distinct() const { return distinct_.size(); }

 private:
  std::vector<Signature> distinct_;
  std::vector<std::uint32_t> numbers_;  // by value
};

}  // namespace fusible
