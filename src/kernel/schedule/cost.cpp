#include "kernel/schedule/cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernel/ir/round_up.h"
#include "kernel/schedule/coalescing.h"

namespace fusible::kernel {
namespace {

// These were fitted to the times of many candidates of seeded random regions, on an H200.

// Instructions of one thread.
constexpr double thread_instructions = 12;  // to find its place
constexpr double access_instructions = 8;   // with the address and the guard
constexpr double staging_instructions = 31;
constexpr double unaligned_staging_cost = 2.5;
constexpr double join_instructions = 3;
constexpr double work_scale = 0.52;  // what the compiler leaves of a profile's instructions
constexpr double spill_cost = 2.3;
constexpr double issue_rate = 4.5;  // of a processor, for 32 threads each, in a cycle

// Registers of one thread: a base, and so many for each that the schedule seems to need.
constexpr double base_registers = 17.6;
constexpr double flight_registers = 1;
constexpr double lane_registers = 0.71;
constexpr double held_registers = 0.76;
constexpr double total_registers = 0.89;
constexpr double spill_margin = 1.1;

// Waits, in cycles.
constexpr double launch_cycles = 750;
constexpr double block_cycles = 140;
constexpr double block_start_cycles = 210;  // between two blocks on one processor
constexpr double memory_cycles = 480;
constexpr double turn_cycles = 700;
constexpr double barrier_cycles = 215;
constexpr double cluster_barrier_cycles = 1700;
constexpr double line_cycles = 0.95;

// The L2 cache. Requests and partial writes cost as much as so many more bytes.
constexpr double cache_bytes_per_cycle = 80;  // for one processor
constexpr double request_bytes = 11;
constexpr double store_request_bytes = 125;
constexpr double partial_store_cost = 2.6;
constexpr double useful_cache_share = 0.14;

// Memory. Each run of contiguous bytes costs so many more.
constexpr double short_run_bytes = 12;
constexpr double short_store_bytes = 3.3;
constexpr double burst_bytes = 64;
constexpr double read_speed = 1.03;  // as a share of a copy's

// How much of a block's own use of each unit adds to its latency.
constexpr double serial_cache = 0.38;
constexpr double serial_load_store = 0.43;
constexpr double serial_issue = 0.47;

constexpr double memory_headroom = 1.4;
constexpr double size_cost = 0.001;

constexpr int most_resident_blocks = 32;
constexpr int most_registers = 255;
constexpr int shared_bytes_per_declarable = 4;

double footprint_bytes(const AccessProfile& access, const PerAxis& extents) {
  double bytes = access.bytes * access.share;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) bytes *= contains(access.axes, axis) ? extents[axis] : 1;
  return std::min(bytes, access.buffer_bytes);
}

class Estimator {
 public:
  Estimator(const Profile& profile, const Schedule& schedule, const PerAxis& extents, const Machine& machine,
            Budget budget)
      : profile_(&profile),
        schedule_(&schedule),
        extents_(&extents),
        machine_(&machine),
        speed_(&machine.speed),
        looped_(schedule.looped_axes()),
        turns_(extents.size(), 1) {
    const int threads = round_up(std::max(schedule.threads, budget.block_threads), machine.wave_size);
    cluster_ = cluster_size(threads, machine);
    waves_ = ceil_ratio(threads, machine.wave_size * cluster_);
    for (const std::size_t axis : schedule.order) {
      const Split& split = schedule.splits[axis];
      const double tiles = ceil_ratio(extents[axis], split.tile());
      turns_[axis] = contains(profile.reduction_axes, axis) ? tiles : std::min(typical(split.loops), tiles);
      blocks_ *= turns_[axis] > 0 ? ceil_ratio(tiles, turns_[axis]) : 0;
    }
  }

