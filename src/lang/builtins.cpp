#include "lang/builtins.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/builder.h"
#include "graph/primitives.h"
#include "lang/arithmetic.h"
#include "support/text.h"

namespace fusible {
namespace {

using Arguments = std::span<const Datum>;

/// A number counts as a tensor of rank 0.
TensorType type_of(const Graph& graph, const Datum& datum) {
  if (datum.get_if<double>() != nullptr) return {.dtype = DType::f32, .shape = Shape{}};
  if (datum.get_if<Size>() != nullptr) return {.dtype = DType::i64, .shape = Shape{}};
  return graph.type(datum.value());
}

DType dtype_of(const Graph& graph, const Datum& datum) {
  return datum.get_if<DType>() != nullptr ? datum.dtype() : type_of(graph, datum).dtype;
}

bool is_static(const Graph& graph, ValueId value) {
  for (const Node* node = graph.producer(value); node != nullptr; node = graph.producer(value = node->inputs[0])) {
    const bool is_view = info(node->primitive).family == Family::view && node->inputs.size() == 1;
    if (!is_view && node->primitive != Primitive::cast) return is_constant(graph, value);
  }
  return true;
}

std::size_t position(std::int64_t index, std::size_t length) {
  const auto count = static_cast<std::int64_t>(length);
  if (index < -count || index >= count) {
    throw Error(fmt::format("index {} is out of range for {}", index, counted(length, "item")));
  }
  return static_cast<std::size_t>(index < 0 ? index + count : index);
}

Datum value(const Graph& graph, Arguments given) {
  if (given[0].get_if<ValueId>() == nullptr) return given[0];
  const auto elements = contents(graph, given[0].value());
  if (!elements) throw Error("the elements of this tensor are not known");
  return *elements;
}

Datum item(const Graph& /*graph*/, Arguments given) {
  const Datum::List& items = given[0].list();
  return items[position(given[1].integer(), items.size())];
}

Datum sublist(const Graph& /*graph*/, Arguments given) {
  const Datum::List& items = given[0].list();
  const auto bound = [&](const Datum& index, std::int64_t absent) {
    const std::int64_t at = index.is_none() ? absent : index.integer();
    return items.begin() + std::clamp<std::int64_t>(at < 0 ? at + std::ssize(items) : at, 0, std::ssize(items));
  };
  const auto first = bound(given[1], 0);
  return Datum::List(first, std::max(first, bound(given[2], std::ssize(items))));
}

Datum shape(const Graph& graph, Arguments given) {
  const TensorType type = type_of(graph, given[0]);
  if (given[1].is_none()) return type.dims();
  Shape sizes;
  for (const std::int64_t axis : given[1].integers()) sizes.push_back(type.dims()[position(axis, type.dims().size())]);
  return given[1].get_if<Datum::List>() != nullptr ? Datum(sizes) : Datum(sizes[0]);
}

Datum strides(const Graph& graph, Arguments given) {
  const TensorType type = type_of(graph, given[0]);
  Shape all;
  for (int axis = 0; axis < type.rank(); ++axis) all.push_back(type.stride(axis));
  return all;
}

Datum stride(const Graph& graph, Arguments given) {
  const Datum all = strides(graph, given);
  return all.list()[position(given[1].integer(), all.list().size())];
}

Datum bytes(const Graph& graph, Arguments given) {
  if (const auto* dtype = given[0].get_if<DType>()) return TensorType{.dtype = *dtype, .shape = Shape{}}.bytes();
  return type_of(graph, given[0]).bytes();
}

Datum source(const Graph& graph, Arguments given) {
  const Node* node = graph.producer(given[0].value());
  return node != nullptr && node->source ? graph[node->source].op : "";
}

Datum range(const Graph& /*graph*/, Arguments given) {
  const Size first = given[1].is_none() ? Size(0) : given[0].size();
  const Size& stop = given[given[1].is_none() ? 0 : 1].size();
  const std::int64_t step = given[2].is_none() ? 1 : given[2].integer();
  if (step == 0) throw Error("the step of a range may not be 0");
  const Size length = step > 0 ? ceil_div(stop - first, step) : ceil_div(first - stop, -Size(step));
  Shape items(checked_length(Datum(length).integer()));
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = first + Size(static_cast<std::int64_t>(i)) * step;
  return items;
}

Datum truncated(const Graph& graph, Arguments given) {
  const Datum number = as_number(graph, given[0]);
  if (number.get_if<Size>() != nullptr) return number;
  if (!(std::abs(number.number()) < 0x1p63)) throw Error(fmt::format("{} fits no integer", to_string(number)));
  return static_cast<std::int64_t>(number.number());
}

Datum broadcast_sizes(const Graph& /*graph*/, Arguments given) {
  const auto size = broadcast(given[0].size(), given[1].size());
  if (!size) throw Error("these sizes do not broadcast");
  return *size;
}

template <Size (*Operation)(const Size&, const Size&)>
Datum divided(const Graph& graph, Arguments given) {
  const Size divisor = as_number(graph, given[1]).size();
  if (divisor == 0) throw Error("division by zero");
  return graph.facts.simplify(Operation(as_number(graph, given[0]).size(), divisor));
}

}  // namespace

std::span<const Builtin> all_builtins() {
  using G = const Graph&;
  using A = Arguments;
  static const std::vector<Builtin> table{
      {"if", {"condition", "then", "else"}, 3, "", nullptr},
      {"in", {"item", "list"}, 2, "", nullptr},
      {"[]", {"list", "index"}, 2, "", item},
      {"[:]", {"list", "start", "stop"}, 3, "", sublist},
      {"//", {"a", "b"}, 2, "", divided<floor_div>},
      {"%", {"a", "b"}, 2, "", divided<mod>},
      {"broadcast sizes", {"a", "b"}, 2, "", broadcast_sizes},
      {"ceil_div", {"a", "b"}, 2, "The quotient of two integers, rounded up.", divided<ceil_div>},
      {"shape", {"x", "axis"}, 1, "The sizes of a tensor, or those at an axis or a list of axes.", shape},
      {"stride", {"x", "axis"}, 2, "The step along an axis, in elements.", stride},
      {"strides", {"x"}, 1, "The steps along all axes, in elements.", strides},
      {"bytes", {"x"}, 1, "The bytes of a tensor, or of one element of a type.", bytes},
      {"value", {"c"}, 1, "The elements of a small constant as a flat list, or its number if its rank is 0.", value},
      {"source", {"x"}, 1, "The name of the host's operator that a tensor came from, or an empty string.", source},
      {"range", {"start", "stop", "step"}, 1, "A list of integers, as in Python.", range},
      {"int", {"number"}, 1, "A number without its fraction.", truncated},
      {"float", {"number"}, 1, "A number as a float.", [](G g, A a) -> Datum { return as_number(g, a[0]).number(); }},
      {"rank", {"x"}, 1, "How many axes a tensor has.", [](G g, A a) -> Datum { return type_of(g, a[0]).rank(); }},
      {"count",
       {"x"},
       1,
       "How many elements a tensor has.",
       [](G g, A a) -> Datum { return type_of(g, a[0]).count(); }},
      {"dtype", {"x"}, 1, "The element type of a tensor.", [](G g, A a) -> Datum { return dtype_of(g, a[0]); }},
      {"bits", {"type"}, 1, "The bits of one element.", [](G g, A a) -> Datum { return bit_width(dtype_of(g, a[0])); }},
      {"largest",
       {"type"},
       1,
       "The largest finite value of a type.",
       [](G g, A a) -> Datum { return largest(dtype_of(g, a[0])); }},
      {"epsilon",
       {"type"},
       1,
       "The distance from 1 to the next value of a type.",
       [](G g, A a) -> Datum { return epsilon(dtype_of(g, a[0])); }},
      {"users",
       {"x"},
       1,
       "How often a tensor is read, by nodes and as an output of the graph.",
       [](G g, A a) -> Datum { return g[a[0].value()].use_count(); }},
      {"is_const",
       {"x"},
       1,
       "Whether a tensor is a constant or a weight.",
       [](G g, A a) -> Datum { return is_number(a[0]) || is_constant(g, a[0].value()); }},
      {"is_static",
       {"x"},
       1,
       "Whether a tensor is a constant, a weight or an input of the graph, or a view or cast of one.",
       [](G g, A a) -> Datum { return is_number(a[0]) || is_static(g, a[0].value()); }},
      {"is_known",
       {"x"},
       1,
       "Whether `value` can give the elements of a tensor.",
       [](G g, A a) -> Datum {
         return a[0].get_if<ValueId>() != nullptr ? contents(g, a[0].value()).has_value() : !a[0].is_none();
       }},
      {"len", {"list"}, 1, "How many items a list has.", [](G, A a) -> Datum { return a[0].list().size(); }},
      {"product",
       {"list"},
       1,
       "The product of a list of sizes.",
       [](G, A a) -> Datum { return product(a[0].sizes()); }},
      {"sum_of", {"list"}, 1, "The sum of a list of numbers or tensors.", nullptr, Primitive::add},
      {"product_of", {"list"}, 1, "The product of a list of numbers or tensors.", nullptr, Primitive::mul},
      {"min_of", {"list"}, 1, "The least of a list of numbers, or of tensors by element.", nullptr, Primitive::min},
      {"max_of", {"list"}, 1, "The greatest of a list of numbers, or of tensors by element.", nullptr, Primitive::max},
      {"all", {"list"}, 1, "Whether every item of a list holds.", nullptr, Primitive::logical_and},
      {"any", {"list"}, 1, "Whether some item of a list holds.", nullptr, Primitive::logical_or},
      {"pointwise",
       {"operands", "op"},
       1,
       "Any pointwise primitive but a cast. `op` is its name.",
       nullptr,
       {},
       Family::pointwise},
      {"reduction",
       {"x", "axis", "keep", "op"},
       1,
       "Any reduction but `prod`. `op` is its name.",
       nullptr,
       {},
       Family::reduction},
  };
  return table;
}

bool Builtin::stands_for(Primitive primitive) const {
  // A cast has attributes that the others lack, and a factor does not pass through a product as through a sum.
  if (primitive == Primitive::prod) return false;
  return folds == primitive ||
         (family == info(primitive).family && (family != Family::pointwise || info(primitive).attributes.empty()));
}

const PrimitiveInfo& Builtin::member(const Datum& op) const {
  if (op.get_if<std::string>() == nullptr) throw Error(fmt::format("'{}' needs the name of an operator as 'op'", name));
  const PrimitiveInfo* named = find_primitive(op.string());
  if (named != nullptr && stands_for(named->primitive)) return *named;
  std::vector<std::string> known;
  for (const PrimitiveInfo& row : all_primitives()) {
    if (stands_for(row.primitive)) known.emplace_back(row.name);
  }
  throw Error(
      fmt::format("'{}' has no operator '{}'{}", name, printable(op.string()), did_you_mean(op.string(), known)));
}

const Builtin* find_builtin(std::string_view name) {
  const auto found = std::ranges::find(all_builtins(), name, &Builtin::name);
  return found != all_builtins().end() ? &*found : nullptr;
}

}  // namespace fusible
