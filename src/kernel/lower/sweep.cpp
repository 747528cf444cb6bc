#include "kernel/lower/sweep.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <list>
#include <set>

#include "kernel/ir/round_up.h"
#include "kernel/lower/accumulator.h"
#include "kernel/lower/block_reduce.h"
#include "kernel/math/conversions.h"

namespace fusible::kernel {
namespace {

/// A thread's share of a reduction, for each of its places on the other axes.
struct Shares {
  ExprId id;
  std::vector<Accumulator> running;
  std::vector<RunningSum> settled;  // of a long sum's finished runs
};

/// A store or a reduction, which takes a value at every point of its axes.
struct Sink {
  const Store* store = nullptr;
  Shares* shares = nullptr;
  AxisSet unentered = 0;  // the axes whose loops it has yet to enter
};

Join join_of(const Expr& reduction) { return Join::by(reduction.primitive); }

// Each lane is joined with the lanes before it.
Code scan_lanes(Join join, Code value, Code zero) {
  const int lanes = value.lanes();
  for (int half = 1; half < lanes; half *= 2) {
    std::vector<int> picked;
    for (int lane = 0; lane < lanes; ++lane) picked.push_back((lane & half) != 0 ? (lane & -half) - 1 : lanes);
    value = join(value, value.emitter->pick({value, zero.spread(lanes)}, picked));
  }
  return value;
}

class Sweeper {
 public:
  Sweeper(const LoopNest& nest, const Schedule& schedule, int threads, Emitter& emitter, Coordinates& coordinates,
          Values& values, const std::function<void(const Store&)>& write)
      : nest_(&nest),
        schedule_(&schedule),
        threads_(threads),
        emitter_(&emitter),
        coordinates_(&coordinates),
        values_(&values),
        write_(&write),
        looped_(schedule.looped_axes()),
        chains_lanes_(nest.is_product && !emitter.machine().is_cpu() && nest.largest_load() &&
                      nest.exprs[nest.largest_load()].dtype != DType::f32) {}

  void run() {
    std::vector<Sink> sinks;
    for (const Store& store : nest_->stores) sinks.push_back({.store = &store, .unentered = store.axes & looped_});
    sweep(std::move(sinks));
  }

 private:
  using Key = std::pair<ExprId, std::vector<std::int64_t>>;

  [[nodiscard]] const Expr& expr(ExprId id) const { return nest_->exprs[id]; }
  [[nodiscard]] Key turn_of(ExprId id) const { return {id, coordinates_->turn_key(expr(id).axes)}; }
  [[nodiscard]] bool has_vector(AxisSet axes) const {
    return schedule_->vector_axis && contains(axes, *schedule_->vector_axis);
  }
  [[nodiscard]] int lanes_on(AxisSet axes) const { return has_vector(axes) ? schedule_->lanes() : 1; }

  // On a GPU a product's lanes add to one total in turn, which takes fewer registers and no additions at the end.
  [[nodiscard]] int share_lanes(const Expr& own) const {
    return lanes_on(chains_lanes_ && own.primitive == Primitive::add ? own.axes : own.axes | own.number);
  }

  // A scan starts from -0, which changes no number.
  [[nodiscard]] Code identity(const Expr& own) const {
    const DType dtype = own.dtype == DType::boolean ? DType::i32 : held_type(own.dtype);
    const Code zero = is_float(dtype) ? emitter_->real(dtype, 0) : emitter_->integer(dtype, 0);
    if (own.primitive == Primitive::add) return zero.like(own.kind == Expr::Kind::scan ? -0.0 : 0.0);
    if (own.primitive == Primitive::mul) return zero.like(1);
    const double extreme = own.primitive == Primitive::min ? INFINITY : -INFINITY;
    return zero.like(own.dtype == DType::boolean ? extreme > 0
                     : is_float(dtype)           ? extreme
                                                 : round_to(extreme, own.dtype));
  }

  [[nodiscard]] static Code result(const Expr& own, Code total) {
    return is_float(own.dtype) ? total : convert(total, own.dtype);
  }

  // A sum that another schedule could unroll is not long, so that both give the same bits.
  [[nodiscard]] bool is_long_sum(const Expr& own) const {
    double terms = 1;
    for (const std::size_t axis : members(own.number)) {
      const Split& split = schedule_->splits[axis];
      const auto most = static_cast<double>(nest_->exprs.axes[axis].most().value_or(INT64_MAX));
      terms *= ceil_ratio(most, split.threads * split.lanes);
    }
    return own.primitive == Primitive::add && is_float(own.dtype) && (own.number & looped_) != 0 &&
           terms > most_plain_terms;
  }