  Cost run(const CacheState& cache) && {
    if (blocks_ == 0) return cost_;
    count_arithmetic();
    count_registers();
    for (std::size_t index = 0; index < profile_->accesses.size(); ++index) count_access(index, cache);
    if (machine_->is_cpu()) {
      cost_.arithmetic =
          instructions_ / schedule_->lanes() * ceil_ratio(blocks_, speed_->processors) / speed_->cycles_per_microsecond;
      return cost_;
    }
    const double blocks = blocks_ * cluster_;
    const double even = blocks / speed_->processors;
    const double busiest = std::max(std::midpoint(even, std::ceil(even)), 1.0);
    const double cycle = 1 / speed_->cycles_per_microsecond;
    cost_.cache = cycle * busiest * cache_bytes_ / cluster_ / cache_bytes_per_cycle;
    cost_.load_store = cycle * busiest * waves_ * load_store_cycles_ * line_cycles;
    cost_.arithmetic =
        cycle * busiest * std::max(waves_ * instructions_ * machine_->wave_size / 32 / issue_rate, block_start_cycles);
    // A block waits for its reads, then computes, then writes. Only the blocks beside it fill those gaps.
    const double serial = serial_cache * cache_bytes_ / cluster_ / cache_bytes_per_cycle +
                          serial_load_store * waves_ * load_store_cycles_ +
                          serial_issue * waves_ * instructions_ / issue_rate;
    const double alone =
        block_cycles + memory_cycles + (round_trips() - 1) * turn_cycles + barrier_cycles_ + instructions_ + serial;
    cost_.latency = cycle * alone * std::max(busiest / resident_, 1.0);
    // A few blocks on an idle chip wait only once, which is the latency.
    cost_.tail = cycle * alone * std::min(busiest / resident_, 1.0) * std::min(even, 1.0);
    return cost_;
  }

 private:
  [[nodiscard]] double turns(AxisSet axes) const {
    double count = 1;
    for (const std::size_t axis : schedule_->order) count *= contains(axes, axis) ? turns_[axis] : 1;
    return count;
  }

  [[nodiscard]] bool loops_over_reduction(AxisSet axes) const {
    return (axes & looped_ & profile_->reduction_axes & ~profile_->crossing_axes) != 0;
  }

  [[nodiscard]] double round_trips() const {
    const bool has_lookup = std::ranges::any_of(
        profile_->accesses, [](const AccessProfile& access) { return access.is_major && access.irregular != 0; });
    return turns(looped_) * (loops_over_reduction(looped_) ? profile_->passes : 1) * (has_lookup ? 1.5 : 1);
  }

  void count_arithmetic() {
    instructions_ = thread_instructions;
    for (const auto& [axes, count] : profile_->instructions) {
      instructions_ += work_scale * count * places_of(*schedule_, axes) * turns(axes) *
                       (loops_over_reduction(axes) ? (1 + profile_->passes) / 2.0 : 1);
    }
    for (const ExprId id : profile_->reductions) {
      const Expr& reduction = profile_->exprs()[id];
      const auto [in_wave, waves] = partners_of(*schedule_, reduction.number, *machine_);
      const bool is_scan = reduction.kind == Expr::Kind::scan;
      double values = places_of(*schedule_, reduction.axes & ~reduction.number) * turns(reduction.axes);
      if (is_scan) values *= 2 * schedule_->splits[std::countr_zero(reduction.number)].steps;
      const double shuffles = std::log2(in_wave);
      const double reads = waves > 1 ? std::min<double>(waves, ceil_ratio(waves, in_wave) + shuffles) : 0;
      instructions_ += values * join_instructions * (shuffles + reads);
      load_store_cycles_ += values * (shuffles + reads / 2);
      if (waves > 1)
        barrier_cycles_ = std::max(barrier_cycles_, turns(reduction.axes) * profile_->passes *
                                                        (cluster_ > 1 ? cluster_barrier_cycles : barrier_cycles));
    }
  }

