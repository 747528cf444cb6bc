#include "kernel/schedule/profile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

namespace fusible::kernel {
namespace {

constexpr int widest_divisor = 16;
constexpr int widest_symbolic_divisor = 8;
// The elements that a block of a pointwise nest spans, about.
constexpr std::int64_t block_elements = 2048;
constexpr std::int64_t longest_held_row = 1 << 18;
constexpr double many_elements = 1 << 24;
constexpr double small_elements = 1 << 20;
constexpr double few_rows = 16;

AxisSet crossing_axes(const Profile& profile) {
  const AxisSet spread = profile.reduction_axes & ~profile.nest->unrolled_axes();
  const auto first = std::ranges::find_if(profile.order, [&](std::size_t axis) { return contains(spread, axis); });
  AxisSet row = 0;
  for (const ExprId id : profile.reductions) {
    if (first != profile.order.end() && contains(profile.exprs()[id].number, *first)) row |= profile.exprs()[id].number;
  }
  return spread & ~row;
}

class Profiler {
 public:
  Profiler(LoopNest& nest, const Machine& machine, Assumptions& assumptions)
      : exprs_(&nest.exprs), machine_(&machine), assumptions_(&assumptions) {
    profile_.nest = &nest;
    profile_.reduction_axes = nest.reduction_axes();
    profile_.order = members(nest.parallel_axes() | profile_.reduction_axes);
  }

  Profile run(std::span<const Buffer> buffers) && {
    for (const Access& access : accesses_of(*profile_.nest, buffers)) profile_.accesses.push_back({access});
    for (AccessProfile& access : profile_.accesses) {
      access.strides.resize(exprs_->axes.size());
      for (const std::size_t axis : members(exprs_->axes_of(*access.offset)))
        access.strides[axis] = typical_stride(*exprs_, *access.offset, axis);
    }
    sort_by_memory_order();
    if (!machine_->is_cpu()) bound_extents();
    estimate_extents(buffers);
    refine_strides();
    find_divisors();
    count_work();
    profile_.crossing_axes = crossing_axes(profile_);
    return std::move(profile_);
  }

 private:
  [[nodiscard]] const Size& extent(std::size_t axis) const { return exprs_->axes[axis].extent; }

  // That of the first access over most axes, whatever their extents, so that it is the same for any number of rows.
  // A product follows its matrix.
  void sort_by_memory_order() {
    const AxisSet spread = ~profile_.nest->unrolled_axes();
    const auto rank = [&](const Access& access) {
      if (!profile_.nest->is_product) return static_cast<double>(std::popcount(access.axes & spread));
      return typical_count(*exprs_, access.axes);
    };
    const AccessProfile& largest = *std::ranges::max_element(profile_.accesses, {}, [&](const Access& access) {
      return std::pair(rank(access), !access.contiguous.empty());
    });
    for (AccessProfile& access : profile_.accesses) access.is_major = rank(access) == rank(largest);
    if (profile_.nest->is_product) profile_.row_axes = profile_.nest->parallel_axes() & spread & ~largest.axes;
    std::ranges::reverse(profile_.order);
    std::ranges::stable_sort(profile_.order, {}, [&](std::size_t axis) {
      return largest.strides[axis] == 0 ? INFINITY : std::abs(largest.strides[axis]);
    });
  }

  [[nodiscard]] bool is_contiguous(std::size_t axis) const {
    return std::ranges::any_of(profile_.accesses, [&](const AccessProfile& access) {
      return access.is_major && !access.contiguous.empty() && access.contiguous[0] == axis;
    });
  }

  void bound_extents() {
    std::int64_t inner = 1;
    for (const std::size_t axis : profile_.order) {
      SizeRange& range = exprs_->axes[axis].range;
      const std::int64_t room = is_contiguous(axis) ? block_elements : block_elements / inner;
      if (extent(axis).is_constant()) {
        range = {extent(axis).offset(), extent(axis).offset()};
      } else if (contains(profile_.reduction_axes, axis)) {
        assumptions_->prefer_exact(extent(axis));
        range = assumptions_->range(extent(axis), 4, longest_held_row);
      } else if (room > 4 &&
                 (axis != profile_.order.back() || (is_contiguous(axis) && axis != profile_.order.front()))) {
        if (is_contiguous(axis) || inner <= widest_divisor) assumptions_->prefer_exact(extent(axis));
        range = assumptions_->range(extent(axis), is_contiguous(axis) ? 16 : 4, room / 2, 4);
      } else {
        range = exprs_->facts().range(extent(axis));
      }
      inner = std::min(inner * std::clamp<std::int64_t>(range.least.value_or(1), 1, block_elements), block_elements);
    }
  }

