#include "kernel/lower/values.h"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "kernel/lower/bit_fields.h"
#include "kernel/math/conversions.h"
#include "kernel/math/pointwise.h"

namespace fusible::kernel {

Values::Values(const LoopNest& nest, std::span<const Buffer> buffers, Numerics numerics, bool is_beside_core,
               AxisSet innermost_axis, Emitter& emitter, Coordinates& coordinates, Reader read, FromCore from_core)
    : exprs_(&nest.exprs),
      emitter_(&emitter),
      coordinates_(&coordinates),
      read_(std::move(read)),
      from_core_(std::move(from_core)),
      is_beside_core_(is_beside_core),
      innermost_axis_(innermost_axis),
      precision_(precision_needed(nest, buffers)) {
  if (numerics == Numerics::exact) return;
  const AxisSet widest =
      std::ranges::max(nest.stores, {}, [](const Store& store) { return std::popcount(store.axes); }).axes;
  approximations_.emplace(std::ranges::all_of(nest.stores, [&](const Store& store) {
    return store.axes != widest || bit_width(buffers[store.buffer].type.dtype) < 32;
  }));
}

bool Values::is_fast(const Expr& expr) const { return approximations_ && held_type(expr.dtype) == DType::f32; }

Code Values::to_store(ExprId id, DType dtype) { return narrowed(value(id), dtype, false); }

std::optional<Code> Values::stored_form(Code held, DType dtype) const {
  const auto known = stored_forms_.find({held.var, dtype});
  return known == stored_forms_.end() ? std::nullopt : std::optional(known->second);
}

Code Values::narrowed(Code held, DType dtype, bool saturate) {
  const std::optional<Code> known = saturate ? std::nullopt : stored_form(held, dtype);
  return known ? *known : narrow(held, dtype, saturate);
}

Code Values::widened(Code stored, DType dtype) {
  const Code held = widen(stored, dtype);
  if (dtype != DType::boolean) stored_forms_[{held.var, dtype}] = stored;
  return held;
}

Code Values::value(ExprId id) {
  std::pair key(id, coordinates_->key(expr(id).axes));
  if (const auto known = values_.find(key); known != values_.end()) return known->second;
  Code code;
  emitter_->outside(coordinates_->depth(expr(id).axes), [&] { code = evaluate(id); });
  return values_[std::move(key)] = code;
}

Code Values::evaluate(ExprId id) {
  const Expr& own = expr(id);
  switch (own.kind) {
    case Expr::Kind::constant:
      return emitter_->real(held_type(own.dtype), std::bit_cast<double>(own.number));
    case Expr::Kind::below:
      return coordinates_->below(own.index, own.size);
    case Expr::Kind::load:
      return load(id);
    case Expr::Kind::apply:
      return apply_primitive(id);
    case Expr::Kind::checked:
      return check_index(own);
    case Expr::Kind::reduce:
    case Expr::Kind::scan:
      throw std::logic_error("a reduction is read before its loop");
    case Expr::Kind::product:
    case Expr::Kind::online:
      return from_core_(id, *coordinates_);
    default:
      return index_function(own);
  }
}

Code Values::index_function(const Expr& own) {
  const Code index = coordinates_->every_lane(coordinates_->settle(own.index));
  if (own.kind == Expr::Kind::index) return index;
  const Code size = emitter_->size(max(own.size, 1));
  if (own.kind == Expr::Kind::clamped || own.kind == Expr::Kind::stretched) {
    return apply(Op::max, {apply(Op::min, {index, size - 1}), index.like(0)});
  }
  // Unsigned, so that a remainder is in range even where the index is not.
  const std::optional<Size> most = exprs_->most(own.index);
  const auto fits = [](const Size& bound) {
    return bound.is_constant() && std::in_range<std::int32_t>(bound.offset());
  };
  const DType dtype = most && fits(*most) && fits(own.size) ? DType::u32 : DType::u64;
  const bool divides = own.kind == Expr::Kind::quotient;
  const Code result = apply(divides ? Op::div : Op::rem, {index.to(dtype), size.to(dtype)}).to(DType::i64);
  // The quotient of a negative index would be so large that a guard on its multiple could wrap round and hold.
  const bool may_wrap = divides && dtype == DType::u64 && !exprs_->is_natural(own.index);
  return may_wrap ? select(index < 0, index.like(-1), result) : result;
}

// A thread past the end of an axis holds no real index.
Code Values::check_index(const Expr& own) {
  Code is_real = coordinates_->inside(expr(own.operands[1]).axes);
  if (own.operands.size() > 2) is_real = both(is_real, value(own.operands[2]));
  const Code is_in_range = value(own.operands[1]);
  emitter_->check_index(is_real ? select(is_real, is_in_range, is_in_range.like(1)) : is_in_range);
  return value(own.operands[0]);
}

Code Values::load(ExprId id) {
  const Expr& own = expr(id);
  Code guard = coordinates_->inside(own.axes);
  if (!own.operands.empty()) guard = both(guard, value(own.operands[0]));
  return widened(read_(id, guard), own.dtype);
}

Code Values::apply_primitive(ExprId id) {
  const Expr& own = expr(id);
  if (own.primitive == Primitive::select) return choose(own);
  if (is_fast(own) && bit_width(own.dtype) >= 16 && !emitter_->machine().is_cpu()) {
    const auto truth = [&](ExprId test) {
      const auto known = expr(test).kind == Expr::Kind::below ? value(test).integer() : std::nullopt;
      return known ? std::optional(*known != 0) : std::nullopt;
    };
    if (const std::optional<BitField> field = float_field(*exprs_, id, *coordinates_, truth))
      return field_as_float(*field, value(field->load), expr(field->load).dtype);
  }
  if (own.primitive == Primitive::cast) {
    const Code operand = value(own.operands[0]);
    if (own.dtype == DType::boolean) return convert(operand, own.dtype);
    if (holds_exactly(*exprs_, own.operands[0], own.dtype)) return operand.to(DType::i32).to(DType::f32);
    return widened(narrowed(operand, own.dtype, own.number != 0), own.dtype);
  }
  if (own.primitive == Primitive::bitcast) {
    return widened(to_store(own.operands[0], expr(own.operands[0]).dtype).bits_as(stored_type(own.dtype)), own.dtype);
  }
  if (const Code shortcut = is_fast(own) ? approximate(id) : Code{}) return shortcut;

  std::vector<Code> operands;
  operands.reserve(own.operands.size());
  for (const ExprId operand : own.operands) operands.push_back(value(operand));
  const Code result = pointwise(own.primitive, operands, approximations_);
  return is_float(own.dtype) ? result : convert(result, own.dtype);
}

// A case that is known not to be taken is not evaluated.
Code Values::choose(const Expr& own) {
  const Code condition = value(own.operands[0]);
  if (const auto known = condition.integer()) return value(own.operands[*known != 0 ? 1 : 2]);
  const Code then = value(own.operands[1]);
  return select(condition, then, value(own.operands[2]));
}

// Only a product that nothing else reads is contracted, so that all its readers see one value.
bool Values::can_contract(ExprId id) const {
  return expr(id).applies(Primitive::mul) && is_fast(expr(id)) && precision_[id.index].uses == 1;
}

Code Values::multiply_add(ExprId product, Code addend) {
  const Code factor = value(expr(product).operands[0]);
  return fma(factor, value(expr(product).operands[1]), addend);
}

// A faster form that looks at more than the operands' values, or none.
Code Values::approximate(ExprId id) {
  const Expr& own = expr(id);
  if (precision_[id.index].before_step) return {};
  if (own.primitive == Primitive::exp && precision_[id.index].is_softmax_term)
    return Elementary(true).exp(value(own.operands[0]));
  if (is_beside_core_ && own.operands.size() == 1) {
    return approximations_.value().frugal(own.primitive, own.dtype, value(own.operands[0]));
  }
  if (own.operands.size() != 2) return {};
  const ExprId a = own.operands[0];
  const ExprId b = own.operands[1];
  if (own.primitive == Primitive::add || own.primitive == Primitive::sub) {
    if (can_contract(a)) return multiply_add(a, own.primitive == Primitive::add ? value(b) : -value(b));
    if (can_contract(b) && own.primitive == Primitive::add) return multiply_add(b, value(a));
  }
  if (own.primitive != Primitive::div) return {};
  const Code dividend = value(a);
  if (expr(b).applies(Primitive::sqrt)) return dividend * Elementary::rsqrt(value(expr(b).operands[0]));
  // A quotient that a whole row shares, such as a scale, can afford a true division. The vector width changes with the
  // batch size, so only a core, which is not batch-invariant, may go by that.
  const bool is_per_row =
      is_beside_core_ ? dividend.lanes() == 1 && value(b).lanes() == 1 : !includes(own.axes, innermost_axis_);
  if (is_per_row) return {};
  // A mean of equal elements must be that element.
  if (expr(a).kind == Expr::Kind::reduce && expr(b).constant()) return Elementary::divide_exactly(dividend, value(b));
  return Elementary::divide(dividend, value(b), precision_[id.index].shows_last_bit);
}

// Padding is left out here, and not at the loads: a function of 0 need not be the identity.
Code Values::accumulate(const Expr& reduction, Join join, Code total, int turns) {
  const ExprId term = reduction.operands[0];
  Code counts = coordinates_->inside(reduction.number);
  if (reduction.operands.size() > 1) counts = both(counts, value(reduction.operands[1]));
  const bool contracts = reduction.primitive == Primitive::add && total.dtype() == DType::f32 && can_contract(term);
  for (int turn = 0; turn < turns; ++turn) {
    const auto own = [&](Code code) { return turns > 1 && code.lanes() > 1 ? code.slice(turn, 1) : code; };
    const Code first = own(value(contracts ? expr(term).operands[0] : term));
    const Code next =
        contracts ? fma(first, own(value(expr(term).operands[1])), total) : join(total, first.to(total.dtype()));
    total = counts ? select(own(counts), next, total) : next;
  }
  return total;
}

}  // namespace fusible::kernel
