#pragma once

#include <cstddef>
#include <vector>

#include "kernel/ir/emitter.h"
#include "kernel/math/join.h"
#include "kernel/schedule/schedule.h"

namespace fusible::kernel {

/// Joins the lanes of a vector, as a tree.
Code join_lanes(Join join, Code value);

/// Joins values over the threads that differ only on some axes: by shuffles within a wave, and then through shared
/// memory. Neighbours pair up first, wherever they lie, so the bits do not depend on where a wave ends.
///
/// Every thread of the block posts its values, waits, and then collects. All that is posted shares one barrier.
class BlockReduce {
 public:
  struct Joined {
    Code total;   // the same in every thread
    Code before;  // of the threads before this one, if that was asked for
  };

  /// `threads` is the size of a block.
  BlockReduce(Emitter& emitter, const Schedule& schedule, int threads)
      : emitter_(&emitter), schedule_(&schedule), threads_(threads) {}

  void post(const std::vector<Code>& values, Join join, Code identity, AxisSet axes, bool wants_before);
  /// For each post in turn.
  std::vector<std::vector<Joined>> collect();

 private:
  struct Post {
    std::vector<Joined> values;
    Join join = Op::add;
    Code identity;
    std::vector<int> distances;  // of the shuffles
    Code rank;                   // among the threads that those join
    Code group;                  // which of the block's results the thread has
    Code partner;                // which of the waves that meet on it
    int groups = 1;
    int partners = 1;
    bool has_groups_in_wave = false;
    std::size_t array = 0;
  };

  [[nodiscard]] Post lay_out(AxisSet axes) const;
  [[nodiscard]] Address slot(const Post& post, std::size_t value, Code partner, Code guard) const;
  Joined across_waves(const Post& post, std::size_t value);

  Emitter* emitter_;
  const Schedule* schedule_;
  int threads_;
  std::vector<Post> posts_;
};

}  // namespace fusible::kernel