  // Adds the reductions under the roots that can be worked out before any of these loops is entered, and that wait for
  // no other such. Returns whether there was any.
  bool find_ready(const std::vector<ExprId>& roots, AxisSet unentered, std::set<ExprId>& ready) {
    bool found = false;
    for (const ExprId id : nest_->exprs.binders(roots)) {
      const Expr& own = expr(id);
      const bool is_outside = (own.axes & unentered) == 0;
      if (!own.reduces() || (is_outside && done_.contains(turn_of(id)))) continue;
      const AxisSet within = unentered | (own.kind == Expr::Kind::reduce ? own.number & looped_ : 0);
      const auto [known, is_new] = waits_.try_emplace({id, within});
      if (is_new) known->second = find_ready(own.children(), within, ready);
      if (is_outside && !known->second) ready.insert(id);
      found |= is_outside || known->second;
    }
    return found;
  }

  [[nodiscard]] std::vector<ExprId> roots_of(const Sink& sink) const {
    return sink.store != nullptr ? sink.store->roots() : expr(sink.shares->id).children();
  }

  void sweep(std::vector<Sink> sinks) {
    while (!sinks.empty()) {
      std::set<ExprId> ready;
      std::vector<Sink> now;
      std::vector<Sink> later;
      waits_.clear();
      for (const Sink& sink : sinks) (find_ready(roots_of(sink), sink.unentered, ready) ? later : now).push_back(sink);
      work_out(ready, std::move(now));
      sinks = std::move(later);
    }
  }

  void work_out(const std::set<ExprId>& ready, std::vector<Sink> sinks) {
    std::list<Shares> all;
    for (const ExprId id : ready) {
      if (expr(id).kind == Expr::Kind::scan) continue;
      sinks.push_back({.shares = &all.emplace_back(start_shares(id)), .unentered = expr(id).number & looped_});
    }
    feed(std::move(sinks));
    BlockReduce block(*emitter_, *schedule_, threads_);
    auto shares = all.begin();
    for (const ExprId id : ready) {
      const Expr& own = expr(id);
      const bool is_scan = own.kind == Expr::Kind::scan;
      block.post(is_scan ? scan_in_thread(id) : finish_shares(*shares++), join_of(own), identity(own), own.number,
                 is_scan);
    }
    const std::vector<std::vector<BlockReduce::Joined>> joined = block.collect();
    for (auto results = joined.begin(); const ExprId id : ready) {
      auto next = results++->begin();
      if (expr(id).kind == Expr::Kind::scan) {
        finish_scan(id, next);
      } else {
        coordinates_->for_each(expr(id).axes, [&] { values_->define(id, result(expr(id), next++->total)); });
      }
      done_.insert(turn_of(id));
    }
  }

  void feed(std::vector<Sink> sinks) {
    AxisSet unentered = 0;
    for (const Sink& sink : sinks) {
      if (sink.unentered == 0) feed_turn(sink);
      unentered |= sink.unentered;
    }
    std::erase_if(sinks, [](const Sink& sink) { return sink.unentered == 0; });
    if (sinks.empty()) return;
    const std::size_t axis = coordinates_->outermost(unentered);
    std::vector<Sink> inside;
    std::vector<Sink> others;
    for (Sink sink : sinks) {
      std::vector<Sink>& own = contains(sink.unentered, axis) ? inside : others;
      sink.unentered &= ~only(axis);
      own.push_back(sink);
    }
    enter_loop(axis, inside);
    feed(std::move(others));
  }

  void feed_turn(const Sink& sink) {
    if (sink.store != nullptr) return coordinates_->for_each(sink.store->axes, [&] { (*write_)(*sink.store); });
    const Expr& own = expr(sink.shares->id);
    auto share = sink.shares->running.begin();
    coordinates_->for_each(own.axes, [&] {
      Code total = share->get();
      coordinates_->for_each(own.number, [&] {
        total = values_->accumulate(own, join_of(own), total, lanes_on(own.axes | own.number) / share_lanes(own));
      });
      share++->set(total);
    });
  }

  void enter_loop(std::size_t axis, const std::vector<Sink>& sinks) {
    const std::map<ExprId, std::vector<RunningSum>> outer_carries = carries_;
    for (const ExprId id : nest_->needed()) {
      if (expr(id).kind == Expr::Kind::scan && expr(id).number == only(axis)) start_carries(id, true);
    }
    std::vector<Shares*> long_sums;
    for (const Sink& sink : sinks) {
      if (sink.shares != nullptr && sink.unentered == 0 && !sink.shares->settled.empty())
        long_sums.push_back(sink.shares);
    }
    const auto around_run = [&](const std::function<void()>& run) {
      run();
      for (Shares* shares : long_sums) settle(*shares);
    };
    coordinates_->loop(axis, [&] { sweep(sinks); }, long_sums.empty() ? Coordinates::AroundRun() : around_run);
    carries_ = outer_carries;
  }

