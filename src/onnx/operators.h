#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "onnx/call.h"

// The operators of the default domain that are one primitive, shape arithmetic or index arithmetic.
// The composite ones have their meaning in patterns/dialects/onnx.fuse.
namespace fusible::onnx {

using Translation = std::function<std::vector<ValueId>(Call&)>;
using Translations = std::map<std::string_view, Translation>;

/// Null if the table has no such operator.
const Translation* find_translation(std::string_view op_type);

// The parts of the table.
Translations arithmetic_operators();
Translations shape_operators();
Translations index_operators();

/// The translation of an operator with one result.
Translation single(ValueId (*translate)(Call&));

}  // namespace fusible::onnx
