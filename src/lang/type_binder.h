#pragma once

#include <optional>
#include <vector>

#include "lang/interpreter.h"

namespace fusible {

/// Whether two types could be the same, as far as both are known. Layouts do not count.
bool may_agree(const SizeFacts& facts, const TensorType& a, const TensorType& b);

/// Fits tensors to the types of a signature, and gives the types of its results.
class TypeBinder {
 public:
  TypeBinder(const Environment& environment, std::vector<Datum>& variables)
      : environment_(environment), variables_(variables) {}

  /// Binds the names in `pattern` that have no value yet, and checks the rest. Leading ones are ignored.
  bool bind(const TypePattern& pattern, const TensorType& type);
  /// What the pattern says, given the names bound so far. Its `..` is the first one that was bound.
  [[nodiscard]] TensorType type_of(const TypePattern& pattern) const;

 private:
  [[nodiscard]] bool is_bound(const Expr& expr) const;
  [[nodiscard]] Datum value(const Expr& expr) const;
  bool unify(const Expr& pattern, const Datum& actual);
  bool bind_shape(const TypePattern& pattern, const Shape& shape);

  const Environment& environment_;
  std::vector<Datum>& variables_;
  std::optional<Shape> rest_;
};

}  // namespace fusible
