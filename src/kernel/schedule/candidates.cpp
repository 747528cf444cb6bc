#include "kernel/schedule/candidates.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "kernel/ir/round_up.h"
#include "kernel/schedule/coalescing.h"
#include "kernel/schedule/cost.h"
#include "kernel/schedule/tree.h"

namespace fusible::kernel {
namespace {

constexpr int most_elements_per_thread = 128;
constexpr int most_steps = 16;
// A product multiplies what a thread has read in many ways, with no register for each.
constexpr int most_terms_per_thread = 512;
// An axis this short may lie whole in each thread, beside a vector along the next.
constexpr int short_extent = 16;
// What a thread reads in one turn of a loop.
constexpr int elements_per_turn = 32;
// Of the axis inside an outer scan. They decide which of its additions are shuffles, and so are part of its tree.
constexpr int threads_inside_scan = 8;
// The elements that make a CPU's block worth its call, and the side of a square that it transposes in its cache.
constexpr double cpu_block_elements = 4096;
constexpr double cpu_square = 64;
constexpr int cpu_transposed_lanes = 8;

// Each stage makes one kind of choice, and hands every option to the next.
class Enumerator {
 public:
  Enumerator(const Profile& profile, const Machine& machine, Budget budget, bool is_frugal)
      : profile_(&profile), machine_(&machine), budget_(budget), is_frugal_(is_frugal) {
    const AxisSet spread = ~profile.nest->unrolled_axes();
    for (const std::size_t axis : profile.order) {
      if (contains(spread & ~profile.reduction_axes, axis)) parallel_.push_back(axis);
    }
    for (const std::size_t axis : loop_order({.order = profile.order}, *profile.nest) | std::views::reverse) {
      if (contains(spread & profile.reduction_axes, axis)) reduced_.push_back(axis);
    }
    has_scan_ = std::ranges::any_of(profile.reductions,
                                    [&](ExprId id) { return profile.exprs()[id].kind == Expr::Kind::scan; });
    is_row_wise_ = (profile.innermost_axis() & profile.reduction_axes) != 0;
    if (!is_row_wise_ && !parallel_.empty()) contiguous_.push_back(parallel_[0]);
    for (const AccessProfile& access : profile.accesses) {
      if (!access.is_major || access.contiguous.empty()) continue;
      const std::size_t axis = access.contiguous[0];
      if (std::ranges::count(parallel_, axis) > 0 && std::ranges::count(contiguous_, axis) == 0)
        contiguous_.push_back(axis);
    }
  }

  std::vector<Schedule> on_gpu(const Schedule& tree) && {
    if (profile_->nest->is_product) {
      choose_rows(tree);
    } else {
      choose_lanes(with_whole_axes(tree));
    }
    return std::move(found_);
  }

  Schedule on_cpu(Schedule schedule) const {
    const bool transposes = !is_row_wise_ && contiguous_.size() > 1;
    if (!is_row_wise_ && !parallel_.empty()) {
      const std::size_t axis = parallel_[0];
      set_vector(schedule, axis,
                 std::min(cpu_lanes(*profile_, axis, *machine_), transposes ? cpu_transposed_lanes : INT32_MAX));
      // Several vectors side by side make whole cache lines of an outer reduction's strided reads.
      if (!reduced_.empty()) schedule.splits[axis].steps = snug_power_of_two(units(schedule, axis), 2);
    }
    if (transposes && profile_->divisors[contiguous_[1]] >= cpu_transposed_lanes)
      schedule.splits[contiguous_[1]].lanes = cpu_transposed_lanes;
    double elements = 1;
    for (const std::size_t axis : profile_->order)
      elements *= std::ranges::count(parallel_, axis) == 0 ? profile_->many[axis] : 1;
    for (const std::size_t axis : transposes ? std::vector{contiguous_[0], contiguous_[1]} : parallel_) {
      Split& split = schedule.splits[axis];
      const double wanted = std::max((transposes ? cpu_square : cpu_block_elements / elements) / split.tile(), 1.0);
      const double turns = ceil_ratio(profile_->many[axis], split.tile());
      const double blocks = std::max(std::floor(turns / wanted), 1.0);
      const bool is_known = profile_->exprs().axes[axis].extent.is_constant();
      split.loops = static_cast<std::int64_t>(is_known ? ceil_ratio(turns, blocks) : wanted);
      elements *= is_known ? profile_->many[axis] : typical(profile_->exprs().axes[axis].extent);
      elements = std::max(elements, 1.0);
    }
    complete(schedule, profile_->exprs(), profile_->reduction_axes);
    return schedule;
  }

