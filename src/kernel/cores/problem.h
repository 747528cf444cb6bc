#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "kernel/plan/loop_nest.h"

namespace fusible::kernel {

/// What choosing a tile needs to know of an operand.
struct OperandProfile {
  DType stored = DType::f32;  // of a load. An expression has the type of the arithmetic
  bool along_rows = false;    // whether it lies in memory with its rows adjacent, not its depth
  bool is_load = false;
  bool is_strided = false;  // a load that a tensor map can describe, if its pointer and symbols are aligned
  double bytes = 0;         // these two are for each element
  double instructions = 0;
  bool operator==(const OperandProfile&) const = default;
};

/// How a mask that is a tensor reaches an attention.
enum class MaskUse : std::uint8_t {
  none,
  by_logit,   // a core must read it to know anything of it
  by_square,  // a core may read its `MaskStates` first
};

/// What choosing a tile needs to know of a nest with a core. A symbolic size has a value that is usual for it.
struct Problem {
  double batches = 1;   // each part counts as one
  double matrices = 1;  // how many of the batch have a second operand, or keys, of their own
  double rows = 1;      // M
  double columns = 1;   // N: of one product, or the most of a value's head
  double depth = 1;     // K: likewise of a key's head
  double keys = 0;
  std::int64_t common_columns = 0;  // of a whole launch: the greatest common divisor of its nests' N
  int parts = 1;
  int products = 1;
  std::optional<std::int64_t> most_rows;  // if the variant bounds them
  DType arithmetic = DType::f32;
  DType result = DType::f32;
  std::array<OperandProfile, 3> operands;  // one product has its second twice
  bool is_banded = false;                  // see `find_key_range`
  MaskUse mask = MaskUse::none;
  bool has_bias = false;  // a mask of numbers for each head, which will hide little
  bool has_groups = false;
  bool is_coarse = false;  // all that is stored has 16 bits or fewer
  bool operator==(const Problem&) const = default;

  /// Of the second operands, or of the keys and values: what it must read at least.
  [[nodiscard]] double streamed_bytes() const;
  /// Those, the first operand and the results.
  [[nodiscard]] double moved_bytes() const;
  /// What it takes to write the results of its parts, beyond writing one.
  [[nodiscard]] double partial_microseconds(const Speed& speed) const;
  /// The share of an attention's tiles that no mask is expected to hide.
  [[nodiscard]] double visible_share() const;
};

using Magnitude = std::function<double(const Size&)>;

Problem problem_of(const LoopNest& nest, const Magnitude& magnitude);

/// An operand as lines of adjacent elements.
struct Lines {
  std::size_t inner = 0;  // these two are axes
  std::size_t outer = 0;
  Size stride;
  Shape distances;  // in elements: what must be a multiple of 16 bytes for a tensor map
};

/// None unless the operand has an `offset`, and an axis whose elements are adjacent.
std::optional<Lines> lines_of(const Expressions& exprs, const Operand& operand);

/// Of the operand's own axes, the one along which its largest load is contiguous.
std::optional<std::size_t> contiguous_axis(const Expressions& exprs, const Operand& operand);

}  // namespace fusible::kernel
