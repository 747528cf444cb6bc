#include "lang/type_binder.h"

#include <algorithm>
#include <utility>

#include "lang/arithmetic.h"
#include "lang/expr.h"

namespace fusible {

bool may_agree(const SizeFacts& facts, const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype && a.dtype != DType::unknown && b.dtype != DType::unknown) return false;
  const auto may_equal = [&](const Size& left, const Size& right) { return facts.equal(left, right) != Truth::no; };
  return !a.shape || !b.shape || std::ranges::equal(*a.shape, *b.shape, may_equal);
}

bool TypeBinder::is_bound(const Expr& expr) const {
  if (const VariableId id = variable_of(expr)) return id.index < variables_.size() && !variables_[id.index].is_none();
  if (std::holds_alternative<Expr::Wildcard>(expr.form)) return false;
  return std::ranges::all_of(children(expr), [this](const Expr& part) { return is_bound(part); });
}

Datum TypeBinder::value(const Expr& expr) const {
  const Interpreter interpreter({environment_.program, environment_.graph, environment_.options}, variables_);
  return as_number(environment_.graph, interpreter.value(expr));
}

bool TypeBinder::unify(const Expr& pattern, const Datum& actual) {
  const VariableId id = variable_of(pattern);
  if (is_bound(pattern)) {
    // Two operands that an operator needs to be equally long are so in a valid graph, whatever their symbols.
    const Truth same = compare(environment_.graph, Primitive::equal, value(pattern), actual);
    return same == Truth::yes || (same == Truth::unknown && id);
  }
  if (id) {
    variables_.resize(std::max<std::size_t>(variables_.size(), id.index + 1));
    variables_[id.index] = actual;
    return true;
  }
  const auto primitive = called_primitive(pattern);
  if (primitive != Primitive::mul && primitive != Primitive::add) return true;
  const Expr* known = children(pattern).data();
  const Expr* sought = known + 1;
  if (!is_bound(*known)) std::swap(known, sought);
  if (!is_bound(*known)) return true;
  const Size part = value(*known).size();
  if (primitive == Primitive::add) return unify(*sought, actual.size() - part);
  return part != 0 && environment_.graph.facts.divides(part, actual.size()) == Truth::yes &&
         unify(*sought, floor_div(actual.size(), part));
}

bool TypeBinder::bind_shape(const TypePattern& pattern, const Shape& shape) {
  if (shape.size() < pattern.dims.size()) return false;
  const auto extra = std::span(shape).subspan(pattern.rest.value_or(0), shape.size() - pattern.dims.size());
  if (!pattern.rest && std::ranges::any_of(extra, [](const Size& size) { return size != 1; })) return false;
  if (pattern.rest && !rest_) rest_.emplace(extra.begin(), extra.end());
  for (std::size_t i = 0; i < pattern.dims.size(); ++i) {
    if (!unify(pattern.dims[i], shape[i < pattern.rest.value_or(0) ? i : i + extra.size()])) return false;
  }
  return true;
}

bool TypeBinder::bind(const TypePattern& pattern, const TensorType& type) {
  if (!is_in_class(type.dtype, pattern.dtype_class)) return false;
  if (pattern.dtype && !unify(*pattern.dtype, type.dtype)) return false;
  if (!type.shape) return !pattern.has_shape || (pattern.rest && pattern.dims.empty());
  if (pattern.has_shape && !bind_shape(pattern, *type.shape)) return false;
  if (std::cmp_greater(pattern.strides.size(), type.rank())) return false;
  std::int64_t axis = -std::ssize(pattern.strides);
  return std::ranges::all_of(pattern.strides, [&](const Expr& stride) { return unify(stride, type.stride(axis++)); });
}

TensorType TypeBinder::type_of(const TypePattern& pattern) const {
  const auto all_bound = [this](const std::vector<Expr>& sizes) {
    return std::ranges::all_of(sizes, [this](const Expr& size) { return is_bound(size); });
  };
  TensorType type;
  if (pattern.dtype && is_bound(*pattern.dtype)) type.dtype = value(*pattern.dtype).dtype();
  if (!pattern.has_shape || !all_bound(pattern.dims) || (pattern.rest && !rest_)) return type;
  Shape& shape = type.shape.emplace();
  for (const Expr& dim : pattern.dims) shape.push_back(value(dim).size());
  if (pattern.rest && rest_) {
    shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(*pattern.rest), rest_->begin(), rest_->end());
  }
  if (pattern.strides.size() != shape.size() || !all_bound(pattern.strides)) return type;
  Shape strides;
  bool is_dense = true;
  for (const Expr& stride : pattern.strides) {
    strides.push_back(value(stride).size());
    is_dense = is_dense && strides.back() == type.stride(std::ssize(strides) - 1);
  }
  if (!is_dense) type.strides = std::move(strides);
  return type;
}

}  // namespace fusible