  void count_registers() {
    double in_flight = 0;
    double held = 0;
    for (std::size_t index = 0; index < profile_->accesses.size(); ++index) {
      const AccessProfile& access = profile_->accesses[index];
      const double places = access.share * places_of(*schedule_, access.axes);
      const bool is_packed = schedule_->vector_axis && contains(access.axes, *schedule_->vector_axis);
      if (access.load) in_flight += places * std::max(access.bytes, is_packed || is_staged(index) ? 1 : 4) / 4.0;
      if (!access.load && transposing_axis(access, *schedule_)) held += places * access.bytes / 4.0;
    }
    for (const auto& [axes, count] : profile_->held)
      held += loops_over_reduction(axes) ? 0 : count * places_of(*schedule_, axes);
    double totals = 0;
    for (const ExprId id : profile_->reductions) totals += places_of(*schedule_, profile_->exprs()[id].axes);
    if (looped_ != 0) in_flight += totals;
    cost_.registers = base_registers + std::max(flight_registers * in_flight + lane_registers * schedule_->lanes(),
                                                held_registers * held + total_registers * totals);

    const double threads = waves_ * machine_->wave_size;
    const double allowed = std::min<double>(machine_->block_registers / threads, most_registers) / spill_margin;
    if (!machine_->is_cpu() && cost_.registers > allowed)
      instructions_ *= 1 + spill_cost * (cost_.registers / allowed - 1);
    const double shared = shared_bytes_of(*profile_, *schedule_, *machine_) + 1.0;
    // The registers are only an estimate, so their limit is not rounded.
    const double by_registers = machine_->block_registers / (cost_.registers * threads) - 0.4;
    const double by_room = std::floor(std::min(speed_->threads_per_processor / threads,
                                               shared_bytes_per_declarable * machine_->shared_bytes / shared));
    resident_ = std::clamp(std::min(by_registers, by_room), 1.0, 1.0 * most_resident_blocks);
  }

  [[nodiscard]] bool is_staged(std::size_t index) const { return std::ranges::count(schedule_->staged, index) > 0; }

  void count_access(std::size_t index, const CacheState& cache) {
    const AccessProfile& access = profile_->accesses[index];
    const Runs runs = runs_of(access, *schedule_, profile_->exprs(), *machine_);
    const double passes = loops_over_reduction(access.axes) ? access.passes : 1;
    const double repeats = access.share * turns(access.axes) * passes;
    const bool is_aligned =
        access.contiguous.empty() || alignment_of(access, *schedule_, run_axes(access, runs)) * access.bytes >= 16;
    const double run_bytes = runs.length * access.bytes;
    const double run_sectors =
        is_aligned ? ceil_ratio(run_bytes, sector_bytes) : (run_bytes - access.bytes) / sector_bytes + 1;
    double sectors = runs.count * run_sectors * density(access);

    const Coalescing own = is_staged(index) ? coalescing_in_shared(access, runs, *schedule_, *profile_, *machine_)
                                            : coalescing_of(access, *schedule_, *machine_);
    const double moves = ceil_ratio(places_of(*schedule_, access.axes), own.width);
    const bool is_transposed = !is_staged(index) && transposing_axis(access, *schedule_) && access.bytes < 4;
    const bool is_packed_by_lane = own.width * access.bytes < 4 && schedule_->lanes() > 1;
    instructions_ += repeats * moves * (access_instructions + (is_transposed || is_packed_by_lane ? own.width : 0));
    load_store_cycles_ += repeats * moves * own.lines;
    if (is_staged(index)) {
      const double pieces = runs.count * (ceil_ratio(run_bytes, 16) + (is_aligned ? 0 : 1));
      const double steps = ceil_ratio(pieces, waves_ * machine_->wave_size);
      instructions_ += steps * staging_instructions * (is_aligned || access.load ? 1 : unaligned_staging_cost);
      load_store_cycles_ += steps * 2 * 16 * machine_->wave_size / line_bytes;
      barrier_cycles_ += barrier_cycles;
    } else if (!access.load && access.is_major) {
      // A processor's cache gathers the reads of a sector, but each write goes through on its own.
      sectors += partial_store_cost * std::max(moves * own.sectors * waves_ * cluster_ - sectors, 0.0);
    }
    const double requests = is_staged(index) || !access.is_major ? 0 : moves * own.lines * waves_ * cluster_;
    cache_bytes_ += (sectors * sector_bytes + requests * (access.load ? request_bytes : store_request_bytes)) * repeats;
    count_memory(access, cache, waste(access, run_bytes, is_aligned), passes);
  }

  [[nodiscard]] static AxisSet run_axes(const Access& access, const Runs& runs) {
    AxisSet axes = 0;
    for (std::size_t i = 0; i < runs.inner_axes; ++i) axes |= only(access.contiguous[i]);
    return axes;
  }

