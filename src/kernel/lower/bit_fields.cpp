#include "kernel/lower/bit_fields.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/primitives.h"
#include "graph/scalar.h"

namespace fusible::kernel {
namespace {

constexpr int widest_field = 8;
constexpr int mantissa_bits = 23;

class FieldFinder {
 public:
  FieldFinder(const Expressions& exprs, Coordinates& coordinates, const KnownTruth& truth)
      : exprs_(&exprs), coordinates_(&coordinates), truth_(&truth) {}

  [[nodiscard]] std::optional<BitField> in_float(ExprId id) const {
    const Expr& own = (*exprs_)[id];
    if (own.applies(cast) && is_integer((*exprs_)[own.operands[0]].dtype)) {
      const std::optional<BitField> field = in_integer(own.operands[0]);
      const bool is_exact = field && field->width <= widest_field &&
                            std::ldexp(1, field->width) + std::abs(field->bias) <= 2 / epsilon(own.dtype);
      return is_exact ? field : std::nullopt;
    }
    const double number =
        own.applies(add) || own.applies(sub) ? (*exprs_)[own.operands[1]].constant().value_or(NAN) : NAN;
    if (number != std::round(number) || std::abs(number) > 256 || !(*exprs_)[own.operands[0]].applies(cast)) return {};
    std::optional<BitField> field = in_float(own.operands[0]);
    if (field) field->bias += own.primitive == add ? number : -number;
    return field;
  }

 private:
  using enum Primitive;

  [[nodiscard]] std::optional<std::int64_t> known(ExprId id) const {
    const Expr& own = (*exprs_)[id];
    if (own.kind == Expr::Kind::index) {
      const Index settled = coordinates_->settle(own.index);
      return settled.terms.empty() ? settled.constant.constant() : std::nullopt;
    }
    if (!is_integer(own.dtype) || (!own.applies(cast) && !own.applies(mul) && !own.applies(add))) return {};
    std::vector<std::int64_t> operands;
    for (const ExprId operand : own.operands) {
      const std::optional<std::int64_t> value = known(operand);
      if (!value) return {};
      operands.push_back(*value);
    }
    return own.primitive == cast ? wrap_to(operands[0], own.dtype)
                                 : apply_to_integers(own.primitive, operands.data(), own.dtype);
  }

  [[nodiscard]] std::optional<BitField> in_integer(ExprId id) const {
    const Expr& own = (*exprs_)[id];
    const int bits = bit_width(own.dtype);
    if (!is_integer(own.dtype)) return {};
    if (own.kind == Expr::Kind::load)
      return bits >= 8 && bits <= 32 ? std::optional(BitField{id, 0, bits, is_signed(own.dtype)}) : std::nullopt;
    if (own.kind != Expr::Kind::apply) return {};
    if (own.primitive == select) {
      const std::optional<bool> condition = (*truth_)(own.operands[0]);
      return condition ? in_integer(own.operands[*condition ? 1 : 2]) : std::nullopt;
    }
    std::optional<BitField> field = in_integer(own.operands[0]);
    if (!field || field->bias != 0) return {};
    if (own.primitive == bitcast && bits == 4 && field->width == 4)
      return BitField{field->load, field->shift, 4, is_signed(own.dtype)};
    if (own.primitive == cast) {
      const bool fits = is_signed(own.dtype) ? field->width + (field->is_signed ? 0 : 1) <= bits
                                             : !field->is_signed && field->width <= bits;
      return fits ? field : std::nullopt;
    }
    const std::optional<std::int64_t> number = own.operands.size() == 2 ? known(own.operands[1]) : std::nullopt;
    return number && *number >= 0 ? narrowed(*field, own, static_cast<std::uint64_t>(*number)) : std::nullopt;
  }

  static std::optional<BitField> narrowed(BitField field, const Expr& own, std::uint64_t number) {
    const auto dropping = [&](std::uint64_t count) -> std::optional<BitField> {
      if (std::cmp_greater_equal(count, field.width)) return {};
      return BitField{field.load, field.shift + static_cast<int>(count), field.width - static_cast<int>(count),
                      field.is_signed};
    };
    const auto keeping = [&](int count) -> std::optional<BitField> {
      if (count == 0 || (field.is_signed && count > field.width)) return {};
      return BitField{field.load, field.shift, std::min(field.width, count)};
    };
    if (own.primitive == shift_right) return dropping(number);
    if (own.primitive == logical_and && std::has_single_bit(number + 1)) return keeping(std::countr_one(number));
    const bool is_power = std::has_single_bit(number) && !field.is_signed;
    if (own.primitive == div && is_power) return dropping(std::countr_zero(number));
    if (own.primitive == rem && is_power) return keeping(std::countr_zero(number));
    const bool cannot_wrap =
        is_signed(own.dtype) && field.width + 2 <= bit_width(own.dtype) && number >> field.width == 0;
    if ((own.primitive != add && own.primitive != sub) || !cannot_wrap) return {};
    field.bias = static_cast<double>(number) * (own.primitive == add ? 1 : -1);
    return field;
  }

  const Expressions* exprs_;
  Coordinates* coordinates_;
  const KnownTruth* truth_;
};

}  // namespace

std::optional<BitField> float_field(const Expressions& exprs, ExprId id, Coordinates& coordinates,
                                    const KnownTruth& truth) {
  return FieldFinder(exprs, coordinates, truth).in_float(id);
}

Code field_as_float(const BitField& field, Code loaded, DType stored) {
  Emitter& emitter = *loaded.emitter;
  const int dropped = field.shift + field.width >= mantissa_bits ? std::min(16, field.shift) : 0;
  Code bits = loaded.to(DType::u32) >> dropped;
  Code position = bits.like(field.shift - dropped);
  // Every other byte goes back to where it lies in its word, so that the compiler need not shift it at all.
  if (bit_width(stored) == 8 && loaded.lanes() > 1) {
    const Code within = (emitter.lane(loaded.lanes()).to(DType::u32) & 1) * 8;
    bits = apply(Op::shift_left, {bits, within});
    position = position + within;
  }
  // In this number the bit at that position is worth 1. With its sign bit flipped, a field counts from its least value.
  const Code power = ((bits.like(127 + mantissa_bits) - position) << mantissa_bits).bits_as(DType::f32);
  // An instruction takes only one constant. A share that cancels, but varies, keeps this one in a register.
  const Code share = (emitter.thread() & 1).to(DType::f32) * 0.5;
  const Code zero = fma(power, share, power + (field.is_signed ? 1 << (field.width - 1) : 0));
  const Code own = bits & apply(Op::shift_left, {bits.like((1 << field.width) - 1), position});
  return apply(Op::bit_xor, {own, zero.bits_as(DType::u32)}).bits_as(DType::f32) - (zero - field.bias);
}

}  // namespace fusible::kernel
