#include "kernel/schedule/tree.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernel/ir/round_up.h"
#include "kernel/schedule/coalescing.h"

namespace fusible::kernel {
namespace {

constexpr int usual_threads = 256;
constexpr int most_gpu_lanes = 8;
constexpr double tolerable_padding = 1.125;
// A thread of a row should hold this many elements: enough to keep memory busy, and few enough to stay in registers.
constexpr double fewest_elements = 16;
constexpr double most_elements = 32;
// In a short row with no wide vectors each counts as so many, since it has an access and a guard of its own. A small
// tensor would otherwise wait for a few long threads.
constexpr double narrow_element_weight = 2;
// Along an outer axis a thread takes this many vectors, or all of them if there are few.
constexpr int outer_steps = 16;
constexpr int most_in_one_thread = 32;
constexpr int most_outer_threads = 128;
constexpr int most_outer_scan_threads = 16;

class TreeBuilder {
 public:
  TreeBuilder(const Profile& profile, const Machine& machine, int most_threads)
      : profile_(&profile), machine_(&machine), most_threads_(most_threads) {
    schedule_.splits.resize(profile.exprs().axes.size());
    schedule_.order = profile.order;
  }

  Schedule run() && {
    const AxisSet crossing = profile_->crossing_axes;
    for (const std::size_t axis : profile_->order) {
      if (profile_->exprs().axes[axis].is_unrolled) {
        split(axis).lanes = static_cast<int>(profile_->many[axis]);
        unrolled_ *= split(axis).lanes;
        continue;
      }
      if (contains(profile_->reduction_axes & ~crossing, axis)) axes_.push_back(axis);
    }
    if (axes_.empty()) return std::move(schedule_);
    const bool is_row_wise = contains(profile_->innermost_axis(), axes_[0]);
    if (is_row_wise) widen(axes_[0]);
    if (machine_->is_cpu()) return std::move(schedule_);
    const int threads = is_row_wise ? deal_row() : deal_outer();
    axes_.clear();
    std::ranges::copy_if(profile_->order, std::back_inserter(axes_),
                         [&](std::size_t axis) { return contains(crossing, axis); });
    deal(std::min(usual_threads, most_threads_) / threads);
    return std::move(schedule_);
  }

 private:
  Split& split(std::size_t axis) { return schedule_.splits[axis]; }
  [[nodiscard]] double vectors(std::size_t axis) const {
    return ceil_ratio(profile_->many[axis], schedule_.splits[axis].lanes);
  }

  [[nodiscard]] bool is_scanned(std::size_t axis) const {
    return std::ranges::any_of(profile_->reductions, [&](ExprId id) {
      return profile_->exprs()[id].kind == Expr::Kind::scan && profile_->exprs()[id].number == only(axis);
    });
  }

  // A CPU masks the lanes that pass the end. A GPU would have to split every access, so it takes fewer.
  void widen(std::size_t axis) {
    int lanes = 0;
    if (machine_->is_cpu()) {
      lanes = cpu_lanes(*profile_, axis, *machine_);
    } else {
      narrowest_ = profile_->narrowest_bytes(axis);
      lanes = std::min({most_gpu_lanes, machine_->vector_bytes / narrowest_, profile_->divisors[axis]});
      // The threads of a scan meet once for each vector, which costs more than split accesses.
      if (is_scanned(axis) && lanes < most_gpu_lanes / 2) lanes = bit_ceil(profile_->many[axis], most_gpu_lanes);
    }
    split(axis).lanes = lanes;
    if (lanes > 1) schedule_.vector_axis = axis;
  }

  // As powers of two, innermost first.
  int deal(int threads) {
    int dealt = 1;
    for (const std::size_t axis : axes_) {
      const int left = std::max(threads / dealt, 1);
      const int all = bit_ceil(vectors(axis), static_cast<int>(std::bit_floor(static_cast<unsigned>(left))));
      dealt *= split(axis).threads = axis == axes_.back() ? all : snug_power_of_two(vectors(axis), left);
    }
    return dealt;
  }