  Shares start_shares(ExprId id) {
    const Expr& own = expr(id);
    const bool loops = (own.number & looped_) != 0;
    Shares shares{id};
    coordinates_->for_each(own.axes, [&] {
      shares.running.emplace_back(loops ? identity(own).spread(share_lanes(own)) : identity(own), loops);
      if (is_long_sum(own)) shares.settled.emplace_back(identity(own).spread(lanes_on(own.axes)), true, true);
    });
    return shares;
  }

  [[nodiscard]] Code over_lanes(const Expr& own, const Accumulator& share) const {
    const Code total = share.get().spread(share_lanes(own));
    return has_vector(own.number) && total.lanes() > 1 ? join_lanes(join_of(own), total) : total;
  }

  // Each run's lanes are joined first, which saves registers.
  void settle(Shares& shares) {
    const Expr& own = expr(shares.id);
    for (std::size_t i = 0; i < shares.running.size(); ++i) {
      shares.settled[i].add(over_lanes(own, shares.running[i]));
      shares.running[i].set(identity(own));
    }
  }

  [[nodiscard]] std::vector<Code> finish_shares(const Shares& shares) const {
    std::vector<Code> totals;
    for (std::size_t i = 0; i < shares.running.size(); ++i) {
      totals.push_back(shares.settled.empty() ? over_lanes(expr(shares.id), shares.running[i])
                                              : shares.settled[i].total());
    }
    return totals;
  }

  void start_carries(ExprId id, bool is_in_loop) {
    const Expr& own = expr(id);
    const AxisSet others = own.axes & ~own.number;
    std::vector<RunningSum>& carries = carries_[id] = {};
    coordinates_->for_each(others, [&] {
      carries.emplace_back(identity(own).spread(lanes_on(others)), is_in_loop, is_long_sum(own), join_of(own));
    });
  }

  [[nodiscard]] bool is_last_lane(const Expr& scan) const {
    const auto axis = static_cast<std::size_t>(std::countr_zero(scan.number));
    return has_vector(scan.number) || coordinates_->unrolled_lane(axis) + 1 == schedule_->splits[axis].lanes;
  }

  // Defines the scan as the sum within a thread's own lanes, and returns the total of those at each step.
  // Padding needs no mask: it comes after all that counts.
  std::vector<Code> scan_in_thread(ExprId id) {
    const Expr& own = expr(id);
    const Join join = join_of(own);
    std::vector<Code> totals;
    coordinates_->for_each(own.axes & ~own.number, [&] {
      Code sum;
      coordinates_->for_each(own.number, [&] {
        const Code term = values_->value(own.operands[0]).to(identity(own).dtype()).spread(lanes_on(own.axes));
        sum = has_vector(own.number) ? scan_lanes(join, term, identity(own)) : sum ? join(sum, term) : term;
        values_->define(id, sum);
        if (!is_last_lane(own)) return;
        totals.push_back(has_vector(own.number) ? sum.slice(sum.lanes() - 1, 1) : sum);
        sum = {};
      });
    });
    return totals;
  }

  void finish_scan(ExprId id, std::vector<BlockReduce::Joined>::const_iterator step) {
    const Expr& own = expr(id);
    if ((own.number & looped_) == 0) start_carries(id, false);
    auto carry = carries_.at(id).begin();
    coordinates_->for_each(own.axes & ~own.number, [&] {
      coordinates_->for_each(own.number, [&] {
        const Code within = values_->value(id);
        values_->define(id, result(own, join_of(own)(carry->plus(step->before), within)));
        if (is_last_lane(own)) carry->add(step++->total);
      });
      ++carry;
    });
  }

  const LoopNest* nest_;
  const Schedule* schedule_;
  int threads_;
  Emitter* emitter_;
  Coordinates* coordinates_;
  Values* values_;
  const std::function<void(const Store&)>* write_;
  AxisSet looped_;
  bool chains_lanes_;
  std::set<Key> done_;
  std::map<std::pair<ExprId, AxisSet>, bool> waits_;   // what `find_ready` said of each reduction's operands
  std::map<ExprId, std::vector<RunningSum>> carries_;  // of each scan, for each place on its other axes
};

}  // namespace

void sweep(const LoopNest& nest, const Schedule& schedule, int threads, Emitter& emitter, Coordinates& coordinates,
           Values& values, const std::function<void(const Store&)>& write) {
  Sweeper(nest, schedule, threads, emitter, coordinates, values, write).run();
}

}  // namespace fusible::kernel
