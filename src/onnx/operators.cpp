#include "onnx/operators.h"

namespace fusible::onnx {

const Translation* find_translation(std::string_view op_type) {
  static const Translations table = [] {
    Translations all = arithmetic_operators();
    all.merge(shape_operators());
    all.merge(index_operators());
    return all;
  }();
  const auto found = table.find(op_type);
  return found == table.end() ? nullptr : &found->second;
}

Translation single(ValueId (*translate)(Call&)) {
  return [translate](Call& call) { return std::vector{translate(call)}; };
}

}  // namespace fusible::onnx
