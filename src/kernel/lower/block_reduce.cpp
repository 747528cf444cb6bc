#include "kernel/lower/block_reduce.h"

#include <algorithm>
#include <bit>

namespace fusible::kernel {
namespace {

Code shuffled(Code value, int distance) {
  return apply(Op::shuffle_xor, {value, value.emitter->integer(DType::u32, distance)});
}

Code join_in_pairs(Join join, std::vector<Code> values) {
  for (std::size_t distance = 1; distance < values.size(); distance *= 2) {
    for (std::size_t i = 0; i + distance < values.size(); i += 2 * distance)
      values[i] = join(values[i], values[i + distance]);
  }
  return values[0];
}

}  // namespace

Code join_lanes(Join join, Code value) {
  for (int half = value.lanes() / 2; half > 0; half /= 2) {
    const Code low = value.slice(0, half);
    value = join(low, value.slice(half, half));
  }
  return value;
}

// Each axis is up to two digits of a thread's index: one within a wave, and one across waves.
BlockReduce::Post BlockReduce::lay_out(AxisSet axes) const {
  const int wave = emitter_->machine().wave_size;
  const Code zero = emitter_->integer(DType::u32, 0);
  Post post{.rank = zero, .group = zero, .partner = zero};
  const auto add_digit = [&](int stride, int count, bool is_joined) {
    if (count == 1) return;
    const Code own = emitter_->thread() / stride % count;
    if (!is_joined) {
      post.group = post.group + own * std::exchange(post.groups, post.groups * count);
      post.has_groups_in_wave |= stride < wave;
    } else if (stride >= wave) {
      post.partner = post.partner + own * std::exchange(post.partners, post.partners * count);
    } else {
      post.rank = post.rank + own * (1 << post.distances.size());
      for (int distance = stride; distance < stride * count; distance *= 2) post.distances.push_back(distance);
    }
  };
  for (const std::size_t axis : schedule_->order) {
    const Split& split = schedule_->splits[axis];
    const int within = contains(axes, axis) ? std::clamp(wave / split.thread_stride, 1, split.threads) : split.threads;
    add_digit(split.thread_stride, within, contains(axes, axis));
    add_digit(split.thread_stride * within, split.threads / within, true);
  }
  return post;
}

// What the threads of a wave read at once lies side by side.
Address BlockReduce::slot(const Post& post, std::size_t value, Code partner, Code guard) const {
  const Type type = post.values[value].total.type();
  const Code own = post.has_groups_in_wave ? post.group + partner * post.groups : post.group * post.partners + partner;
  return {.is_shared = true,
          .array = post.array,
          .offset = ((own.to(DType::i32) + 1.0 * value * post.groups * post.partners) * type.lanes).var,
          .guard = guard.var,
          .alignment = std::min(type.lanes * bit_width(type.dtype) / 8, 16)};
}

void BlockReduce::post(const std::vector<Code>& values, Join join, Code identity, AxisSet axes, bool wants_before) {
  Post& post = posts_.emplace_back(lay_out(axes));
  post.join = join;
  post.identity = identity;
  for (const Code value : values) {
    auto& [total, before] = post.values.emplace_back(value, wants_before ? identity : Code{});
    for (const int distance : post.distances) {
      const Code other = shuffled(total, distance);
      if (before) before = select(equal(emitter_->thread() & distance, 0), before, join(other, before));
      total = join(total, other);
    }
  }
  if (post.partners == 1) return;
  const int count = static_cast<int>(values.size()) * post.groups * post.partners * values[0].lanes();
  post.array = emitter_->shared_array(values[0].dtype(), count);
  const Code is_used = schedule_->threads < threads_ ? emitter_->thread() < schedule_->threads : Code{};
  const Code writes = both(is_used, post.distances.empty() ? Code{} : equal(post.rank, 0));
  for (std::size_t i = 0; i < values.size(); ++i)
    emitter_->write(post.values[i].total, slot(post, i, post.partner, writes));
}

// Where there are many waves, the threads that shuffle together each read a few and shuffle again.
BlockReduce::Joined BlockReduce::across_waves(const Post& post, std::size_t value) {
  const auto shuffles = static_cast<int>(post.distances.size());
  const int share = std::max(static_cast<int>(std::bit_ceil(static_cast<unsigned>(post.partners))) >> shuffles, 1);
  const bool is_shared_out = post.partners > share + 3 * shuffles;
  const Joined& own = post.values[value];
  std::vector<Code> all;
  std::vector<Code> earlier;
  for (int i = 0; i < (is_shared_out ? share : post.partners); ++i) {
    const Code partner = is_shared_out ? post.rank * share + i : post.rank.like(i);
    const Code exists = is_shared_out && share << shuffles > post.partners ? partner < post.partners : Code{};
    const Code read = emitter_->read(own.total.type(), slot(post, value, partner, exists));
    all.push_back(exists ? select(exists, read, post.identity) : read);
    if (own.before) earlier.push_back(select(partner < post.partner, read, post.identity));
  }
  const auto join = [&](const std::vector<Code>& values) {
    Code total = join_in_pairs(post.join, values);
    for (int i = 0; is_shared_out && i < shuffles; ++i) total = post.join(total, shuffled(total, post.distances[i]));
    return total;
  };
  return {join(all), own.before ? post.join(join(earlier), own.before) : Code{}};
}

std::vector<std::vector<BlockReduce::Joined>> BlockReduce::collect() {
  std::vector<std::size_t> arrays;
  for (const Post& post : posts_) {
    if (post.partners > 1) arrays.push_back(post.array);
  }
  if (!arrays.empty()) emitter_->barrier(arrays);
  std::vector<std::vector<Joined>> results;
  for (const Post& post : posts_) {
    std::vector<Joined>& joined = results.emplace_back(post.values);
    for (std::size_t i = 0; post.partners > 1 && i < joined.size(); ++i) joined[i] = across_waves(post, i);
  }
  // The next turn of a loop writes the same arrays.
  if (!arrays.empty() && emitter_->is_in_loop()) emitter_->barrier();
  return results;
}

}  // namespace fusible::kernel
