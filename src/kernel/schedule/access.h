#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernel/schedule/schedule.h"

namespace fusible::kernel {

/// A load or a store of a loop nest, and how it lies in memory.
struct Access {
  std::size_t buffer = 0;
  int bytes = 1;  // of an element
  const Index* offset = nullptr;
  ExprId load;                   // or none
  const Store* store = nullptr;  // or null
  AxisSet axes = 0;              // that its offset depends on
  AxisSet irregular = 0;         // those on which that is no stride, as behind a gather
  AxisSet guarded = 0;           // those that its guard depends on
  bool is_affine = true;         // strides alone give its offset. A scalar index spoils that, though it has no axis
  /// The axis of stride 1, and those that continue it with no gap.
  std::vector<std::size_t> contiguous;

  [[nodiscard]] bool can_be_staged() const {
    return !contiguous.empty() && is_affine && (store == nullptr || !store->guard);
  }
};

/// The loads, and then the stores. They refer to the nest.
std::vector<Access> accesses_of(const LoopNest& nest, std::span<const Buffer> buffers);

/// What a block touches of an access in one turn: runs of adjacent elements.
struct Runs {
  std::size_t inner_axes = 0;  // how many of `Access::contiguous` lie within a run
  int length = 1;
  int count = 1;
  int pitch = 1;  // from one run to the next in shared memory, with room to start at any element of a vector

  [[nodiscard]] int shared_elements() const { return count * pitch; }
};

Runs runs_of(const Access& access, const Schedule& schedule, const Expressions& exprs, const Machine& machine);

/// The coordinates that a block's turn really has on an axis, at most.
int tile_within_extent(const Schedule& schedule, const Expressions& exprs, std::size_t axis);

/// The axis whose unrolled lanes are adjacent in memory, if the vector's lanes are not. A thread then moves its
/// elements along that axis, and transposes them in registers.
std::optional<std::size_t> transposing_axis(const Access& access, const Schedule& schedule);

}  // namespace fusible::kernel