 private:
  [[nodiscard]] double units(const Schedule& schedule, std::size_t axis) const {
    return ceil_ratio(profile_->safe[axis], schedule.splits[axis].tile());
  }

  static void set_vector(Schedule& schedule, std::size_t axis, int lanes) {
    schedule.splits[axis].lanes = lanes;
    if (lanes > 1) schedule.vector_axis = axis;
  }

  // The widest that an access along the axis could use, and some narrower.
  [[nodiscard]] std::set<int> lane_counts(std::size_t axis) const {
    const int widest = std::min(machine_->vector_bytes / profile_->narrowest_bytes(axis), profile_->divisors[axis]);
    return {widest, std::max(widest / 2, 1), std::max(widest / 4, 1)};
  }

  // Where one thread has all of an axis, lanes give it the same elements as steps, and may be one access.
  [[nodiscard]] Schedule with_whole_axes(Schedule schedule) const {
    for (const std::size_t axis : reduced_) {
      const std::optional<std::int64_t> extent = profile_->exprs().axes[axis].extent.constant();
      if (reduced_.size() == 1 && !has_scan_ && schedule.splits[axis].tile() == 1 && extent &&
          *extent <= most_plain_terms) {
        schedule.splits[axis].lanes = static_cast<int>(*extent);
      }
    }
    return schedule;
  }

  // A thread reads and unpacks an element of a matrix once for several rows.
  void choose_rows(const Schedule& tree) {
    std::optional<Schedule> last;
    for (int most = most_steps; most > 0; most /= 2) {
      Schedule made = tree;
      int room = most;
      for (const std::size_t axis : members(profile_->row_axes)) {
        const double all = units(tree, axis);
        room /= made.splits[axis].steps = static_cast<int>(ceil_ratio(all, ceil_ratio(all, room)));
      }
      if (std::exchange(last, made) != made) choose_lanes(made);
    }
  }

  void choose_lanes(const Schedule& tree) {
    if (is_row_wise_ && !tree.vector_axis && !parallel_.empty() && tree.splits[reduced_[0]].lanes > 1) {
      for (const int lanes : lane_counts(parallel_[0])) {
        Schedule wide = tree;
        set_vector(wide, parallel_[0], lanes);
        if (lanes > 1) choose_loops(wide);
      }
    }
    if (is_row_wise_ || parallel_.empty()) return choose_loops(tree);
    for (const std::size_t axis : contiguous_) {
      for (const int lanes : lane_counts(axis)) {
        if (lanes == 1 && axis != contiguous_[0]) continue;
        Schedule schedule = tree;
        set_vector(schedule, axis, lanes);
        choose_loops(schedule);
        if (contiguous_.size() == 1 || axis != contiguous_[0]) continue;
        for (const int across : lane_counts(contiguous_[1])) {
          schedule.splits[contiguous_[1]].lanes = across;
          if (across > 1) choose_loops(schedule);
        }
      }
    }
    for (const std::size_t axis : contiguous_) choose_lanes_around(tree, axis);
  }

