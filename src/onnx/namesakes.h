#pragma once

#include <array>
#include <string_view>

#include "fusible/primitive.h"

namespace fusible::onnx {

/// An operator that is a primitive by another name. Import and export both read these.
struct Namesake {
  std::string_view op_type;
  Primitive primitive;
};

/// With the same operands, and no attributes.
constexpr auto plain_namesakes = std::to_array<Namesake>({
    {"Add", Primitive::add},         {"Sub", Primitive::sub},
    {"Mul", Primitive::mul},         {"Div", Primitive::div},
    {"Pow", Primitive::pow},         {"Equal", Primitive::equal},
    {"Less", Primitive::less},       {"LessOrEqual", Primitive::less_equal},
    {"Greater", Primitive::greater}, {"GreaterOrEqual", Primitive::greater_equal},
    {"And", Primitive::logical_and}, {"Or", Primitive::logical_or},
    {"Not", Primitive::logical_not}, {"Neg", Primitive::neg},
    {"Abs", Primitive::abs},         {"Exp", Primitive::exp},
    {"Log", Primitive::log},         {"Sqrt", Primitive::sqrt},
    {"Sin", Primitive::sin},         {"Cos", Primitive::cos},
    {"Tanh", Primitive::tanh},       {"Erf", Primitive::erf},
    {"Sigmoid", Primitive::sigmoid}, {"Floor", Primitive::floor},
    {"Ceil", Primitive::ceil},       {"Round", Primitive::round},
    {"IsNaN", Primitive::isnan},     {"Where", Primitive::select},
    {"MatMul", Primitive::matmul},
});

constexpr auto bitwise_namesakes = std::to_array<Namesake>({
    {"BitwiseAnd", Primitive::logical_and},
    {"BitwiseOr", Primitive::logical_or},
    {"BitwiseNot", Primitive::logical_not},
});

constexpr auto reduction_namesakes = std::to_array<Namesake>({
    {"ReduceSum", Primitive::sum},
    {"ReduceMean", Primitive::mean},
    {"ReduceMax", Primitive::reduce_max},
    {"ReduceMin", Primitive::reduce_min},
    {"ReduceProd", Primitive::prod},
});

}  // namespace fusible::onnx
