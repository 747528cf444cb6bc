#include "kernel/math/elementary.h"

#include <array>
#include <cmath>
#include <numbers>
#include <span>
#include <utility>

namespace fusible::kernel {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

// Minimax fits, lowest power first. Each is good to a tenth of an ulp before rounding.
// (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2
constexpr std::array exp_fit{0.49999994, 0.166665196, 0.0416683927, 0.00836878084, 0.00138144672};
// (ln(1 + m) - m) / m^2 for 1 + m within a factor of sqrt(2) of 1
constexpr std::array log_fit{-0.499999881, 0.333333254,  -0.250015825, 0.200019762,  -0.166090772,
                             0.141817793,  -0.132429764, 0.129046902,  -0.0762210861};
// (tanh(x) / x - 1) / x^2 in x^2, for |x| <= 0.625
constexpr std::array tanh_fit{-0.333332837, 0.133314908, -0.0537434965, 0.0206505861, -0.0057170447};
// erf(x) / x - 1 in x^2, for |x| <= 1
constexpr std::array erf_fit{0.128379166,   -0.37612626,     0.112836003,   -0.0268544443,
                             0.00518953567, -0.000802084222, 7.88912294e-05};
// ln(erfc(1 + d)) for 0 <= d <= 3
constexpr std::array erfc_fit{-1.84960556,   -2.6389668,    -0.84311831,  -0.0415006876,
                              0.00989089254, -0.0018261635, 0.00018557407};
// log2(erfc(x)) / x for x >= 0, to 20 bits of erf
constexpr std::array frugal_erfc_fit{-1.62790821, -0.918376454, -0.148937065, 0.0297973913, -0.00299614323};

// Added to a small number, this leaves the nearest integer in the low bits.
constexpr double rounder = 0x1.8p23;
constexpr double rounder_bits = 0x4b400000;

bool has_estimates(Code x) { return x.emitter->machine().has_estimates; }

Code polynomial(Code x, std::span<const double> coefficients) {
  Code sum = x.like(coefficients.back());
  for (std::size_t i = coefficients.size() - 1; i > 0; --i) sum = fma(sum, x, x.like(coefficients[i - 1]));
  return sum;
}

Code at_most(Code x, double limit) { return select(x > limit, x.like(limit), x); }

Code with_sign_of(Code x, Code magnitude) {
  return (magnitude.bits_as(DType::u32) | (x.bits_as(DType::u32) & 0x80000000)).bits_as(DType::f32);
}

// For an operand that is neither subnormal nor near overflow.
Code reciprocal(Code x) { return has_estimates(x) ? apply(Op::estimate_reciprocal, {x}) : x.like(1) / x; }

// One step of Newton's method. It is not taken from a zero, whose sign it would lose, nor from an infinity.
Code refined_quotient(Code a, Code b, Code inverse) {
  const Code rough = a * inverse;
  const Code rest = fma(rough, -b, a);
  return select(abs(rest) < abs(a), fma(rest, inverse, rough), rough);
}

// e^r * 2^k, where `rounded` is k + rounder. Two factors reach both subnormal results and overflow.
Code scaled_exp(Code r, Code rounded) {
  const Code near_one = fma(polynomial(r, exp_fit) * r, r, r) + 1;
  const Code exponents = rounded.bits_as(DType::u32) - (rounder_bits - 2 * 127);
  const Code half = exponents >> 1;
  return near_one * (half << 23).bits_as(DType::f32) * ((exponents - half) << 23).bits_as(DType::f32);
}

// x is k * ln(2) + r. The second result is k + rounder.
std::pair<Code, Code> reduce_by_ln2(Code x) {
  const Code rounded = fma(x, x.like(log2e), x.like(rounder));
  const Code k = rounded - rounder;
  const auto ln2_high = static_cast<double>(static_cast<float>(ln2));
  return {fma(k, x.like(ln2_high - ln2), fma(k, x.like(-ln2_high), x)), rounded};
}

// For |x| < 87, where one factor does.
Code moderate_exp(Code x) {
  const auto [r, rounded] = reduce_by_ln2(x);
  const Code power = (rounded.bits_as(DType::u32) - (rounder_bits - 127)) << 23;
  return (fma(polynomial(r, exp_fit) * r, r, r) + 1) * power.bits_as(DType::f32);
}

struct Logarithm {
  Code exponent;
  Code fraction;  // the natural logarithm of what is left
};

Logarithm split_logarithm(Code x) {
  constexpr double root_half_bits = 0x3f3504f3;
  constexpr double one_bits = 0x3f800000;
  const Code subnormal = x < 0x1p-126;
  const Code bits = select(subnormal, x * 0x1p24, x).bits_as(DType::u32) + (one_bits - root_half_bits);
  const Code m = ((bits & 0x7fffff) + root_half_bits).bits_as(DType::f32) - 1;
  return {.exponent = (bits >> 23).to(DType::i32).to(DType::f32) - select(subnormal, x.like(127 + 24), x.like(127)),
          .fraction = fma(polynomial(m, log_fit) * m, m, m)};
}

Code with_logarithm_limits(Code x, Code result) {
  const Code special = select(equal(x, 0), x.like(-INFINITY), select(x < 0, x.like(NAN), x));
  return select((x > 0) & (x < INFINITY), result, special);
}

}  // namespace