  // Rows that no vector divides are still wide when a thread has several, whole.
  void choose_lanes_around(Schedule schedule, std::size_t axis) {
    const std::optional<std::int64_t> extent = profile_->exprs().axes[axis].extent.constant();
    const auto next = std::ranges::find_if(parallel_, [&](std::size_t other) { return other != axis; });
    if (!extent || *extent < 2 || *extent > short_extent || *extent % 8 == 0 || next == parallel_.end()) return;
    schedule.splits[axis].lanes = static_cast<int>(*extent);
    for (const int lanes : lane_counts(*next)) {
      Schedule wide = schedule;
      set_vector(wide, *next, lanes);
      choose_loops(wide);
    }
  }

  // A thread's share of a reduction is unrolled, or looped over a few steps at a time. Either adds in the same order.
  void choose_loops(const Schedule& schedule) {
    double terms = 1;
    bool is_bounded = true;
    for (const std::size_t axis : reduced_) {
      terms *= units(schedule, axis);
      is_bounded &= profile_->exprs().axes[axis].most() == static_cast<std::int64_t>(profile_->many[axis]);
    }
    const AxisSet crossing = profile_->crossing_axes;
    const auto with_steps = [&](int room) {
      Schedule made = schedule;
      for (const std::size_t axis : reduced_) {
        const double all = units(schedule, axis);
        const bool is_whole =
            crossing != 0 ? !contains(crossing, axis) : all <= room && profile_->exprs().axes[axis].most();
        made.splits[axis].steps = is_whole ? static_cast<int>(all) : snug_power_of_two(all, room);
        if (crossing == 0 || !is_whole) room = is_whole ? room / made.splits[axis].steps : 1;
      }
      return made;
    };
    if (crossing != 0) {
      for (const int room : {1, 2}) choose_threads(with_steps(room));
      return;
    }
    const bool can_hold = is_bounded && terms <= most_plain_terms;
    if (profile_->nest->is_product) {
      for (const int room : {1, 2, 4, 8}) {
        if (room < 2 * terms) choose_threads(with_steps(room));
      }
      return;
    }
    const int lanes = places_of(schedule, profile_->reduction_axes | profile_->nest->unrolled_axes());
    const int turn = std::clamp(elements_per_turn / (is_row_wise_ ? lanes : 8 * lanes), 1, most_steps / 2) /
                     (is_frugal_ && can_hold ? 2 : 1);
    if (can_hold && (!is_frugal_ || terms <= turn)) choose_threads(with_steps(most_plain_terms));
    if (!can_hold || terms > turn) choose_threads(with_steps(std::max(turn, 1)));
  }

  // Contiguous axes come first. Threads of an outer reduction stay between the axes that they lie between in memory.
  [[nodiscard]] std::vector<std::size_t> thread_order(const Schedule& schedule, bool fixes_first) const {
    std::vector<std::size_t> order = profile_->order;
    const auto rank = [&](std::size_t axis) {
      if (contains(profile_->row_axes, axis)) return 1;
      if (is_row_wise_)
        return contains(profile_->reduction_axes | profile_->nest->unrolled_axes(), axis) ? 0
               : std::ranges::count(contiguous_, axis) > 0                                ? 1
                                                                                          : 2;
      if (fixes_first) return axis == parallel_[0] ? 0 : contains(profile_->reduction_axes, axis) ? 1 : 2;
      return axis == schedule.vector_axis ? 0 : std::ranges::count(contiguous_, axis) > 0 ? 1 : 2;
    };
    std::ranges::stable_sort(order, {}, rank);
    return order;
  }

