#include "kernel/math/pointwise.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <vector>

#include "kernel/math/composite.h"

namespace fusible::kernel {
namespace {

// For the primitives that are one operation.
Op op_of(Primitive primitive) {
  using P = Primitive;
  static const std::map<Primitive, Op> same{
      {P::add, Op::add},
      {P::sub, Op::sub},
      {P::mul, Op::mul},
      {P::div, Op::div},
      {P::rem, Op::rem},
      {P::pow, Op::pow},
      {P::min, Op::min},
      {P::max, Op::max},
      {P::neg, Op::neg},
      {P::abs, Op::abs},
      {P::exp, Op::exp},
      {P::exp2, Op::exp2},
      {P::log, Op::log},
      {P::log2, Op::log2},
      {P::sin, Op::sin},
      {P::cos, Op::cos},
      {P::erf, Op::erf},
      {P::tanh, Op::tanh},
      {P::sqrt, Op::sqrt},
      {P::round, Op::round},
      {P::ceil, Op::ceil},
      {P::floor, Op::floor},
      {P::equal, Op::equal},
      {P::not_equal, Op::not_equal},
      {P::less, Op::less},
      {P::less_equal, Op::less_equal},
      {P::logical_or, Op::bit_or},
      {P::logical_and, Op::bit_and},
      {P::logical_xor, Op::bit_xor},
  };
  return same.at(primitive);
}

Code direct(Primitive primitive, std::span<const Code> x) {
  if (primitive == Primitive::greater) return x[1] < x[0];
  if (primitive == Primitive::greater_equal) return apply(Op::less_equal, {x[1], x[0]});
  return x.size() == 1 ? apply(op_of(primitive), {x[0]}) : apply(op_of(primitive), {x[0], x[1]});
}

Code constant_power(Code base, std::uint64_t exponent) {
  Code result = base.like(1);
  for (; exponent != 0; exponent /= 2, base = base * base) {
    if (exponent % 2 == 1) result = result * base;
  }
  return result;
}

// By squaring, once for each bit of the exponent.
Code integer_power(Code base, Code exponent) {
  if (const auto known = exponent.integer(); known && *known >= 0) {
    return constant_power(base, static_cast<std::uint64_t>(*known));
  }
  Emitter& emitter = *base.emitter;
  const int lanes = std::max(base.lanes(), exponent.lanes());
  const Code result = emitter.copy(base.like(1).spread(lanes));
  const Code square = emitter.copy(base);
  emitter.loop(emitter.integer(DType::u64, bit_width(base.dtype())), [&](Code bit) {
    const Code so_far = emitter.copy(result);
    const Code factor = emitter.copy(square);
    const Code is_clear = equal(apply(Op::shift_right, {exponent.to(DType::u64), bit}) & 1, 0);
    emitter.update(result, select(is_clear, so_far, so_far * factor));
    emitter.update(square, factor * factor);
  });
  const Code is_fraction = (exponent < 0) & ((base < -1) | (base > 1));
  return select(is_fraction, base.like(0), emitter.copy(result));
}

// A division by 0 gives 0, and one by -1 wraps.
Code integer_division(Primitive primitive, Code a, Code b) {
  const Code by_zero = equal(b, 0);
  const Code by_minus_one = is_signed(b.dtype()) ? equal(b, -1) : by_zero.like(0);
  const Code safe = select(by_zero | by_minus_one, b.like(1), b);
  if (primitive == Primitive::rem) return a % safe;
  return select(by_zero, a.like(0), select(by_minus_one, -a, a / safe));
}

// The statements shift only unsigned integers, and by less than their width.
Code shift(Primitive primitive, Code x, Code count) {
  const int width = bit_width(x.dtype());
  const DType bits = width == 64 ? DType::u64 : DType::u32;
  const Code steps = count.to(bits);
  const Code is_partial = steps < width;
  const Op op = primitive == Primitive::shift_left ? Op::shift_left : Op::shift_right;
  // Inverting a negative number before and after fills it with ones.
  const bool keeps_sign = op == Op::shift_right && is_signed(x.dtype());
  const Code sign = keeps_sign ? -(x.to(bits) >> (width - 1)) : steps.like(0);
  const Code moved = apply(op, {apply(Op::bit_xor, {x.to(bits), sign}), steps & (width - 1)});
  return apply(Op::bit_xor, {select(is_partial, moved, steps.like(0)), sign}).to(x.dtype());
}

Code on_integers(Primitive primitive, std::span<const Code> x) {
  switch (primitive) {
    case Primitive::div:
    case Primitive::rem:
      return integer_division(primitive, x[0], x[1]);
    case Primitive::pow:
      return integer_power(x[0], x[1]);
    case Primitive::shift_left:
    case Primitive::shift_right:
      return shift(primitive, x[0], x[1]);
    case Primitive::logical_not:
      return apply(Op::bit_xor, {x[0], x[0].emitter->integer(x[0].dtype(), -1)});
    case Primitive::abs:
      return select(x[0] < 0, -x[0], x[0]);
    case Primitive::floor:
    case Primitive::ceil:
    case Primitive::round:
      return x[0];
    case Primitive::isnan:
      return x[0].emitter->integer(DType::boolean, 0);
    default:
      return direct(primitive, x);
  }
}

Code on_booleans(Primitive primitive, std::span<const Code> x) {
  if (primitive == Primitive::logical_not) return apply(Op::bit_xor, {x[0], x[0].like(1)});
  if (primitive == Primitive::logical_and || primitive == Primitive::logical_or) return direct(primitive, x);
  std::vector<Code> numbers;
  for (const Code operand : x) numbers.push_back(operand.to(DType::i32));
  return on_integers(primitive, numbers);
}

Code approximate_power(Code base, Code exponent) {
  if (base.real() == 2) return Elementary::exp2(exponent);
  const double power = exponent.real().value_or(NAN);
  if (power >= 0 && power <= 8 && power == std::floor(power)) {
    return constant_power(base, static_cast<std::uint64_t>(power));
  }
  if (power == -1) return base.like(1) / base;
  if (std::abs(power) != 0.5) return apply(Op::pow, {base, exponent});
  // Unlike a root, a power takes -0 and -infinity as positive.
  const Code radicand = select(equal(base, -INFINITY), base.like(INFINITY), base + 0.0);
  return power > 0 ? apply(Op::sqrt, {radicand}) : Elementary::rsqrt(radicand);
}

Code approximately(Primitive primitive, std::span<const Code> x, const Elementary& elementary) {
  switch (primitive) {
    case Primitive::pow:
      return approximate_power(x[0], x[1]);
    case Primitive::exp:
      return elementary.exp(x[0]);
    case Primitive::exp2:
      return Elementary::exp2(x[0]);
    case Primitive::log:
      return Elementary::log(x[0]);
    case Primitive::log2:
      return Elementary::log2(x[0]);
    case Primitive::tanh:
      return elementary.tanh(x[0]);
    case Primitive::erf:
      return elementary.erf(x[0]);
    case Primitive::sigmoid:
      return elementary.sigmoid(x[0]);
    default:
      return direct(primitive, x);
  }
}

}  // namespace

Code pointwise(Primitive primitive, std::span<const Code> operands, const std::optional<Elementary>& approximations) {
  const Code x = operands[0];
  if (x.dtype() == DType::boolean) return on_booleans(primitive, operands);
  if (!is_float(x.dtype())) return on_integers(primitive, operands);
  if (primitive == Primitive::isnan) return is_nan(x);
  if (primitive == Primitive::log1p) return log1p(x, approximations);
  if (primitive == Primitive::expm1) return expm1(x, approximations);
  if (primitive == Primitive::atan2) return atan2(x, operands[1]);
  if (approximations && x.dtype() == DType::f32) return approximately(primitive, operands, *approximations);
  if (primitive == Primitive::sigmoid) return x.like(1) / (apply(Op::exp, {-x}) + 1);
  return direct(primitive, operands);
}

}  // namespace fusible::kernel