  void estimate_extents(std::span<const Buffer> buffers) {
    profile_.many.assign(exprs_->axes.size(), 1);
    profile_.few = profile_.safe = profile_.many;
    std::optional<std::size_t> outermost_free;
    double elements = 1;
    for (const std::size_t axis : profile_.order) {
      const Axis& own = exprs_->axes[axis];
      const auto most = std::max(static_cast<double>(own.most().value_or(INT64_MAX)), 1.0);
      const auto least = std::clamp(static_cast<double>(own.range.least.value_or(1)), 1.0, most);
      const bool is_close = own.extent.is_constant() || most <= 4 * std::max(least, 4.0);
      const bool is_free = !is_close && !contains(profile_.reduction_axes, axis);
      const double many = profile_.many[axis] =
          is_close ? most : std::floor(std::clamp(typical(own.extent), least, most));
      profile_.few[axis] = is_free ? std::clamp(few_rows, least, most) : many;
      profile_.safe[axis] = is_free ? std::max(least, 2.0) : many;
      if (is_free) outermost_free = axis;
      elements *= many;
    }
    if (!outermost_free) return;
    // Partial results are far fewer than the elements that they come from.
    const auto is_scratch = [&](const Access& access) {
      return access.store != nullptr || buffers[access.buffer].role == Buffer::Role::scratch;
    };
    const double total = many_elements / (std::ranges::all_of(profile_.accesses, is_scratch) ? 256 : 1);
    const double others = elements / profile_.many[*outermost_free];
    const double most = static_cast<double>(exprs_->axes[*outermost_free].most().value_or(INT64_MAX));
    profile_.many[*outermost_free] =
        std::floor(std::min(std::max(total / others, profile_.few[*outermost_free]), most));
    // It is short only if the whole tensor is small, or the other axes are long.
    profile_.safe[*outermost_free] =
        std::min(std::max(std::floor(small_elements / others), profile_.safe[*outermost_free] - 1), most);
  }

  // A symbolic stride that continues another axis follows from that one's estimate.
  void refine_strides() {
    for (AccessProfile& access : profile_.accesses) {
      const auto scale = [&](std::size_t axis) { return access.offset->scale_of(exprs_->axes[axis].coordinate); };
      std::vector<std::size_t> axes = members(access.axes & ~access.irregular);
      std::ranges::stable_sort(axes, {}, [&](std::size_t axis) { return std::abs(access.strides[axis]); });
      for (std::size_t i = 1; i < axes.size(); ++i) {
        if (scale(axes[i]).is_constant()) continue;
        const double reach = std::abs(access.strides[axes[i - 1]]) * profile_.many[axes[i - 1]];
        const bool continues = scale(axes[i]) == scale(axes[i - 1]) * extent(axes[i - 1]);
        access.strides[axes[i]] = continues ? reach : std::max(reach, access.strides[axes[i]]);
      }
    }
  }

  // A symbolic size is a whole number of vectors, or even, or odd: three variants at most.
  int divisor_of(const Size& size, int wanted, bool may_hope) {
    for (const int divisor : {wanted, std::min(wanted, 2)}) {
      if (size.is_constant() || divisor == 1 || exprs_->facts().divides(divisor, size) == Truth::yes) break;
      if (may_hope ? assumptions_->divides(divisor, size) : assumptions_->surely_divides(divisor, size)) return divisor;
    }
    int divisor = widest_divisor;
    while (divisor > 1 && exprs_->facts().divides(divisor, size) != Truth::yes) divisor /= 2;
    return divisor;
  }

