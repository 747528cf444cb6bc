#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "kernel/lower/coordinates.h"
#include "kernel/lower/precision.h"
#include "kernel/math/elementary.h"
#include "kernel/math/join.h"

namespace fusible::kernel {

/// The code of each expression of a loop nest, at the place where the coordinates stand. It is emitted once for each
/// place, outside the loops that it does not vary with.
class Values {
 public:
  /// Gives a load's elements, in their stored type, under a guard or none.
  using Reader = std::function<Code(ExprId load, Code guard)>;
  /// Gives the f32 value of a `product` or an `online`.
  using FromCore = std::function<Code(ExprId, const Coordinates&)>;

  Values(const LoopNest& nest, std::span<const Buffer> buffers, Numerics numerics, bool is_beside_core,
         AxisSet innermost_axis, Emitter& emitter, Coordinates& coordinates, Reader read, FromCore from_core);

  Code value(ExprId id);
  /// A reduction or a scan has no code but this.
  void define(ExprId id, Code code) { values_[{id, coordinates_->key(expr(id).axes)}] = code; }

  /// In the stored form of `dtype`.
  Code to_store(ExprId id, DType dtype);
  /// If the value was widened from that type.
  [[nodiscard]] std::optional<Code> stored_form(Code held, DType dtype) const;
  Code narrowed(Code held, DType dtype, bool saturate);

  /// The total of a reduction, joined with its term at this place. With several `turns`, the total is a scalar, and
  /// the term's lanes join it one by one.
  Code accumulate(const Expr& reduction, Join join, Code total, int turns);

 private:
  [[nodiscard]] const Expr& expr(ExprId id) const { return (*exprs_)[id]; }
  [[nodiscard]] bool is_fast(const Expr& expr) const;
  [[nodiscard]] bool can_contract(ExprId id) const;
  Code widened(Code stored, DType dtype);
  Code evaluate(ExprId id);
  Code index_function(const Expr& own);
  Code check_index(const Expr& own);
  Code load(ExprId id);
  Code apply_primitive(ExprId id);
  Code choose(const Expr& own);
  Code multiply_add(ExprId product, Code addend);
  Code approximate(ExprId id);

  const Expressions* exprs_;
  Emitter* emitter_;
  Coordinates* coordinates_;
  Reader read_;
  FromCore from_core_;
  bool is_beside_core_;  // no wait for memory then hides arithmetic
  AxisSet innermost_axis_;
  std::vector<Precision> precision_;
  std::optional<Elementary> approximations_;
  std::map<std::pair<ExprId, std::vector<std::int64_t>>, Code> values_;
  std::map<std::pair<Var, DType>, Code> stored_forms_;  // of the values that were widened from them
};

}  // namespace fusible::kernel
