#pragma once

#include "kernel/math/composite.h"

namespace fusible::kernel {

/// How a reduction or a scan makes one value of two.
class Join {
 public:
  Join(Op op) : op_(op) {}  // NOLINT(google-explicit-constructor): most joins are one operation

  /// See `joining_primitive`.
  static Join by(Primitive primitive) {
    using enum Primitive;
    Join join = primitive == mul ? Op::mul : primitive == min ? Op::min : primitive == max ? Op::max : Op::add;
    join.is_of_logarithms_ = primitive == logcumsumexp;
    return join;
  }

  Code operator()(Code a, Code b) const { return is_of_logarithms_ ? log_add_exp(a, b) : apply(op_, {a, b}); }

 private:
  Op op_;
  bool is_of_logarithms_ = false;
};

}  // namespace fusible::kernel
