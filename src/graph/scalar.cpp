#include "graph/scalar.h"

#include <algorithm>

#include "graph/primitives.h"

namespace fusible {
namespace {

/// `u64` values are held in `int64_t`. This computes the primitives for which signedness matters; nothing for the
/// others.
std::optional<std::uint64_t> apply_unsigned(Primitive primitive, const std::int64_t* operands) {
  const auto x = [&](int i) { return static_cast<std::uint64_t>(operands[i]); };
  // clang-format off
  switch (primitive) {
    case Primitive::div: return x(1) == 0 ? 0 : x(0) / x(1);
    case Primitive::rem: return x(1) == 0 ? 0 : x(0) % x(1);
    case Primitive::pow: return wrapping_power(x(0), x(1));
    case Primitive::min: return std::min(x(0), x(1));
    case Primitive::max: return std::max(x(0), x(1));
    case Primitive::less: return x(0) < x(1);
    case Primitive::less_equal: return x(0) <= x(1);
    case Primitive::greater: return x(0) > x(1);
    case Primitive::greater_equal: return x(0) >= x(1);
    case Primitive::shift_right: return x(1) < 64 ? x(0) >> x(1) : 0;
    case Primitive::abs: return x(0);
    default: return std::nullopt;
  }
  // clang-format on
}

}  // namespace

std::int64_t wrap_to(std::int64_t value, DType dtype) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  const int spare = 64 - bit_width(dtype);
  const std::uint64_t high = static_cast<std::uint64_t>(value) << spare;
  return is_signed(dtype) ? static_cast<std::int64_t>(high) >> spare : static_cast<std::int64_t>(high >> spare);
}

std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t result = 1;
  for (; exponent != 0; base *= base, exponent /= 2) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

std::int64_t truncate_to(double value, DType dtype) {
  // INT64_MAX and UINT64_MAX are not representable as doubles: they round up, out of range.
  const double whole = round_to(value, dtype);
  if (dtype == DType::u64) return whole >= 0x1p64 ? -1 : static_cast<std::int64_t>(static_cast<std::uint64_t>(whole));
  return whole >= 0x1p63 ? INT64_MAX : static_cast<std::int64_t>(whole);
}

std::int64_t apply_to_integers(Primitive primitive, const std::int64_t* operands, DType dtype) {
  if (primitive == Primitive::logical_not && dtype == DType::boolean) return operands[0] == 0 ? 1 : 0;
  if (const auto result = dtype == DType::u64 ? apply_unsigned(primitive, operands) : std::nullopt)
    return static_cast<std::int64_t>(*result);
  return wrap_to(info(primitive).on_integers(operands), dtype);
}

Datum as_element(const Datum& number, DType dtype, bool saturate) {
  const Size* size = number.get_if<Size>();
  if (size != nullptr && !size->is_constant()) return number;
  if (is_float(dtype)) return round_to(number.number(), dtype, saturate);
  if (dtype == DType::boolean) return number.number() != 0;
  return size != nullptr ? wrap_to(size->offset(), dtype) : truncate_to(number.number(), dtype);
}

std::optional<double> constant_number(const Datum& datum) {
  const Size* size = datum.get_if<Size>();
  const bool is_number =
      size != nullptr ? size->is_constant() : datum.get_if<double>() != nullptr || datum.get_if<bool>() != nullptr;
  return is_number ? std::optional(datum.number()) : std::nullopt;
}

}  // namespace fusible
