#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "kernel/index/assumptions.h"
#include "kernel/ir/emitter.h"
#include "kernel/schedule/schedule.h"

namespace fusible::kernel {

/// Where a core has put the code, in place of the block's and the thread's own indices.
struct Window {
  std::map<std::size_t, Code> starts;  // by axis, each a multiple of its split's tile. The other axes stand at 0
  Code thread;
  AxisSet overhanging = 0;  // the axes on which the start itself may be past the extent
  AxisSet zeroed = 0;       // those past whose extent a value is 0
  bool prefetches = false;
};

/// Where a thread stands on each axis of a loop nest as its code is generated, and the arithmetic on indices there.
class Coordinates {
 public:
  /// Gives the code for an atom that is no axis.
  using Atoms = std::function<Code(ExprId)>;

  /// `block` counts within the nest, and `threads` is the size of a block.
  Coordinates(const LoopNest& nest, const Schedule& schedule, Emitter& emitter, Assumptions& assumptions, Code block,
              const Window* window, int threads, Atoms atoms);

  using AroundRun = std::function<void(const std::function<void()>&)>;

  /// Of the axes, the one whose loop is outermost.
  [[nodiscard]] std::size_t outermost(AxisSet axes) const;
  /// Emits the axis's loop. With `around_run` it is cut into runs of a few steps, and that is given each run to emit.
  void loop(std::size_t axis, const std::function<void()>& body, const AroundRun& around_run = {});
  /// Emits the body for each step and unrolled lane on the axes, within the present turn of their loops.
  void for_each(AxisSet axes, const std::function<void()>& body);

  /// Equal wherever the axes stand at the same place, or in the same turn.
  [[nodiscard]] std::vector<std::int64_t> key(AxisSet axes) const;
  [[nodiscard]] std::vector<std::int64_t> turn_key(AxisSet axes) const;
  [[nodiscard]] int unrolled_lane(std::size_t axis) const { return places_[axis].lane; }
  [[nodiscard]] Code block_start(std::size_t axis) const { return block_starts_[axis]; }
  /// That of the innermost loop over one of the axes.
  [[nodiscard]] std::size_t depth(AxisSet axes) const;
  /// That no coordinate on the axes passes its extent, or none if none can.
  [[nodiscard]] Code inside(AxisSet axes) const;
  /// That this thread is the first of those that differ only off the axes, or none if it is the only one.
  Code leads(AxisSet axes);
  /// Likewise among the threads of all blocks, and never none.
  Code leads_grid(AxisSet axes);
  /// How far the first lane is from where the block or the window starts on the axis: i32.
  [[nodiscard]] Code from_start(std::size_t axis) const;
  /// The thread's own index on the axis: u32.
  Code thread_on(std::size_t axis);

  /// The index with what is known here filled in.
  Index settle(const Index& index);
  /// For a settled index, how far apart its lanes are, if evenly.
  [[nodiscard]] std::optional<Size> lane_stride(const Index& index) const;
  /// The largest power of two, up to `limit`, that divides a settled index in its first lane. On `whole_lanes`
  /// the index has been moved back to the first of the unrolled lanes.
  int divisor(const Index& index, int limit, AxisSet whole_lanes = 0);
  /// A settled index as i64, in the first lane or in every one. The first needs evenly spaced lanes.
  Code first_lane(const Index& index) { return sum(index, false).to(DType::i64); }
  Code every_lane(const Index& index) { return sum(index, true).to(DType::i64); }
  Code below(const Index& index, const Size& size);

 private:
  struct Place {
    Code turn;                // the first thread's first coordinate in this turn of the loop
    Code start;               // this thread's
    std::int64_t offset = 0;  // from there to this step and unrolled lane
    int lane = 0;
    Code inside;
  };

  [[nodiscard]] Code thread() const { return thread_ ? thread_ : emitter_->thread(); }
  void place_block(Code block);
  [[nodiscard]] double most_extent(std::size_t axis) const;
  Code sum(const Index& index, bool every_lane);
  [[nodiscard]] bool is_vector(ExprId atom) const;
  [[nodiscard]] DType coordinate_type(std::size_t axis) const;
  Code inside_extent(std::size_t axis, Code start, std::int64_t offset, int lane);

  const Expressions* exprs_;
  const Schedule* schedule_;
  Emitter* emitter_;
  Assumptions* assumptions_;
  Code thread_;  // none for the thread's own index
  AxisSet overhanging_ = 0;
  int threads_;
  Atoms atoms_;
  std::vector<std::size_t> loop_order_;
  std::vector<Code> block_starts_;  // of each axis
  std::vector<Place> places_;
};

}  // namespace fusible::kernel
