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

/// The set in one word, for a signature. The last primitives share their bits with rare ones: `matmul` with
/// `logical_xor`.
constexpr std::uint64_t in_one_word(PrimitiveSet set) {
  constexpr int shift = static_cast<int>(Primitive::logical_xor) - (static_cast<int>(Primitive::matmul) - 64);
  return static_cast<std::uint64_t>(set) | static_cast<std::uint64_t>(set >> 64) << shift;
}

/// The views that a `fuse` rule looks through.
constexpr PrimitiveSet skippable =
    bit(Primitive::cast) | bit(Primitive::reshape) | bit(Primitive::broadcast) | bit(Primitive::transpose);
/// The operators whose trees a `fuse` rule regroups.
constexpr PrimitiveSet chainable = bit(Primitive::add) | bit(Primitive::mul);

/// What lies within each distance upstream of a value, or must lie there for a pattern to fit. Testing one against
/// the other rules out most attempts in a few instructions. A skippable view or a link of a chain adds no distance,
/// so the test holds however the matcher skips and regroups.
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
  /// A cast to a type of codes: most casts are not, so this rules out much.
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