Code Elementary::exp(Code x) const {
  if (coarse_ && has_estimates(x)) {
    // The square reaches the subnormal results, which the estimate flushes.
    const Code root = normal_exp(x, 0.5);
    return root * root;
  }
  if (has_estimates(x)) {
    // The estimate takes whatever the clamp leaves over, so it reaches both subnormal results and overflow.
    const Code rounded = apply(Op::max, {apply(Op::min, {x * log2e, x.like(126)}), x.like(-126)}) + rounder;
    const auto log2e_high = static_cast<double>(static_cast<float>(log2e));
    const Code rest = fma(x, x.like(log2e - log2e_high), fma(x, x.like(log2e_high), x.like(rounder) - rounded));
    const Code power = (rounded.bits_as(DType::u32) - (rounder_bits - 127)) << 23;
    return apply(Op::estimate_exp2, {rest}) * power.bits_as(DType::f32);
  }
  // Underflow is slow on a CPU, and masked elements would cause it all the time.
  const Code vanishes = x < -104;
  const auto [r, rounded] = reduce_by_ln2(select(vanishes, x.like(0), at_most(x, 89)));
  return select(vanishes, x.like(0), scaled_exp(r, rounded));
}

// e^(scale * x), where a subnormal result does not matter. The scale is a power of two.
Code Elementary::normal_exp(Code x, double scale) const {
  return coarse_ && has_estimates(x) ? apply(Op::estimate_exp2, {x * (scale * log2e)}) : exp(x * scale);
}

Code Elementary::sigmoid(Code x) const { return reciprocal(normal_exp(x, -1) + 1); }

Code Elementary::tanh(Code x) const {
  const Code square = x * x;
  const Code near_zero = fma(polynomial(square, tanh_fit) * square, abs(x), abs(x));
  const Code power = has_estimates(x) ? normal_exp(abs(x), 2) : moderate_exp(at_most(abs(x), 10) * 2);
  const Code far = fma(reciprocal(power + 1), x.like(-2), x.like(1));
  return with_sign_of(x, select(abs(x) < 0.625, near_zero, far));
}

Code Elementary::erf(Code x) const {
  const Code near_zero = fma(polynomial(x * x, erf_fit), abs(x), abs(x));
  const Code logarithm = polynomial(at_most(abs(x), 4) - 1, erfc_fit);
  const Code far = x.like(1) - (has_estimates(x) ? normal_exp(logarithm, 1) : moderate_exp(logarithm));
  return with_sign_of(x, select(abs(x) < 1, near_zero, far));
}

Code Elementary::frugal(Primitive primitive, DType dtype, Code x) const {
  if (primitive == Primitive::tanh && dtype == DType::bf16 && x.emitter->machine().estimates_tanh) {
    return apply(Op::estimate_tanh, {x});
  }
  if (primitive != Primitive::erf || !coarse_ || !has_estimates(x)) return {};
  // Good to 14 bits, where the two meet.
  const Code far = x.like(1) - apply(Op::estimate_exp2, {polynomial(abs(x), frugal_erfc_fit) * abs(x)});
  return select(abs(x) < 0x1p-7, x * (2 * std::numbers::inv_sqrtpi), with_sign_of(x, far));
}

Code Elementary::exp2(Code x) {
  const Code bounded = select(x < -151, x.like(-151), at_most(x, 129));
  const Code rounded = bounded + rounder;
  return scaled_exp((bounded - (rounded - rounder)) * ln2, rounded);
}

Code Elementary::log(Code x) {
  const auto [exponent, fraction] = split_logarithm(x);
  return with_logarithm_limits(x, fma(exponent, x.like(ln2), fraction));
}

Code Elementary::log2(Code x) {
  const auto [exponent, fraction] = split_logarithm(x);
  return with_logarithm_limits(x, fma(fraction, x.like(log2e), exponent));
}

Code Elementary::divide(Code a, Code b, bool refines) {
  if (const auto constant = b.real(); constant && std::isnormal(static_cast<float>(1 / *constant))) {
    return a * (1 / *constant);
  }
  if (!has_estimates(b) && b.lanes() > 1) return a / b;
  // The reciprocal of a divisor at either end of the range would overflow or be flushed.
  const Code scale = select(abs(b) < 0x1p-100, b.like(0x1p32), select(abs(b) > 0x1p100, b.like(0x1p-32), b.like(1)));
  const Code inverse = reciprocal(b * scale);
  return refines ? refined_quotient(a * scale, b * scale, inverse) : a * inverse * scale;
}

Code Elementary::divide_exactly(Code a, Code count) {
  const double inverse = 1 / count.real().value();
  if (!std::isnormal(static_cast<float>(inverse))) return a / count;
  int exponent = 0;
  return std::frexp(inverse, &exponent) == 0.5 ? a * inverse : refined_quotient(a, count, a.like(inverse));
}

Code Elementary::rsqrt(Code x) {
  if (!has_estimates(x)) return x.like(1) / apply(Op::sqrt, {x});
  const Code root_scale = select(x < 0x1p-126, x.like(0x1p12), x.like(1));
  return apply(Op::estimate_rsqrt, {x * root_scale * root_scale}) * root_scale;
}

}  // namespace fusible::kernel
