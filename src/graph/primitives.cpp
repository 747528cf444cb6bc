#include "graph/primitives.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "fusible/diagnostic.h"
#include "graph/inference.h"
#include "graph/scalar.h"

namespace fusible {
namespace {

using Integer = std::int64_t;
using Floats = const double*;
using Integers = const Integer*;
using OnFloats = double (*)(Floats);
using OnIntegers = Integer (*)(Integers);

// Integers wrap, and a division by zero gives 0.
std::uint64_t bits(Integer value) { return static_cast<std::uint64_t>(value); }
Integer wrapped(std::uint64_t value) { return static_cast<Integer>(value); }
Integer negated(Integer value) { return wrapped(-bits(value)); }

Integer divide(Integers x) {
  if (x[1] == 0) return 0;
  return x[1] == -1 ? negated(x[0]) : x[0] / x[1];
}

Integer power(Integers x) {
  if (x[1] < 0 && x[0] != 1 && x[0] != -1) return 0;
  return wrapped(wrapping_power(bits(x[0]), bits(x[1])));
}

// As IEEE 754 has it, a NaN wins and -0 is less than +0. The order of the operands then makes no difference.
double maximum(double a, double b) { return a > b || std::isnan(a) || (a == b && std::signbit(b)) ? a : b; }

Integer unchanged(Integers x) { return x[0]; }

template <class Compare, class Number>
Number compare(const Number* x) {
  return Compare()(x[0], x[1]) ? 1 : 0;
}

PrimitiveInfo row(Primitive primitive, std::string_view name, Family family, std::vector<std::string_view> operands,
                  std::vector<AttributeInfo> attributes, infer::Rule* rule) {
  const std::size_t count = operands.size();
  return {primitive, name, family, std::move(operands), count, std::move(attributes), false, nullptr, nullptr, rule};
}

PrimitiveInfo pointwise(Primitive primitive, std::string_view name, std::vector<std::string_view> operands,
                        infer::Rule* rule, OnFloats on_floats, OnIntegers on_integers) {
  PrimitiveInfo made = row(primitive, name, Family::pointwise, std::move(operands), {}, rule);
  made.on_floats = on_floats;
  made.on_integers = on_integers;
  return made;
}

PrimitiveInfo unary(Primitive primitive, std::string_view name, OnFloats on_floats, OnIntegers on_integers = nullptr) {
  infer::Rule* rule = on_integers != nullptr ? infer::arithmetic : infer::float_function;
  return pointwise(primitive, name, {"x"}, rule, on_floats, on_integers);
}

PrimitiveInfo binary(Primitive primitive, std::string_view name, OnFloats on_floats, OnIntegers on_integers) {
  infer::Rule* rule = on_floats != nullptr ? infer::arithmetic : infer::logical;
  return pointwise(primitive, name, {"a", "b"}, rule, on_floats, on_integers);
}

template <class Compare>
PrimitiveInfo comparison(Primitive primitive, std::string_view name) {
  return pointwise(primitive, name, {"a", "b"}, infer::comparison, compare<Compare, double>, compare<Compare, Integer>);
}

PrimitiveInfo commutative(PrimitiveInfo made) {
  made.commutative = true;
  return made;
}

PrimitiveInfo last_operand_optional(PrimitiveInfo made) {
  --made.required_operands;
  return made;
}

// clang-format off
void add_pointwise(std::vector<PrimitiveInfo>& table) {
  using enum Primitive;
  const auto put = [&](PrimitiveInfo made) { table.push_back(std::move(made)); };
  put(commutative(binary(add, "add", [](Floats x) { return x[0] + x[1]; },
                         [](Integers x) { return wrapped(bits(x[0]) + bits(x[1])); })));
  put(binary(sub, "sub", [](Floats x) { return x[0] - x[1]; },
             [](Integers x) { return wrapped(bits(x[0]) - bits(x[1])); }));
  put(commutative(binary(mul, "mul", [](Floats x) { return x[0] * x[1]; },
                         [](Integers x) { return wrapped(bits(x[0]) * bits(x[1])); })));
  put(binary(div, "div", [](Floats x) { return x[0] / x[1]; }, divide));
  put(binary(rem, "rem", [](Floats x) { return std::fmod(x[0], x[1]); },
             [](Integers x) { return x[1] == 0 || x[1] == -1 ? 0 : x[0] % x[1]; }));
  put(binary(pow, "pow", [](Floats x) { return std::pow(x[0], x[1]); }, power));
  put(commutative(binary(min, "min", [](Floats x) { return -maximum(-x[0], -x[1]); },
                         [](Integers x) { return std::min(x[0], x[1]); })));
  put(commutative(binary(max, "max", [](Floats x) { return maximum(x[0], x[1]); },
                         [](Integers x) { return std::max(x[0], x[1]); })));
  put(commutative(comparison<std::equal_to<>>(equal, "equal")));
  put(commutative(comparison<std::not_equal_to<>>(not_equal, "not_equal")));
  put(comparison<std::less<>>(less, "less"));
  put(comparison<std::less_equal<>>(less_equal, "less_equal"));
  put(comparison<std::greater<>>(greater, "greater"));
  put(comparison<std::greater_equal<>>(greater_equal, "greater_equal"));
  put(commutative(binary(logical_and, "logical_and", nullptr, [](Integers x) { return x[0] & x[1]; })));
  put(commutative(binary(logical_or, "logical_or", nullptr, [](Integers x) { return x[0] | x[1]; })));
  put(commutative(binary(logical_xor, "logical_xor", nullptr, [](Integers x) { return x[0] ^ x[1]; })));
  put(pointwise(logical_not, "logical_not", {"x"}, infer::logical, nullptr, [](Integers x) { return ~x[0]; }));
  put(binary(shift_left, "shift_left", nullptr,
             [](Integers x) { return bits(x[1]) < 64 ? wrapped(bits(x[0]) << x[1]) : 0; }));
  put(binary(shift_right, "shift_right", nullptr,
             [](Integers x) { return x[0] >> std::min<std::uint64_t>(bits(x[1]), 63); }));
  put(pointwise(atan2, "atan2", {"a", "b"}, infer::float_function, [](Floats x) { return std::atan2(x[0], x[1]); },
                nullptr));
  put(unary(neg, "neg", [](Floats x) { return -x[0]; }, [](Integers x) { return negated(x[0]); }));
  put(unary(abs, "abs", [](Floats x) { return std::abs(x[0]); },
            [](Integers x) { return x[0] < 0 ? negated(x[0]) : x[0]; }));
  put(unary(exp, "exp", [](Floats x) { return std::exp(x[0]); }));
  put(unary(exp2, "exp2", [](Floats x) { return std::exp2(x[0]); }));
  put(unary(expm1, "expm1", [](Floats x) { return std::expm1(x[0]); }));
  put(unary(log, "log", [](Floats x) { return std::log(x[0]); }));
  put(unary(log2, "log2", [](Floats x) { return std::log2(x[0]); }));
  put(unary(log1p, "log1p", [](Floats x) { return std::log1p(x[0]); }));
  put(unary(sqrt, "sqrt", [](Floats x) { return std::sqrt(x[0]); }));
  put(unary(sin, "sin", [](Floats x) { return std::sin(x[0]); }));
  put(unary(cos, "cos", [](Floats x) { return std::cos(x[0]); }));
  put(unary(tanh, "tanh", [](Floats x) { return std::tanh(x[0]); }));
  put(unary(erf, "erf", [](Floats x) { return std::erf(x[0]); }));
  put(unary(sigmoid, "sigmoid", [](Floats x) { return 1 / (1 + std::exp(-x[0])); }));
  put(unary(floor, "floor", [](Floats x) { return std::floor(x[0]); }, unchanged));
  put(unary(ceil, "ceil", [](Floats x) { return std::ceil(x[0]); }, unchanged));
  put(unary(round, "round", [](Floats x) { return std::nearbyint(x[0]); }, unchanged));
  put(pointwise(isnan, "isnan", {"x"}, infer::float_test, [](Floats x) { return std::isnan(x[0]) ? 1.0 : 0.0; },
                nullptr));
  put(pointwise(select, "select", {"condition", "then", "otherwise"}, infer::select,
                [](Floats x) { return x[0] != 0 ? x[1] : x[2]; }, [](Integers x) { return x[0] != 0 ? x[1] : x[2]; }));
  put(row(cast, "cast", Family::pointwise, {"x"}, {{"to"}, {"saturate"}}, infer::cast));
  put(row(bitcast, "bitcast", Family::pointwise, {"x"}, {{"to"}}, infer::bitcast));
}

void add_others(std::vector<PrimitiveInfo>& table) {
  using enum Primitive;
  const auto put = [&](PrimitiveInfo made) { table.push_back(std::move(made)); };
  const AttributeInfo axis{.name = "axis", .is_axis = true};
  const std::vector<AttributeInfo> reducing{axis, {"keep", true}};
  const std::vector<AttributeInfo> slicing{axis, {"start"}, {"stop"}, {"step", 1}};
  const std::vector<AttributeInfo> sharding{axis, {"group"}, {"world_size"}};
  put(row(sum, "sum", Family::reduction, {"x"}, reducing, infer::reduction));
  put(row(mean, "mean", Family::reduction, {"x"}, reducing, infer::reduction));
  put(row(reduce_max, "reduce_max", Family::reduction, {"x"}, reducing, infer::reduction));
  put(row(reduce_min, "reduce_min", Family::reduction, {"x"}, reducing, infer::reduction));
  put(row(prod, "prod", Family::reduction, {"x"}, reducing, infer::reduction));
  put(row(reshape, "reshape", Family::view, {"x"}, {{"shape"}}, infer::reshape));
  put(row(transpose, "transpose", Family::view, {"x"}, {{"perm"}}, infer::transpose));
  put(row(slice, "slice", Family::view, {"x"}, slicing, infer::slice));
  put(row(concat, "concat", Family::view, {"parts"}, {axis}, infer::concat));
  put(row(broadcast, "broadcast", Family::view, {"x"}, {{"shape"}}, infer::broadcast));
  put(row(pad, "pad", Family::view, {"x"}, {axis, {"before"}, {"after"}, {"value", 0}}, infer::pad));
  put(row(gather, "gather", Family::view, {"x", "indices"}, {axis}, infer::gather));
  put(row(unfold, "unfold", Family::view, {"x"}, {axis, {"size"}, {"step", 1}, {"dilation", 1}}, infer::unfold));
  put(row(full, "full", Family::generator, {}, {{"shape"}, {"value"}, {"dtype"}, {"narrowest"}}, infer::full));
  put(row(sizes, "sizes", Family::generator, {}, {{"shape"}, {"values"}, {"dtype"}}, infer::sizes));
  put(row(weight, "weight", Family::generator, {}, {}, infer::stated));
  put(row(iota, "iota", Family::generator, {}, {{"length"}, {"dtype"}}, infer::iota));
  put(row(take_along, "take_along", Family::indexed, {"x", "indices"}, {axis}, infer::take_along));
  put(row(put_along, "put_along", Family::indexed, {"x", "indices", "updates"}, {axis, {"combine", "replace"}},
          infer::put_along));
  put(row(scatter, "scatter", Family::indexed, {"x", "indices", "updates"}, {axis, {"drop", false}}, infer::scatter));
  put(row(slice_scatter, "slice_scatter", Family::indexed, {"x", "updates"}, slicing, infer::slice_scatter));
  put(row(argsort, "argsort", Family::indexed, {"x"}, {axis, {"descending", false}, {"count"}}, infer::argsort));
  put(row(cumsum, "cumsum", Family::scan, {"x"}, {axis}, infer::scan));
  put(row(cumprod, "cumprod", Family::scan, {"x"}, {axis}, infer::scan));
  put(row(cummax, "cummax", Family::scan, {"x"}, {axis}, infer::scan));
  put(row(logcumsumexp, "logcumsumexp", Family::scan, {"x"}, {axis}, infer::float_scan));
  put(last_operand_optional(row(matmul, "matmul", Family::matmul, {"a", "b", "offsets"}, {}, infer::matmul)));
  put(row(all_reduce, "all_reduce", Family::collective, {"x"}, {{"group"}, {"world_size"}}, infer::arithmetic));
  put(row(reduce_scatter, "reduce_scatter", Family::collective, {"x"}, sharding, infer::reduce_scatter));
  put(row(all_gather, "all_gather", Family::collective, {"x"}, sharding, infer::all_gather));
  put(row(opaque, "opaque", Family::foreign, {}, {}, infer::stated));
  put(row(region, "region", Family::foreign, {}, {}, infer::stated));
}
// clang-format on

std::vector<PrimitiveInfo> make_table() {
  std::vector<PrimitiveInfo> table;
  add_pointwise(table);
  add_others(table);
  return table;
}

}  // namespace

std::span<const PrimitiveInfo> all_primitives() {
  static const std::vector<PrimitiveInfo> table = make_table();
  return table;
}

const PrimitiveInfo& info(Primitive primitive) { return all_primitives()[static_cast<std::size_t>(primitive)]; }

const PrimitiveInfo* find_primitive(std::string_view name) {
  for (const PrimitiveInfo& primitive : all_primitives()) {
    if (primitive.name == name && primitive.infer != infer::stated) return &primitive;
  }
  return nullptr;
}

std::string_view to_string(Primitive primitive) { return info(primitive).name; }

bool is_comparison(Primitive primitive) {
  return primitive >= Primitive::equal && primitive <= Primitive::greater_equal;
}

Primitive joining_primitive(Primitive primitive) {
  using enum Primitive;
  if (primitive == sum || primitive == mean || primitive == cumsum) return add;
  if (primitive == prod || primitive == cumprod) return mul;
  if (primitive == reduce_max || primitive == cummax) return max;
  return primitive == reduce_min ? min : primitive;
}

std::optional<Primitive> combining_primitive(const Attributes& attributes) {
  using enum Primitive;
  const std::string& name = attributes["combine"].string();
  for (const Primitive primitive : {add, mul, min, max}) {
    if (name == to_string(primitive)) return primitive;
  }
  if (name != "replace") throw Error(R"('combine' must be "replace", "add", "mul", "min" or "max")");
  return std::nullopt;
}

bool runs_once(Primitive primitive) {
  const Family family = info(primitive).family;
  return family == Family::matmul || family == Family::collective || family == Family::foreign;
}

const Datum& argument_for(const Node& node, std::string_view attribute) {
  static const Datum none;
  static const Datum off = false;
  const Datum& held = node.attributes[attribute];
  if (attribute == "drop" && held.is_none()) return off;
  return attribute == "stop" && held == Datum(-1) ? none : held;
}

}  // namespace fusible
