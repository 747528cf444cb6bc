// Elements become integer keys, with their indices to break ties. Three methods then find the first few, in order:
//
// - Rounds: each is one maximum over the row, which stays in registers. This serves a router.
// - Counting: an element's rank is how many come before it. That is quadratic, and serves short rows.
// - Descent: the first k of a long row lie in the k groups whose own first elements come first. So a tree of group
//   minima is built in one pass, and each of its levels is a short row.
#include "kernel/plan/sorting.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "graph/shapes.h"
#include "kernel/index/index_space.h"

namespace fusible::kernel {
namespace {

// The rows that a descent leaves to rounds, and to counting, are at most about so long.
constexpr std::int64_t longest_for_rounds = 4096;
constexpr std::int64_t longest_for_counting = 512;
// A thread holds a few elements of a group this long, which a wave reads whole.
constexpr std::int64_t longest_group = 256;

struct Method {
  bool takes_rounds = false;
  std::vector<Size> lengths;  // of each level of the tree, from the row itself up
  std::int64_t group = 1;
};

Method choose_method(const TensorType& x, const Attributes& attributes) {
  const Size& length = x.dim(attributes["axis"].integer());
  const std::int64_t count = attributes["count"].size().constant().value_or(INT64_MAX);
  Method method{.takes_rounds = count <= most_unrolled && bit_width(x.dtype) <= 32, .lengths = {length}};
  const std::int64_t longest = method.takes_rounds ? longest_for_rounds : longest_for_counting;
  if (!length.is_constant() || count > longest || (count == 1 && method.takes_rounds)) return method;
  const auto fitting =
      static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(longest / std::max<std::int64_t>(count, 1)));
  method.group = std::clamp<std::int64_t>(fitting, 2, longest_group);
  while (method.lengths.back().offset() > std::max(longest, method.group * count)) {
    method.lengths.push_back(ceil_div(method.lengths.back(), method.group));
  }
  return method;
}

Shape with_last(Shape shape, const Shape& last) {
  shape.pop_back();
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

// Works along the last axis. Of two keys the lesser comes first.
class Sorter {
 public:
  Sorter(GraphMaker& maker, Method method, Size count)
      : maker_(&maker), method_(std::move(method)), count_(std::move(count)) {}

  ValueId run(ValueId x, bool descending) {
    std::vector levels{keys_of(x, descending)};
    for (const Size& groups : method_.lengths | std::views::drop(1)) {
      if (levels.size() > 1) levels.back() = stored(levels.back());
      levels.back() = maker_->resized(levels.back(), -1, groups * method_.group, greatest(key_bits_));
      const ValueId grouped = maker_->shaped(levels.back(), with_last(maker_->dims(x), {groups, method_.group}));
      levels.push_back(maker_->make(reduce_min, {grouped}, {{"axis", -1}, {"keep", false}}));
    }
    if (levels.size() > 1 && method_.takes_rounds) levels.back() = stored(levels.back());
    ValueId chosen = first_of(levels.back(), count_to(method_.lengths.back()));
    for (const ValueId keys : levels | std::views::reverse | std::views::drop(1)) {
      if (method_.takes_rounds) chosen = stored(chosen);
      const ValueId groups = maker_->shaped(chosen, with_last(maker_->dims(x), {count_, 1}));
      const ValueId members = maker_->make(add, {with(mul, groups, method_.group), count_to(method_.group)});
      const ValueId indices = maker_->shaped(members, with_last(maker_->dims(x), {count_ * method_.group}));
      chosen = first_of(maker_->make(take_along, {keys, indices}, {{"axis", -1}}), indices);
    }
    return chosen;
  }

 private:
  using enum Primitive;

  static std::int64_t greatest(int signed_bits) { return INT64_MAX >> (64 - signed_bits); }

  ValueId with(Primitive primitive, ValueId x, std::int64_t number) {
    return maker_->make(primitive, {x, maker_->scalar(number, maker_->dtype(x))});
  }
  ValueId count_to(const Size& length) { return maker_->make(iota, {}, {{"length", length}}); }
  ValueId stored(ValueId x) { return maker_->stored(x, "the next step of a sort reads it at many places"); }

  // A float's bits are a sign and a magnitude, so both zeros get the key 0.
  ValueId float_keys(ValueId x) {
    if (bit_width(maker_->dtype(x)) < 16) x = maker_->as(DType::f32, x);
    key_bits_ = bit_width(maker_->dtype(x));
    const DType same = key_bits_ == 16 ? DType::i16 : key_bits_ == 32 ? DType::i32 : DType::i64;
    const ValueId bits = maker_->as(key_bits_ == 64 ? same : DType::i32, maker_->make(bitcast, {x}, {{"to", same}}));
    const ValueId magnitude = with(logical_and, bits, greatest(key_bits_));
    const ValueId key = maker_->make(select, {with(less, bits, 0), maker_->make(neg, {magnitude}), magnitude});
    return maker_->make(select,
                        {maker_->make(isnan, {x}), maker_->scalar(greatest(key_bits_), maker_->dtype(key)), key});
  }

  ValueId integer_keys(ValueId x) {
    const DType dtype = maker_->dtype(x);
    key_bits_ = bit_width(dtype) < 32 ? bit_width(dtype) + 1 : bit_width(dtype);
    const ValueId key = maker_->as(key_bits_ == 64 ? DType::i64 : DType::i32, x);
    return dtype == DType::u32 || dtype == DType::u64 ? with(logical_xor, key, ~greatest(key_bits_)) : key;
  }

  ValueId keys_of(ValueId x, bool descending) {
    const ValueId keys = is_float(maker_->dtype(x)) ? float_keys(x) : integer_keys(x);
    return descending ? maker_->make(logical_not, {keys}) : keys;
  }

  // Groups may pad the row.
  [[nodiscard]] int index_bits() const {
    const Size& length = method_.lengths.front();
    return length.is_constant() ? std::min<int>(std::bit_width<std::uint64_t>(length.offset() + method_.group), 32)
                                : 32;
  }

  // A key above its index, as one integer.
  ValueId packed(ValueId keys, ValueId indices) {
    const DType dtype = key_bits_ + index_bits() <= 32 ? DType::i32 : DType::i64;
    const ValueId high = with(shift_left, maker_->as(dtype, keys), dtype == DType::i64 ? 32 : index_bits());
    return maker_->make(logical_or, {high, maker_->as(dtype, indices)});
  }

  // The indices that belong to the first keys.
  ValueId first_of(ValueId keys, ValueId indices) {
    return method_.takes_rounds ? by_rounds(packed(keys, indices)) : by_counting(keys, indices);
  }

  // Unsigned, and turned so that the greatest comes first. Less the last winner, all that are left wrap round to above
  // those that have won, so a round needs no comparison.
  ValueId by_rounds(ValueId items) {
    const int width = bit_width(maker_->dtype(items));
    const ValueId turned = maker_->as(width == 64 ? DType::u64 : DType::u32, with(logical_xor, items, greatest(width)));
    std::vector winners{maker_->make(reduce_max, {turned}, {{"axis", -1}})};
    while (std::ssize(winners) < count_.offset()) {
      const ValueId next = maker_->make(reduce_max, {maker_->make(sub, {turned, winners.back()})}, {{"axis", -1}});
      winners.push_back(maker_->make(add, {winners.back(), next}));
    }
    const ValueId all = maker_->insert(concat, winners, {{"axis", -1}, {"unrolled", true}},
                                       {maker_->dtype(turned), with_last(maker_->dims(turned), {count_})});
    const ValueId low = maker_->as(DType::u32, maker_->make(logical_not, {all}));
    return maker_->as(DType::i64, width == 64 ? low : with(logical_and, low, greatest(index_bits() + 1)));
  }

  // The keys are stored first: two copies that differed in a bit could give two elements one rank.
  ValueId by_counting(ValueId keys, ValueId indices) {
    const Size length = maker_->dims(keys).back();
    const auto compare = [&](Primitive primitive, ValueId x) {
      return maker_->make(primitive, {maker_->shaped(x, with_last(maker_->dims(x), {1, length})),
                                      maker_->shaped(x, with_last(maker_->dims(x), {length, 1}))});
    };
    const ValueId items = stored(key_bits_ <= 32 ? packed(keys, indices) : keys);
    ValueId precedes = compare(less, items);
    if (key_bits_ > 32) {
      const ValueId wins_tie = maker_->make(logical_and, {compare(equal, items), compare(less, indices)});
      precedes = maker_->make(logical_or, {precedes, wins_tie});
    }
    const ValueId ranks =
        maker_->as(DType::i64, maker_->make(sum, {maker_->as(DType::i32, precedes)}, {{"axis", -1}, {"keep", false}}));

    const Shape rows = with_last(maker_->dims(keys), {1});
    const ValueId count = maker_->scalar(count_, DType::i64);
    const ValueId start = maker_->make(mul, {maker_->shaped(count_to(product(rows)), rows), count});
    const ValueId slots = maker_->make(select, {maker_->make(less, {ranks, count}), maker_->make(add, {start, ranks}),
                                                maker_->scalar(-1, DType::i64)});
    const ValueId blank = maker_->make(full, {}, {{"shape", Shape{product(rows) * count_}}, {"value", 0}});
    const ValueId spread = maker_->make(broadcast, {indices}, {{"shape", maker_->dims(keys)}});
    const ValueId placed = maker_->make(scatter, {blank, slots, spread}, {{"axis", 0}, {"drop", true}});
    return maker_->shaped(placed, with_last(rows, {count_}));
  }

  GraphMaker* maker_;
  Method method_;
  Size count_;
  int key_bits_ = 0;  // as a signed number
};

}  // namespace

ValueId decompose_argsort(GraphMaker& maker, ValueId x, const Attributes& attributes) {
  const Size count = attributes["count"].size();
  Extents perm(maker.dims(x).size());
  std::iota(perm.begin(), perm.end(), 0);
  std::swap(perm.back(), perm.end()[attributes["axis"].integer()]);
  const auto swapped = [&](ValueId value) {
    return std::ranges::is_sorted(perm) ? value : maker.make(Primitive::transpose, {value}, {{"perm", perm}});
  };
  Sorter sorter(maker, choose_method(maker.graph.type(x), attributes), count);
  return swapped(sorter.run(swapped(x), attributes["descending"].boolean()));
}

bool passes_repeatedly(const TensorType& x, const Attributes& attributes) {
  const Method method = choose_method(x, attributes);
  return method.takes_rounds && method.lengths.size() == 1 && attributes["count"].size() != 1;
}

std::vector<Size> ranked_by_counting(const TensorType& x, const Attributes& attributes) {
  const Method method = choose_method(x, attributes);
  if (method.takes_rounds) return {};
  std::vector<Size> ranked(method.lengths.size(), attributes["count"].size() * method.group);
  ranked.back() = method.lengths.back();
  return ranked;
}

}  // namespace fusible::kernel