  void choose_threads(Schedule schedule) {
    if (profile_->nest->is_product && places_of(schedule, ~AxisSet{0}) > most_terms_per_thread) return;
    if (places_of(schedule, ~profile_->row_axes) > most_elements_per_thread && !reduced_.empty() &&
        schedule.vector_axis && !contains(profile_->reduction_axes, *schedule.vector_axis))
      return;
    int taken = 1;
    for (const std::size_t axis : reduced_) taken *= schedule.splits[axis].threads;
    const bool fixes_first = !is_row_wise_ && !parallel_.empty() && taken > 1 && has_scan_;
    schedule.order = thread_order(schedule, fixes_first);
    // Where kept axes lie between a row's, neighbours in memory may rather be neighbours in a wave.
    if (is_row_wise_ && profile_->crossing_axes == 0 && !has_scan_ && !profile_->nest->is_product &&
        schedule.order != profile_->order) {
      Schedule interleaved = schedule;
      interleaved.order = profile_->order;
      deal_threads(interleaved, taken, false);
    }
    deal_threads(schedule, taken, fixes_first);
  }

  void deal_threads(const Schedule& schedule, int taken, bool fixes_first) {
    std::vector<std::size_t> axes = schedule.order;
    std::erase_if(axes, [&](std::size_t axis) { return std::ranges::count(parallel_, axis) == 0; });
    if (axes.empty()) return choose_steps(schedule);

    std::set<int> rooms;
    for (const int block : {64, 128, 256, 512, 1024}) {
      if (block <= machine_->max_threads)
        rooms.insert(std::max((budget_.block_threads > 0 ? budget_.block_threads : block) / taken, 1));
    }
    std::set<std::vector<int>> seen;
    for (const int room : rooms) {
      for (const int first : fixes_first ? std::set{threads_inside_scan} : first_threads(schedule, axes, room)) {
        if (taken > 1 && !is_row_wise_ && !fixes_first && room != *rooms.rbegin() &&
            is_narrow(schedule, axes[0], first))
          continue;
        std::vector<int> counts{first};
        int left = std::max(room / first, 1);
        for (const std::size_t axis : axes | std::views::drop(1)) {
          const double all = units(schedule, axis);
          counts.push_back(all <= left           ? static_cast<int>(all)
                           : axis == axes.back() ? left
                                                 : snug_power_of_two(all, left));
          // Threads inside those of a reduction must pair up.
          if (taken > 1 && !is_row_wise_)
            counts.back() = bit_ceil(counts.back(), static_cast<int>(std::bit_floor(static_cast<unsigned>(left))));
          left /= counts.back();
        }
        if (!seen.insert(counts).second) continue;
        Schedule made = schedule;
        for (std::size_t i = 0; i < axes.size(); ++i) made.splits[axes[i]].threads = counts[i];
        choose_steps(made);
      }
    }
  }

  // Blocks that share sectors queue for them in the L2 cache.
  [[nodiscard]] bool is_narrow(const Schedule& schedule, std::size_t axis, int threads) const {
    const int bytes = threads * schedule.splits[axis].lanes * profile_->narrowest_bytes(axis);
    return threads < units(schedule, axis) && bytes < 2 * sector_bytes;
  }

  // All that it can use, in even turns; and fewer, where another axis wants neighbours too.
  [[nodiscard]] std::set<int> first_threads(const Schedule& schedule, const std::vector<std::size_t>& axes,
                                            int room) const {
    const double all = units(schedule, axes[0]);
    const int most = bit_ceil(all, static_cast<int>(std::bit_floor(static_cast<unsigned>(room))));
    std::set<int> counts{most, static_cast<int>(ceil_ratio(all, ceil_ratio(all, room)))};
    if (axes.size() == 1) return all > 4 * room ? std::set{most} : counts;
    counts.insert(snug_power_of_two(all, room));
    for (int count = 1; contiguous_.size() > 1 && count < most && count <= machine_->wave_size; count *= 2)
      counts.insert(count);
    return counts;
  }