  // Of an access with no stride of 1: the share of a sector that each element takes.
  [[nodiscard]] double density(const AccessProfile& access) const {
    if (!access.contiguous.empty()) return 1;
    return std::min(least_stride(access) * access.bytes / sector_bytes, 1.0);
  }

  [[nodiscard]] double least_stride(const AccessProfile& access) const {
    double least = sector_bytes;
    for (const std::size_t axis : schedule_->order) {
      if (contains(access.axes, axis)) least = std::min(least, std::abs(access.strides[axis]));
    }
    return least;
  }

  // As a share of the bytes. The rest of a burst is lost unless the block that wants it runs at about the same time.
  [[nodiscard]] double waste(const AccessProfile& access, double run_bytes, bool is_aligned) const {
    if (access.contiguous.empty() || machine_->is_cpu()) return 0;
    const std::size_t axis = access.contiguous[0];
    const auto first = std::ranges::find_if(
        schedule_->order, [&](std::size_t own) { return (*extents_)[own] > schedule_->splits[own].tile(); });
    const bool is_cut =
        first != schedule_->order.end() && *first != axis && (*extents_)[axis] > schedule_->splits[axis].tile();
    const double lost = !is_cut || !access.is_major ? 0
                        : is_aligned                ? std::max(burst_bytes - run_bytes, 0.0)
                                                    : burst_bytes;
    return ((access.load ? short_run_bytes : short_store_bytes) + lost) / std::max<double>(run_bytes, sector_bytes);
  }

  void count_memory(const AccessProfile& access, const CacheState& cache, double waste, double passes) {
    const double useful_cache = useful_cache_share * speed_->cache_bytes;
    double bytes = footprint_bytes(access, *extents_);
    if (access.contiguous.empty() && access.axes != 0)
      bytes *= std::min(least_stride(access), 1.0 * sector_bytes / access.bytes);
    // Loads of one buffer whose spans overlap, as those of a stencil do, fetch it once.
    double span = bytes;
    for (const std::size_t axis : schedule_->order)
      span = std::max(span, std::abs(access.strides[axis]) * (*extents_)[axis] * access.bytes);
    const double start = typical(access.offset->constant) * access.bytes;
    auto& [first, last, fetched] = fetched_.try_emplace(access.buffer, start, start).first->second;
    first = std::min(first, start);
    last = std::max(last, start);
    bytes = std::min(bytes, std::max(std::min(last - first + span, access.buffer_bytes) - fetched, 0.0));
    fetched += bytes;

    double readings = 1;
    const double live_bytes = bytes / blocks_ * std::min(blocks_, speed_->processors * resident_ / cluster_);
    if (passes > 1) readings += (passes - 1) * std::max(1 - useful_cache / live_bytes, 0.0);
    // What is broadcast along an outer axis is read again for each block on it, from memory if it is too large to stay.
    double inner_bytes = access.bytes;
    for (const std::size_t axis : schedule_->order) {
      const double blocks = ceil_ratio((*extents_)[axis], schedule_->splits[axis].tile() * turns_[axis]);
      if (contains(access.axes, axis)) inner_bytes *= (*extents_)[axis];
      if (!contains(access.axes, axis) && inner_bytes > useful_cache / 2) readings *= blocks;
    }
    cost_.bytes += bytes * readings;

    const auto cached = cache.bytes.find(access.buffer);
    const bool finds_cached = access.load && cached != cache.bytes.end() &&
                              (!cache.overflowed || cache.is_reversed != schedule_->is_reversed);
    const double missed = bytes * readings - (finds_cached ? std::min(cached->second, bytes) : 0);
    cost_.memory += missed * (1 + waste) / speed_->bytes_per_microsecond / (access.load ? read_speed : 2 - read_speed);
  }

