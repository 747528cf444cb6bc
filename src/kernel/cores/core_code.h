#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "kernel/cores/problem.h"
#include "kernel/lower/lower.h"

namespace fusible::kernel {

/// Where a block's tile starts.
struct Place {
  Code batch;
  Code row;
  Code column;
};

/// Adjacent rows and depths of an operand, which one thread reads together. Both counts are powers of two.
struct Patch {
  int rows = 1;
  int depth = 1;
  bool may_pass_rows = true;   // it may lie past the end of the rows, where it holds anything
  bool may_pass_depth = true;  // or of the depth, where it is 0
  bool prefetches = false;     // see `Read::prefetches`
};

/// The elements of a patch.
class Elements {
 public:
  Elements(DType dtype, int depth) : dtype_(dtype), depth_(depth) {}

  /// A vector of those in each of the `rows` at `count` depths from `first` on, in the stored form of the type.
  [[nodiscard]] Code take(const std::vector<int>& rows, int first, int count) const;
  [[nodiscard]] Code all() const;

 private:
  friend class CoreCode;
  DType dtype_;
  int depth_;
  std::vector<Code> pieces_;  // in that form, or yet to be narrowed
  std::vector<int> lanes_;    // of each element, row by row, in the pieces laid end to end
};

/// What every core asks of the generator: a nest's expressions and stores, at a place that the core has chosen.
class CoreCode {
 public:
  /// The f32 value of one of `CoreUse::results`, by its number, at a row and column that count from the tile's start.
  /// A peak is that of `logits`.
  using Results = std::function<Code(int which, Code row, Code column)>;

  CoreCode(const LoopNest& nest, const Problem& problem, const Program& program, Assumptions& assumptions,
           Emitter& emitter)
      : nest_(&nest), problem_(problem), program_(&program), assumptions_(&assumptions), emitter_(&emitter) {}

  [[nodiscard]] Emitter& emitter() const { return *emitter_; }
  [[nodiscard]] const Expressions& exprs() const { return nest_->exprs; }
  [[nodiscard]] const CoreUse& use() const { return *nest_->core; }
  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const Buffer& buffer(std::size_t index) const { return program_->buffers[index]; }

  [[nodiscard]] const Size& extent(std::size_t axis) const { return exprs().axes[axis].extent; }
  [[nodiscard]] Size batches() const;
  /// A depth of several axes counts as one. Each but the outermost is padded, so that no patch straddles its end.
  [[nodiscard]] Size depth(std::size_t operand) const;
  /// A bound on the depth of an attention's first product.
  [[nodiscard]] int most_head() const { return static_cast<int>(exprs().facts().range(depth(0)).most.value()); }
  [[nodiscard]] Size blocks(const Tile& tile) const;
  [[nodiscard]] bool divides(int divisor, const Size& size) const {
    return exprs().facts().divides(divisor, size) == Truth::yes;
  }

  /// As an i32.
  [[nodiscard]] Code size(const Size& size) const { return emitter_->size(size).to(DType::i32); }
  /// Blocks run through the rows, then the columns, then the batch.
  [[nodiscard]] Place place(const Tile& tile, Code block) const;
  /// An i32 that depends on the batch and the row at most. The row must exist.
  Code integer(ExprId id, Code batch, Code row = {}, DType dtype = DType::i32);
  /// The row and the depth are multiples of the patch's. It has at most 32 depths.
  Elements elements(std::size_t operand, const Patch& patch, DType dtype, Code batch, Code row, Code depth);
  /// Of as many keys as `scores` has lanes, with the masks or `SoftmaxUse::unmasked`. The row must exist.
  Code logits(ExprId logit, Code scores, Code batch, Code row, Code key, bool may_pass_keys, bool prefetches = false);
  /// The `MaskState` of so many keys, as i32. The row must exist.
  Code mask_states(int lanes, Code batch, Code row, Code key, bool may_pass_keys);
  /// The stores of a tile, whose first column must exist. `thread` counts up to `threads`. Unless `is_aligned`, its
  /// first row may be any, even past the end.
  void epilogue(Split rows, Split columns, const Place& at, bool is_aligned, Code thread, int threads,
                const Results& results);

 private:
  [[nodiscard]] Shape padded_depths(const Operand& operand) const;
  [[nodiscard]] Size row_tiles(const Tile& tile) const;
  [[nodiscard]] Window window_at(Code batch) const;
  [[nodiscard]] Schedule schedule(std::size_t inner, const Split& split) const;
  [[nodiscard]] LoweringOptions options(const Window& window) const;
  Code along_keys(ExprId id, DType dtype, Code scores, int lanes, const Place& at, bool may_pass_keys, bool prefetches);
  Code value(ExprId id, DType dtype, const Schedule& schedule, const LoweringOptions& options);

  const LoopNest* nest_;
  Problem problem_;
  const Program* program_;
  Assumptions* assumptions_;
  Emitter* emitter_;
};

}  // namespace fusible::kernel