  void find_divisors() {
    std::vector<int> wanted(exprs_->axes.size(), 1);
    const auto is_innermost = [&](std::size_t axis) { return axis == profile_.order.front(); };
    for (AccessProfile& access : profile_.accesses) {
      const bool matters = access.is_major && !access.contiguous.empty();
      const int width = matters ? std::min(machine_->vector_bytes / access.bytes, widest_symbolic_divisor) : 1;
      const bool may_hope = matters && is_innermost(access.contiguous[0]);
      if (matters) wanted[access.contiguous[0]] = std::max(wanted[access.contiguous[0]], width);
      access.divisor = divisor_of(access.offset->constant, width, may_hope);
      access.divisors.assign(exprs_->axes.size(), widest_divisor);
      for (const Term& term : access.offset->terms) {
        const Expr& atom = (*exprs_)[term.atom];
        if (atom.kind == Expr::Kind::axis && extent(atom.number) == 1) continue;
        int& divisor = atom.kind == Expr::Kind::axis ? access.divisors[atom.number] : access.divisor;
        divisor = std::min(divisor, divisor_of(term.scale, width, may_hope));
      }
    }
    profile_.divisors.assign(exprs_->axes.size(), 1);
    for (const std::size_t axis : profile_.order)
      profile_.divisors[axis] = divisor_of(extent(axis), wanted[axis], is_innermost(axis));
    // Lanes should not straddle the end of a chunk's elements, or the seam of a concatenation.
    for (const ExprId id : profile_.nest->needed()) {
      const Expr& bound = (*exprs_)[id];
      for (const std::size_t axis : members(bound.kind == Expr::Kind::below ? bound.axes : 0)) {
        const Size scale = bound.index.scale_of(exprs_->axes[axis].coordinate);
        if (scale != 1 && scale != -1) continue;
        const Size seam = bound.index.constant - bound.size + (scale == 1 ? 0 : 1);
        profile_.divisors[axis] = std::min(profile_.divisors[axis], divisor_of(seam, wanted[axis], is_innermost(axis)));
      }
    }
  }

  // What belongs to one of an unrolled axis's cases is worked out only at that place.
  [[nodiscard]] std::vector<double> shares_of_places(const std::vector<ExprId>& needed) const {
    const AxisSet unrolled = profile_.nest->unrolled_axes();
    std::vector<double> shares(exprs_->size(), 1);
    for (const ExprId id : needed) {
      const Expr& expr = (*exprs_)[id];
      double& share = shares[id.index];
      if (expr.kind == Expr::Kind::load && !expr.operands.empty()) {
        for (const std::size_t axis : members((*exprs_)[expr.operands[0]].axes & unrolled))
          share /= profile_.many[axis];
      } else if (expr.applies(Primitive::select) && includes(unrolled, (*exprs_)[expr.operands[0]].axes)) {
        share = std::min(shares[expr.operands[1].index] + shares[expr.operands[2].index], 1.0);
      } else if (!expr.binds()) {
        for (const ExprId operand : expr.operands) share = std::min(share, shares[operand.index]);
      }
    }
    return shares;
  }

  // An expression's level is the number of reductions that it waits for, one after another.
  void count_work() {
    const std::vector<ExprId> needed = profile_.nest->needed();
    const std::vector<double> shares = shares_of_places(needed);
    std::vector<int> level(exprs_->size());
    for (const ExprId id : needed) {
      const Expr& expr = (*exprs_)[id];
      for (const ExprId child : expr.children()) level[id.index] = std::max(level[id.index], level[child.index]);
      if (expr.reduces()) profile_.reductions.push_back(id);
      level[id.index] += expr.kind == Expr::Kind::reduce ? 1 : 0;
      profile_.instructions[expr.axes | (expr.binds() ? expr.number : 0)] +=
          shares[id.index] * instructions_of(*exprs_, expr);
    }
    // The passes that work each out, as bits, and whether it outlives one.
    std::vector<std::uint64_t> passes(exprs_->size());
    std::vector<bool> is_held(exprs_->size());
    const auto pass = [](int number) { return std::uint64_t{1} << std::min(number, 63); };
    for (const Store& store : profile_.nest->stores) passes[store.value.index] |= pass(level[store.value.index]);
    for (const ExprId id : needed | std::views::reverse) {
      const Expr& expr = (*exprs_)[id];
      const int own = level[id.index] - (expr.kind == Expr::Kind::reduce ? 1 : 0);
      for (const ExprId child : expr.children()) {
        passes[child.index] |= expr.kind == Expr::Kind::reduce ? pass(own) : passes[id.index];
        if (level[child.index] < own || expr.kind == Expr::Kind::scan) is_held[child.index] = true;
      }
      if (is_held[id.index] && expr.axes != 0)
        profile_.held[expr.axes] +=
            shares[id.index] *
            (bit_width(expr.dtype) < 32 && (expr.kind == Expr::Kind::load || expr.applies(Primitive::cast)) ? 0.5 : 1);
    }
    for (AccessProfile& access : profile_.accesses) {
      if (access.load) access.share = shares[access.load.index];
      if (access.load) access.passes = std::max(std::popcount(passes[access.load.index]), 1);
      profile_.passes = std::max(profile_.passes, access.passes);
    }
  }

