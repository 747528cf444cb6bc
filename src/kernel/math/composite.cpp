#include "kernel/math/composite.h"

#include <cmath>
#include <numbers>

namespace fusible::kernel {
namespace {

using std::numbers::pi;

Code logarithm(Code x, const std::optional<Elementary>& approximations) {
  return approximations && x.dtype() == DType::f32 ? Elementary::log(x) : apply(Op::log, {x});
}

// Never the coarse one, since its callers subtract 1.
Code exponential(Code x, const std::optional<Elementary>& approximations) {
  return approximations && x.dtype() == DType::f32 ? Elementary(false).exp(x) : apply(Op::exp, {x});
}

Code has_sign_bit(Code x) { return x.bits_as(x.dtype() == DType::f64 ? DType::i64 : DType::i32) < 0; }

// Of a ratio from 0 to 1. Turning by an eighth of a circle brings it below tan(pi / 8), where the series is short.
Code arctangent(Code ratio) {
  const Code turns = ratio > std::numbers::sqrt2 - 1;
  const Code t = select(turns, (ratio - 1) / (ratio + 1), ratio);
  const Code square = t * t;
  Code series = t.like(0);
  for (int term = t.dtype() == DType::f64 ? 20 : 9; term > 0; --term) {
    series = fma(series, square, t.like((term % 2 == 0 ? 1.0 : -1.0) / (2 * term + 1)));
  }
  const Code angle = fma(series * square, t, t);
  return select(turns, angle + pi / 4, angle);
}

}  // namespace

// Kahan's: `log(u) / (u - 1)` varies so slowly that the rounding of `u = 1 + x` does not show in it.
Code log1p(Code x, const std::optional<Elementary>& approximations) {
  const Code u = x + 1;
  const Code plain = logarithm(u, approximations);
  return select(equal(u, 1), x, select(abs(x) < 1, plain * (x / (u - 1)), plain));
}

// Likewise with `u = exp(x)`.
Code expm1(Code x, const std::optional<Elementary>& approximations) {
  const Code u = exponential(x, approximations);
  return select(equal(u, 1), x, select(abs(x) < 1, (u - 1) * (x / logarithm(u, approximations)), u - 1));
}

Code atan2(Code y, Code x) {
  const Code least = apply(Op::min, {abs(x), abs(y)});
  const Code most = apply(Op::max, {abs(x), abs(y)});
  const Code ratio = select(equal(most, 0), most, select(equal(least, INFINITY), least.like(1), least / most));
  const Code in_octant = arctangent(ratio);
  const Code in_quadrant = select(abs(x) < abs(y), x.like(pi / 2) - in_octant, in_octant);
  const Code in_half = select(has_sign_bit(x), x.like(pi) - in_quadrant, in_quadrant);
  return select(has_sign_bit(y), -in_half, in_half);
}

Code log_add_exp(Code a, Code b) {
  const std::optional approximations(Elementary(false));
  const Code most = apply(Op::max, {a, b});
  const Code rest = log1p(exponential(-abs(a - b), approximations), approximations);
  return select(abs(most) < INFINITY, most + rest, most);
}

}  // namespace fusible::kernel