  const Profile* profile_;
  const Schedule* schedule_;
  const PerAxis* extents_;
  const Machine* machine_;
  const Speed* speed_;
  AxisSet looped_;
  PerAxis turns_;
  int cluster_ = 1;
  double waves_ = 1;   // in one of the machine's blocks
  double blocks_ = 1;  // a cluster counts as one
  double resident_ = 1;
  double instructions_ = 0;  // these three are of one thread, or of its wave
  double load_store_cycles_ = 0;
  double barrier_cycles_ = 0;
  double cache_bytes_ = 0;  // of a block
  struct Fetched {
    double first;  // these two are where its loads start, in bytes
    double last;
    double bytes = 0;
  };
  std::map<std::size_t, Fetched> fetched_;  // by buffer
  Cost cost_;
};

}  // namespace

void Cost::add_beside(const Cost& other) {
  for (const auto part : {&Cost::memory, &Cost::cache, &Cost::load_store, &Cost::arithmetic, &Cost::bytes})
    this->*part += other.*part;
  latency = std::max(latency, other.latency);
  tail = std::max(tail, other.tail);
}

double Cost::microseconds() const {
  double sum = 0;
  for (const double part : {memory, cache, load_store, arithmetic, latency}) sum += std::pow(part, softness);
  return std::pow(sum, 1 / softness) + tail;
}

Machine with_fastest_memory(Machine machine) {
  machine.speed.bytes_per_microsecond *= memory_headroom;
  return machine;
}

double launch_microseconds(const Machine& machine) { return launch_cycles / machine.speed.cycles_per_microsecond; }

Cost estimate(const Profile& profile, const Schedule& schedule, const PerAxis& extents, const Machine& machine,
              Budget budget, const CacheState& cache) {
  return Estimator(profile, schedule, extents, machine, budget).run(cache);
}

double rank_by_cost(std::vector<Schedule>& schedules, const Profile& profile, const Machine& machine, Budget budget,
                    const CacheState& cache) {
  const bool rereads = std::ranges::any_of(profile.accesses, [&](const AccessProfile& access) {
    return access.is_major && access.load && cache.bytes.contains(access.buffer);
  });
  const Machine fastest = with_fastest_memory(machine);
  std::vector<std::pair<double, std::size_t>> scores;
  for (Schedule& schedule : schedules) {
    // It starts with what the launch before touched last, which the cache still holds.
    schedule.is_reversed = rereads && cache.overflowed && !cache.is_reversed;
    const auto time = [&](const PerAxis& extents) {
      return launch_microseconds(machine) + estimate(profile, schedule, extents, fastest, budget, cache).microseconds();
    };
    const double score = profile.few == profile.many
                             ? time(profile.many)
                             : std::pow(time(profile.many), 0.8) * std::pow(time(profile.few), 0.2);
    // Of equals, the one with fewer and wider accesses compiles sooner.
    scores.emplace_back(score * (1 + size_cost * (places_of(schedule, ~AxisSet{0}) + 2.0) / schedule.lanes()),
                        scores.size());
  }
  std::ranges::sort(scores);
  std::vector<Schedule> ranked;
  for (const auto& [score, index] : scores) ranked.push_back(std::move(schedules[index]));
  schedules = std::move(ranked);
  return scores[0].first;
}

void update_cache(CacheState& cache, const Profile& profile, const Schedule& schedule, const PerAxis& extents,
                  const Machine& machine) {
  std::map<std::size_t, double> touched;
  double total = 0;
  for (const AccessProfile& access : profile.accesses)
    touched[access.buffer] = std::max(touched[access.buffer], footprint_bytes(access, extents));
  for (const auto& [buffer, bytes] : touched) total += bytes;
  const double room = useful_cache_share * machine.speed.cache_bytes;
  if (total > room) cache = {.overflowed = true, .is_reversed = schedule.is_reversed};
  for (const auto& [buffer, bytes] : touched) cache.bytes[buffer] = bytes * std::min(room / std::max(total, 1.0), 1.0);
}

bool is_poorly_coalesced(const AccessProfile& access, const Schedule& schedule, const Machine& machine) {
  const Coalescing own = coalescing_of(access, schedule, machine);
  const int bytes = own.width * access.bytes;
  return bytes < 8 || 2 * bytes * std::min(schedule.threads, machine.wave_size) <= own.sectors * sector_bytes;
}

}  // namespace fusible::kernel
