#include "kernel/plan/put_along.h"

#include "graph/primitives.h"
#include "graph/shapes.h"
#include "kernel/index/index_space.h"

namespace fusible::kernel {
namespace {

class Putter {
 public:
  Putter(GraphMaker& maker, std::span<const ValueId> operands, const Attributes& attributes, Numerics numerics)
      : maker_(&maker),
        wide_(numerics == Numerics::exact ? DType::f64 : DType::f32),
        x_(operands[0]),
        updates_(operands[2]),
        shape_(maker.dims(x_)),
        axis_(axis_index(attributes["axis"].integer(), shape_.size())),
        join_(combining_primitive(attributes)),
        // A gather checks the indices, and counts them from the start.
        places_(maker.make(gather, {count_to(shape_[axis_]), operands[1]}, {{"axis", 0}})) {}

  ValueId run() {
    const Size count = maker_->dims(places_)[axis_];
    const bool is_few = count.is_constant() && count.offset() <= most_unrolled;
    if (!join_ && !is_few) return by_scatter();
    for (std::int64_t i = 0; i < std::ssize(shape_); ++i) {
      if (std::cmp_equal(i, axis_)) continue;
      places_ = maker_->resized(places_, i, shape_[i], -1);
      updates_ = maker_->resized(updates_, i, shape_[i]);
    }
    return is_few ? one_by_one(count.offset()) : by_reduction();
  }

 private:
  using enum Primitive;

  ValueId count_to(const Size& length) { return maker_->make(iota, {}, {{"length", length}}); }

  ValueId coordinates(const Shape& shape, std::size_t axis) {
    Shape spread(shape.size(), 1);
    spread[axis] = shape[axis];
    return maker_->shaped(count_to(shape[axis]), spread);
  }

  ValueId by_scatter() {
    const Shape written = maker_->dims(places_);
    ValueId offsets = maker_->scalar(0, DType::i64);
    for (std::size_t i = 0; i < shape_.size(); ++i) {
      const ValueId outer = maker_->make(mul, {offsets, maker_->scalar(shape_[i], DType::i64)});
      offsets = maker_->make(add, {outer, i == axis_ ? places_ : coordinates(written, i)});
    }
    const ValueId flat = maker_->shaped(x_, {product(shape_)});
    return maker_->shaped(maker_->make(scatter, {flat, offsets, updates_}, {{"axis", 0}}), shape_);
  }

  ValueId one_by_one(std::int64_t count) {
    const ValueId here = coordinates(shape_, axis_);
    ValueId result = widened(x_);
    for (std::int64_t i = 0; i < count; ++i) {
      const Attributes one{{"axis", axis_}, {"start", i}, {"stop", i + 1}};
      const ValueId hits = maker_->make(equal, {maker_->make(slice, {places_}, one), here});
      const ValueId update = widened(maker_->make(slice, {updates_}, one));
      result = maker_->make(select, {hits, join_ ? maker_->make(*join_, {result, update}) : update, result});
    }
    return maker_->as(maker_->dtype(x_), result);
  }

  // The updates get an axis of their own, after that of the places.
  ValueId by_reduction() {
    const auto with_new_axis = [&](ValueId value, std::size_t axis) {
      Shape shape = maker_->dims(value);
      shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
      return maker_->shaped(value, shape);
    };
    const Primitive join = join_.value();
    const ValueId updates = with_new_axis(widened(updates_), axis_);
    const ValueId here = with_new_axis(coordinates(shape_, axis_), axis_ + 1);
    const ValueId hits = maker_->make(equal, {with_new_axis(places_, axis_), here});
    const ValueId identity = maker_->scalar(identity_of(join, maker_->dtype(updates)), maker_->dtype(updates));
    const ValueId terms = maker_->make(select, {hits, updates, identity});
    const ValueId totals = maker_->make(reduction_by(join), {terms}, {{"axis", axis_ + 1}, {"keep", false}});
    return maker_->as(maker_->dtype(x_), maker_->make(join, {widened(x_), totals}));
  }

  // So that a place rounds once, however many updates it has.
  ValueId widened(ValueId value) {
    const DType dtype = maker_->dtype(value);
    return join_ && is_float(dtype) && dtype != DType::f64 ? maker_->as(wide_, value) : value;
  }

  GraphMaker* maker_;
  DType wide_;
  ValueId x_;
  ValueId updates_;
  Shape shape_;
  std::size_t axis_;
  std::optional<Primitive> join_;
  ValueId places_;
};

}  // namespace

ValueId decompose_put_along(GraphMaker& maker, std::span<const ValueId> operands, const Attributes& attributes,
                            Numerics numerics) {
  return Putter(maker, operands, attributes, numerics).run();
}

}  // namespace fusible::kernel
