#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernel/ir/ir.h"

namespace fusible::kernel {

/// What a variant takes for granted of its launches. Each answer that the facts do not prove joins the program's guard.
///
/// Given the sizes of a launch, every answer is the true one for those. Without them it hopes that sizes divide
/// evenly, and bounds none.
class Assumptions {
 public:
  Assumptions(Program& program, const SizeFacts& facts, std::optional<SizeValues> sizes, bool pointers_are_aligned)
      : program_(&program), facts_(&facts), sizes_(std::move(sizes)), pointers_are_aligned_(pointers_are_aligned) {}

  /// From now on only what is proved holds, so that one variant serves all sizes and addresses.
  void stop_assuming() { may_assume_ = false; }

  bool divides(std::int64_t divisor, const Size& size);
  /// Likewise, but it does not merely hope.
  bool surely_divides(std::int64_t divisor, const Size& size);
  bool equal(const Size& a, const Size& b);
  bool aligned(std::size_t buffer, int bytes);
  /// No variant serves a launch in which it does not hold.
  void require_below(const Size& size, std::int64_t limit) { require_zero(facts_->simplify(floor_div(size, limit))); }

  /// Which range holds the size: up to `first`, up to `first * ratio` and so on, or beyond `last`.
  SizeRange range(const Size& size, std::int64_t first, std::int64_t last, std::int64_t ratio = 2);
  bool exceeds(const Size& size, std::int64_t limit) { return range(size, limit, limit).least > limit; }

  /// Notes the symbols of a short extent. No range serves those well: rows of 3 and of 4 lie quite differently in
  /// vectors.
  void prefer_exact(const Size& extent);
  [[nodiscard]] const SizeValues& preferred_exact() const { return exact_; }

  /// Whether the sizes of a launch would have made for another answer.
  [[nodiscard]] bool wanted_sizes() const { return wanted_sizes_; }

 private:
  bool is_zero(const Size& size);
  void require_zero(const Size& size);

  Program* program_;
  const SizeFacts* facts_;
  std::optional<SizeValues> sizes_;
  bool pointers_are_aligned_;
  SizeValues exact_;
  bool may_assume_ = true;
  bool wanted_sizes_ = false;
};

}  // namespace fusible::kernel
