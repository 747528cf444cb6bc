#include "kernel/schedule/schedule.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "fusible/diagnostic.h"
#include "kernel/ir/round_up.h"
#include "support/text.h"

namespace fusible::kernel {
namespace {

constexpr int most_parsed_count = 1 << 20;

class ScheduleParser {
 public:
  ScheduleParser(std::string_view text, const LoopNest& nest) : text_(text), rest_(text), nest_(&nest) {}

  Schedule run() && {
    schedule_.splits.resize(nest_->exprs.axes.size());
    while (take("i")) axis();
    if (take("staged=")) {
      for (bool more = true; more; more = take(",")) schedule_.staged.push_back(number(0));
    }
    schedule_.is_reversed = take("reversed");
    if (!rest_.empty()) fail();
    complete(schedule_, nest_->exprs, nest_->reduction_axes());
    return std::move(schedule_);
  }

 private:
  [[noreturn]] void fail() const { throw Error(fmt::format("{} is no schedule of this loop nest", quote(text_))); }

  bool take(std::string_view word) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  int number(int least = 1) {
    int value = -1;
    rest_.remove_prefix(std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr - rest_.data());
    if (value < least || value > most_parsed_count) fail();
    return value;
  }

  void axis() {
    const std::size_t axis = schedule_.order.emplace_back(number(0));
    if (axis >= schedule_.splits.size()) fail();
    if (!take("(")) return;
    Split& split = schedule_.splits[axis];
    if (take("vector=")) std::tie(schedule_.vector_axis, split.lanes) = std::pair(axis, number());
    if (take("lanes=")) split.lanes = number();
    if (take("threads=")) split.threads = number();
    if (take("steps=")) split.steps = number();
    if (take("loops=")) split.loops = number();
    if (!take(")")) fail();
  }

  std::string_view text_;
  std::string_view rest_;
  const LoopNest* nest_;
  Schedule schedule_;
};

}  // namespace

Size Schedule::blocks() const {
  Size count = 1;
  for (const Split& split : splits) count = count * split.blocks;
  return count;
}

AxisSet Schedule::looped_axes() const {
  AxisSet looped = 0;
  for (const std::size_t axis : order) looped |= splits[axis].loops != 1 ? only(axis) : 0;
  return looped;
}

void complete(Schedule& schedule, const Expressions& exprs, AxisSet reduction_axes) {
  schedule.threads = 1;
  for (const std::size_t axis : schedule.order) {
    Split& split = schedule.splits[axis];
    split.thread_stride = schedule.threads;
    schedule.threads *= split.threads;
    const Axis& own = exprs.axes[axis];
    if (!contains(reduction_axes, axis)) {
      split.blocks = ceil_div(own.extent, split.loops * split.tile());
    } else {
      split.loops = own.most().value_or(INT64_MAX) <= split.tile() ? Size(1) : ceil_div(own.extent, split.tile());
    }
  }
}

std::string to_string(const Schedule& schedule, AxisSet reduction_axes) {
  if (const std::optional<Tile>& tile = schedule.tile) {
    return fmt::format("{} {}x{}x{} threads={} stages={}{}", tile->name, tile->rows, tile->columns, tile->depth,
                       tile->threads, tile->stages, tile->cluster > 1 ? fmt::format(" cluster={}", tile->cluster) : "");
  }
  std::vector<std::string> words;
  for (const std::size_t axis : schedule.order) {
    const Split& split = schedule.splits[axis];
    std::vector<std::string> counts;
    const auto add = [&](std::string_view name, std::int64_t count) {
      if (count != 1) counts.push_back(fmt::format("{}={}", name, count));
    };
    add(axis == schedule.vector_axis ? "vector" : "lanes", split.lanes);
    add("threads", split.threads);
    add("steps", split.steps);
    add("loops", contains(reduction_axes, axis) ? 1 : split.loops.offset());
    words.push_back(counts.empty() ? fmt::format("i{}", axis) : fmt::format("i{}({})", axis, fmt::join(counts, " ")));
  }
  if (!schedule.staged.empty()) words.push_back(fmt::format("staged={}", fmt::join(schedule.staged, ",")));
  if (schedule.is_reversed) words.emplace_back("reversed");
  return fmt::to_string(fmt::join(words, " "));
}

Schedule parse_schedule(std::string_view text, const LoopNest& nest) { return ScheduleParser(text, nest).run(); }

// A scan's axis is innermost, so that its carry serves one line of elements at a time. Axes that are
// always unrolled come after all, so that a thread adds in one order whether or not it loops.
std::vector<std::size_t> loop_order(const Schedule& schedule, const LoopNest& nest) {
  std::vector<std::pair<bool, int>> depth(nest.exprs.axes.size());
  for (const ExprId id : nest.needed()) {
    const Expr& expr = nest.exprs[id];
    for (const std::size_t axis : members(expr.reduces() ? expr.number : 0)) {
      depth[axis] = {depth[axis].first || expr.kind == Expr::Kind::scan, depth[axis].second + 1};
    }
  }
  std::vector<std::size_t> order(schedule.order.rbegin(), schedule.order.rend());
  std::ranges::stable_sort(order, {},
                           [&](std::size_t axis) { return std::pair(nest.exprs.axes[axis].is_unrolled, depth[axis]); });
  return order;
}

// Blocks of half the most threads let two share a processor.
int cluster_size(int threads, const Machine& machine) {
  return threads <= machine.max_threads ? 1
                                        : bit_ceil(ceil_ratio(2.0 * threads, machine.max_threads), machine.max_cluster);
}

}  // namespace fusible::kernel