  void choose_steps(const Schedule& schedule) {
    choose_staging(schedule);
    // The guards of a row whose length is symbolic take the registers that a further row would need.
    const bool is_guarded = is_row_wise_ && !profile_->exprs().axes[reduced_[0]].extent.is_constant() &&
                            profile_->many[reduced_[0]] > most_elements_per_thread;
    const bool is_product = profile_->nest->is_product;
    if (is_frugal_ || (is_guarded && !is_product)) return;
    const int most = is_product ? most_terms_per_thread : most_elements_per_thread / 4;
    const int room = std::min(most / places_of(schedule, ~AxisSet{0}), most_steps);
    for (const std::size_t axis : parallel_) {
      if (contains(profile_->row_axes, axis)) continue;
      const double all = units(schedule, axis);
      for (int steps = 2; steps <= room && steps <= all; ++steps) {
        if (steps != all && !std::has_single_bit(static_cast<unsigned>(steps))) continue;
        Schedule made = schedule;
        made.splits[axis].steps = steps;
        choose_staging(made);
      }
    }
  }

  void choose_staging(Schedule schedule) {
    complete(schedule, profile_->exprs(), profile_->reduction_axes);
    if (!why_illegal(*profile_, schedule, *machine_, budget_).empty()) return;
    found_.push_back(schedule);
    if (schedule.looped_axes() != 0) return;
    for (std::size_t index = 0; index < profile_->accesses.size(); ++index) {
      const AccessProfile& access = profile_->accesses[index];
      if (access.is_major && access.can_be_staged() && is_poorly_coalesced(access, schedule, *machine_))
        schedule.staged.push_back(index);
    }
    // Loads come first, and are the first to do without room: a processor's cache gathers scattered reads too.
    while (!schedule.staged.empty() && !why_illegal(*profile_, schedule, *machine_, budget_).empty()) {
      schedule.staged.erase(schedule.staged.begin());
    }
    if (!schedule.staged.empty()) found_.push_back(std::move(schedule));
  }

  const Profile* profile_;
  const Machine* machine_;
  Budget budget_;
  bool is_frugal_;
  bool has_scan_ = false;
  bool is_row_wise_ = false;             // the innermost axis in memory is reduced
  std::vector<std::size_t> parallel_;    // innermost in memory first. These three leave out the unrolled axes
  std::vector<std::size_t> reduced_;     // innermost loop first
  std::vector<std::size_t> contiguous_;  // the parallel axes along which some major access has the stride 1
  std::vector<Schedule> found_;
};

}  // namespace

std::vector<Schedule> candidates(const Profile& profile, const Machine& machine, Budget budget, bool is_frugal) {
  if (machine.is_cpu())
    return {Enumerator(profile, machine, budget, is_frugal).on_cpu(reduction_tree(profile, machine, 1))};
  // A reduction along only some of a row's axes needs shared memory for each thread, so fewer may have to share the
  // row. A product tries fewer in any case: each then adds more terms for the same cost of joining them.
  std::vector<Schedule> found;
  std::optional<Schedule> last;
  int trees = profile.nest->is_product ? 5 : 1;
  for (int threads = machine.max_threads * machine.max_cluster; threads > 0 && trees > 0; threads /= 2) {
    const Schedule tree = reduction_tree(profile, machine, threads);
    if (std::exchange(last, tree) == tree) continue;
    const std::vector<Schedule> more = Enumerator(profile, machine, budget, is_frugal).on_gpu(tree);
    found.insert(found.end(), more.begin(), more.end());
    trees -= more.empty() ? 0 : 1;
  }
  if (!found.empty()) return found;
  return {plain_schedule(profile, machine)};
}

Schedule plain_schedule(const Profile& profile, const Machine& machine) {
  Schedule schedule{.splits = std::vector<Split>(profile.exprs().axes.size()), .order = profile.order};
  int threads = machine.wave_size;
  for (const std::size_t axis : schedule.order) {
    if (profile.exprs().axes[axis].is_unrolled) {
      schedule.splits[axis].lanes = static_cast<int>(profile.many[axis]);
    } else if (!contains(profile.reduction_axes, axis)) {
      schedule.splits[axis].threads = std::exchange(threads, 1);
    }
  }
  complete(schedule, profile.exprs(), profile.reduction_axes);
  return schedule;
}

}  // namespace fusible::kernel