  Expressions* exprs_;
  const Machine* machine_;
  Assumptions* assumptions_;
  Profile profile_;
};

}  // namespace

double instructions_of(const Expressions& exprs, const Expr& expr) {
  using enum Primitive;
  if (expr.kind == Expr::Kind::constant || expr.kind == Expr::Kind::axis) return 0;
  if (expr.kind == Expr::Kind::below) return 0.25;
  if (expr.kind == Expr::Kind::load) return bit_width(expr.dtype) < 32 ? 1 : 0;
  if (expr.kind == Expr::Kind::scan) return expr.primitive == logcumsumexp ? 120 : 3;
  if (expr.kind == Expr::Kind::quotient || expr.kind == Expr::Kind::remainder) return expr.size.is_constant() ? 6 : 40;
  if (expr.kind != Expr::Kind::apply) return expr.kind == Expr::Kind::reduce ? 1 : 4;
  static const std::map<Primitive, double> slow{
      {div, 3},   {exp, 6},  {exp2, 10}, {sigmoid, 7}, {sqrt, 6}, {tanh, 16},  {erf, 24},   {log, 24},
      {log2, 24}, {sin, 30}, {cos, 30},  {rem, 30},    {pow, 6},  {expm1, 36}, {log1p, 32}, {atan2, 40}};
  if (expr.primitive == cast) return expr.dtype == DType::f32 ? 0 : 1;
  const bool divides_integers = is_integer(expr.dtype) && (expr.primitive == div || expr.primitive == rem);
  if (divides_integers && exprs[expr.operands[1]].axes == 0) return 3;
  const auto found = slow.find(expr.primitive);
  return (found == slow.end() ? 1 : found->second) * (bit_width(expr.dtype) == 64 ? 2 : 1);
}

AxisSet Profile::innermost_axis() const {
  const auto first = std::ranges::find_if(order, [&](std::size_t axis) { return !exprs().axes[axis].is_unrolled; });
  return first == order.end() ? 0 : only(*first);
}

int Profile::narrowest_bytes(std::size_t axis) const {
  int narrowest = sizeof(double);
  for (const Access& access : accesses)
    narrowest = contains(access.axes, axis) ? std::min(narrowest, access.bytes) : narrowest;
  return narrowest;
}

Profile at_sizes(Profile profile, std::span<const Buffer> buffers, const SizeValues& sizes) {
  for (const std::size_t axis : profile.order)
    profile.many[axis] = static_cast<double>(profile.exprs().axes[axis].extent.evaluate(sizes));
  for (AccessProfile& access : profile.accesses) {
    const TensorType& type = buffers[access.buffer].type;
    if (type.strides.empty()) access.buffer_bytes = static_cast<double>(type.count().evaluate(sizes)) * access.bytes;
    for (const std::size_t axis : members(access.axes & ~access.irregular)) {
      access.strides[axis] =
          static_cast<double>(access.offset->scale_of(profile.exprs().axes[axis].coordinate).evaluate(sizes));
    }
  }
  return profile;
}

Profile profile_of(LoopNest& nest, std::span<const Buffer> buffers, const Machine& machine, Assumptions& assumptions) {
  return Profiler(nest, machine, assumptions).run(buffers);
}

}  // namespace fusible::kernel