  // Gives a row `threads` in all, as powers of two but for its outermost axis. Returns how far from ideal that is.
  double try_row(int threads) {
    double elements = unrolled_ * schedule_.lanes();
    double padding = 1;
    int left = threads;
    for (const std::size_t axis : axes_) {
      const int taken = axis == axes_.back() ? left : snug_power_of_two(vectors(axis), left & -left);
      const double steps = ceil_ratio(vectors(axis), taken);
      split(axis).threads = taken;
      left /= taken;
      elements *= steps;
      padding *= steps * taken / vectors(axis);
    }
    const int vector_bytes = schedule_.lanes() * narrowest_;
    const bool is_wide = vector_bytes >= 8;
    if (!is_wide && threads <= machine_->wave_size) elements *= narrow_element_weight;
    const double too_few = std::max(std::log2(fewest_elements / elements), 0.0);
    const double too_many = std::max(std::log2(elements / most_elements), 0.0);
    const double unusual =
        std::abs(std::log2(1.0 * threads / usual_threads)) + (threads > machine_->max_threads ? 1 : 0);
    // Neighbours should fill a line with each access, unless their vectors are so narrow that staging must do it.
    const double wanted = std::min(vectors(axes_[0]), 1.0 * line_bytes / vector_bytes);
    const double too_narrow = is_wide ? std::max(std::log2(wanted / split(axes_[0]).threads), 0.0) : 0;
    return 8 * (padding - 1) + too_few + 2 * too_many + unusual / 2 + too_narrow;
  }

  int deal_row() {
    const int limit = std::min(most_row_threads(*machine_), most_threads_);
    const auto next = [&](int threads) {
      return threads +
             std::min(threads, machine_->wave_size * (threads < machine_->max_threads ? 1 : machine_->max_cluster));
    };
    int best = 1;
    for (int threads = 2; threads <= limit; threads = next(threads)) {
      if (try_row(threads) < try_row(best)) best = threads;
    }
    try_row(best);
    return best;
  }

  int deal_outer() {
    double count = 1;
    for (const std::size_t axis : axes_) count *= profile_->many[axis];
    if (count <= most_in_one_thread) return 1;
    int most = most_outer_threads;
    for (const std::size_t axis : axes_) {
      if (!is_scanned(axis)) continue;
      // A thread scans a run of its own, so that threads meet once for all of it.
      split(axis).lanes = outer_steps;
      most = most_outer_scan_threads;
    }
    return deal(bit_ceil(count / (profile_->nest->is_product ? 2 : outer_steps), std::min(most, most_threads_)));
  }

  const Profile* profile_;
  const Machine* machine_;
  int most_threads_;
  Schedule schedule_;
  std::vector<std::size_t> axes_;  // those being dealt out, innermost first
  int narrowest_ = 1;              // the bytes of an element along the vector axis
  int unrolled_ = 1;               // the product of the extents that pick among cases
};

}  // namespace

int snug_power_of_two(double count, int limit) {
  int fit = bit_ceil(count, static_cast<int>(std::bit_floor(static_cast<unsigned>(limit))));
  while (fit > 1 && ceil_ratio(count, fit) * fit > tolerable_padding * count) fit /= 2;
  return fit;
}

// Two registers' worth hide latency, if they fit.
int cpu_lanes(const Profile& profile, std::size_t axis, const Machine& machine) {
  const Size& extent = profile.exprs().axes[axis].extent;
  const int pair = machine.vector_bytes / 2;
  return bit_ceil(typical(extent), extent.is_constant() && extent.offset() % pair == 0 ? pair : pair / 2);
}

Schedule reduction_tree(const Profile& profile, const Machine& machine, int most_threads) {
  return TreeBuilder(profile, machine, most_threads).run();
}

}  // namespace fusible::kernel
