#include "backends/gpu/expressions.h"

#include <bit>
#include <cmath>
#include <cstdint>

#include <fmt/format.h>

namespace fusible::gpu {
namespace {

using kernel::Op;

template <class Float, class Bits>
std::string float_text(Bits bits, std::string_view type, std::string_view suffix) {
  const auto value = std::bit_cast<Float>(bits);
  if (!std::isfinite(value)) {
    return fmt::format("bit_cast<{}>(u{}({:#x}) /* {} */)", type, 8 * sizeof(Bits), bits, value);
  }
  const std::string digits = fmt::format("{}", value);
  return fmt::format("{}{}{}", digits, digits.find_first_of(".e") == std::string::npos ? ".0" : "", suffix);
}

/// C++ has no literal for the most negative integer.
std::string signed_text(std::int64_t value, std::int64_t least, std::string_view suffix) {
  return value == least ? fmt::format("({}{} - 1)", value + 1, suffix) : fmt::format("{}{}", value, suffix);
}

/// Empty if C++ has no operator with the operation's meaning on that type.
std::string_view infix_operator(Op op, DType dtype) {
  const bool may_overflow = dtype == DType::i32 || dtype == DType::i64;
  // clang-format off
  switch (op) {
    case Op::add: return may_overflow ? "" : "+";
    case Op::sub: return may_overflow ? "" : "-";
    case Op::mul: return may_overflow ? "" : "*";
    case Op::div: return "/";
    case Op::rem: return is_float(dtype) ? "" : "%";
    case Op::equal: return "==";
    case Op::not_equal: return "!=";
    case Op::less: return "<";
    case Op::less_equal: return "<=";
    case Op::bit_and: return dtype == DType::boolean ? "&&" : "&";
    case Op::bit_or: return dtype == DType::boolean ? "||" : "|";
    case Op::bit_xor: return dtype == DType::boolean ? "!=" : "^";
    case Op::shift_left: return "<<";
    case Op::shift_right: return ">>";
    default: return "";
  }
  // clang-format on
}

std::string function_name(Op op, DType from, DType to) {
  // clang-format off
  switch (op) {
    case Op::min: return "minimum";
    case Op::max: return "maximum";
    case Op::select: return "choose";
    case Op::rem: return "math_fmod";
    case Op::abs: return "math_fabs";
    case Op::round: return "math_rint";
    case Op::convert: return std::string(type_name(to));
    case Op::bitcast: return fmt::format("bit_cast<{}>", type_name(to));
    case Op::neg: return is_float(from) ? "-" : "neg";
    case Op::add: case Op::sub: case Op::mul: case Op::shuffle_xor:
    case Op::estimate_exp2: case Op::estimate_reciprocal: case Op::estimate_rsqrt: case Op::estimate_tanh:
      return std::string(to_string(op));
    default: return fmt::format("math_{}", to_string(op));
  }
  // clang-format on
}

std::string bracketed(const Expression& operand) { return operand.is_infix ? "(" + operand.text + ")" : operand.text; }

}  // namespace

std::string_view type_name(DType dtype) { return dtype == DType::boolean ? "bool" : to_string(dtype); }

std::string literal_text(const kernel::Variable& literal) {
  const std::uint64_t bits = literal.bits;
  // clang-format off
  switch (literal.type.dtype) {
    case DType::f32: return float_text<float>(static_cast<std::uint32_t>(bits), "f32", "f");
    case DType::f64: return float_text<double>(bits, "f64", "");
    case DType::i32: return signed_text(static_cast<std::int32_t>(bits), INT32_MIN, "");
    case DType::i64: return signed_text(static_cast<std::int64_t>(bits), INT64_MIN, "ll");
    case DType::u32: return fmt::format("{}u", bits);
    case DType::u64: return fmt::format("{}ull", bits);
    case DType::boolean: return bits != 0 ? "true" : "false";
    default: return fmt::format("{}({:#x})", type_name(literal.type.dtype), bits);
  }
  // clang-format on
}

bool converts_in_pairs(DType dtype) { return is_float(dtype) && bit_width(dtype) < 32; }

Expression apply(Op op, DType from, DType to, std::span<const Expression> operands) {
  if (op == Op::copy) return operands[0];
  if (op == Op::convert && converts_in_pairs(to))
    return {fmt::format("{0}(pack_{0}({1}, 0))", type_name(to), operands[0].text)};
  if (op == Op::convert && converts_in_pairs(from))
    return {fmt::format("unpack_{}({}, 0)", type_name(from), operands[0].text)};
  if (const std::string_view symbol = infix_operator(op, from); !symbol.empty()) {
    return {fmt::format("{} {} {}", bracketed(operands[0]), symbol, bracketed(operands[1])), true};
  }
  std::string arguments;
  for (const Expression& operand : operands) arguments += (arguments.empty() ? "" : ", ") + operand.text;
  return {fmt::format("{}({})", function_name(op, from, to), arguments)};
}

}  // namespace fusible::gpu
