#include "tests/verify/random_case.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "fusible/diagnostic.h"
#include "graph/builder.h"
#include "graph/primitives.h"
#include "verify/random.h"

namespace fusible::verify {
namespace {

using P = Primitive;

bool surely_broadcast(const TensorType& a, const TensorType& b) {
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    if (a.dim(axis) != b.dim(axis) && a.dim(axis) != 1 && b.dim(axis) != 1) return false;
  }
  return true;
}

class GraphGrower {
 public:
  GraphGrower(Graph& graph, Random& random, bool likes_products)
      : graph_(graph), random_(random), builder_(graph), likes_products_(likes_products) {}

  void grow() {
    Shape shape(random_.pick({1, 2, 2, 2, 3, 3, 4}));
    for (Size& size : shape) size = random_.pick({1, 2, 3, 4, 6, 8});
    if (random_.chance(0.6))
      shape.back() = shape.size() > 2 ? random_.pick({16, 24, 33, 64}) : random_.pick({31, 64, 128, 200, 1024, 2500});
    if (random_.chance(0.4)) shape.front() = Size::symbol("t");
    if (random_.chance(0.1)) {
      shape.back() = Size::symbol("n");
      graph_.facts.set_divisor("n", random_.pick({1, 2, 8}));
    }
    values_.push_back(input(any_float(), shape));
    for (std::int64_t steps = random_.between(2, 12); steps > 0; --steps) {
      try {
        const ValueId made = step(operand());
        if (graph_.facts.range(graph_.type(made).count()).least <= most_elements) values_.push_back(made);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the operands did not fit
      }
    }
    for (const ValueId value : values_) {
      if (value == values_.back() || graph_[value].use_count() == 0 || random_.chance(0.1))
        graph_.add_output(fmt::format("y{}", graph_.outputs().size()), value);
    }
    graph_.remove_unused();
  }

 private:
  static constexpr std::int64_t most_elements = 40000;

  DType any_float() { return random_.pick({DType::f32, DType::f32, DType::f32, DType::f16, DType::bf16}); }
  ValueId input(DType dtype, Shape shape) {
    return graph_.add_input(fmt::format("x{}", graph_.inputs().size()), {dtype, std::move(shape)});
  }
  ValueId operand() { return random_.chance(0.6) ? values_.back() : random_.pick(values_); }
  ValueId cast(ValueId x, DType to) { return builder_.add(P::cast, {x}, {{"to", to}}); }
  ValueId number(double value, ValueId like) { return builder_.scalar(value, graph_.type(like).dtype); }
  std::int64_t axis(ValueId x) {
    return random_.chance(0.5) ? -1 : -random_.between(1, std::max(graph_.type(x).rank(), 1));
  }
  ValueId above_zero(ValueId x) { return builder_.add(P::add, {builder_.add(P::abs, {x}), number(0.5, x)}); }

  /// A value to go with `x`: a number, a new input, or an old value.
  ValueId partner(ValueId x) {
    const TensorType type = graph_.type(x);
    if (random_.chance(0.2)) return number(random_.pick({0.5, -1.5, 2.0, 3.0, 0.1}), x);
    const ValueId old = random_.pick(values_);
    if (random_.chance(0.6) && surely_broadcast(type, graph_.type(old))) return cast(old, type.dtype);
    Shape shape(type.dims().begin() + (random_.chance(0.6) ? 0 : random_.between(0, type.rank())), type.dims().end());
    for (Size& size : shape) size = random_.chance(0.15) ? 1 : size;
    return input(type.dtype, shape);
  }

  ValueId step(ValueId x) {
    if (likes_products_ && graph_.type(x).rank() >= 2 && random_.chance(0.3)) return product(x);
    const double kind = random_.fraction();
    if (kind < 0.45) return pointwise(x);
    if (kind < 0.55) return conversion(x);
    if (kind < 0.72) return reduction(x);
    if (kind < 0.94) return view(x);
    return indexed(x);
  }

  ValueId pointwise(ValueId x) {
    const double kind = random_.fraction();
    if (kind < 0.55)
      return builder_.add(random_.pick({P::add, P::add, P::sub, P::mul, P::mul, P::min, P::max}), {x, partner(x)});
    if (kind < 0.63) return builder_.add(P::div, {x, random_.chance(0.8) ? above_zero(partner(x)) : partner(x)});
    if (kind < 0.66) return builder_.add(P::pow, {x, number(random_.pick({2.0, 3.0, -1.0, 0.5}), x)});
    if (kind < 0.73)
      return builder_.add(random_.pick({P::sqrt, P::log, P::log2}), {random_.chance(0.8) ? above_zero(x) : x});
    if (kind < 0.8) {
      const ValueId test = builder_.add(random_.pick({P::less, P::greater_equal}), {x, partner(x)});
      const ValueId other = partner(x);
      if (!surely_broadcast(graph_.type(test), graph_.type(other))) throw Error("the partners of x do not fit");
      return builder_.add(P::select, {test, other, x});
    }
    return builder_.add(random_.pick({P::neg, P::abs, P::exp, P::exp2, P::tanh, P::erf, P::sigmoid, P::sin, P::cos,
                                      P::floor, P::round}),
                        {x});
  }

  ValueId conversion(ValueId x) {
    if (random_.chance(0.7)) return cast(x, any_float());
    const ValueId held = builder_.add(P::min, {builder_.add(P::max, {x, number(-100, x)}), number(100, x)});
    const DType narrow = random_.pick({DType::f8e4m3, DType::f8e5m2, DType::f8e4m3fnuz, DType::i8, DType::i32});
    const ValueId codes = builder_.add(P::cast, {held}, {{"to", narrow}, {"saturate", random_.chance(0.5)}});
    if (random_.chance(0.5)) graph_.add_output(fmt::format("y{}", graph_.outputs().size()), codes);
    return cast(codes, any_float());
  }

  ValueId reduction(ValueId x) {
    const Datum axes = random_.chance(0.85) ? Datum(axis(x)) : Datum(std::vector{axis(x), axis(x)});
    const bool keep = random_.chance(0.8);
    const ValueId total = builder_.add(random_.pick({P::sum, P::mean, P::reduce_max, P::reduce_min}), {x},
                                       {{"axis", axes}, {"keep", keep}});
    return keep && random_.chance(0.6) ? builder_.add(random_.pick({P::sub, P::mul}), {x, total}) : total;
  }

  ValueId view(ValueId x) {
    Shape shape = graph_.type(x).dims();
    if (shape.empty()) return builder_.add(P::broadcast, {x}, {{"shape", Shape{3, 4}}});
    const std::int64_t along = axis(x);
    const auto place = shape.end() + along;
    const Size length = *place;
    switch (random_.between(0, 6)) {
      case 0: {
        const std::int64_t part = random_.pick({1, 2, 3, 4, 8, 32});
        if (graph_.facts.divides(part, length) != Truth::yes) throw Error("the axis does not split");
        *place = part;
        shape.insert(place, floor_div(length, part));
        return builder_.add(P::reshape, {x}, {{"shape", shape}});
      }
      case 1:
        if (along == -1) std::ranges::reverse(shape);
        if (along != -1) shape.erase(place)[0] = length * graph_.type(x).dim(along + 1);
        return builder_.add(P::reshape, {x}, {{"shape", shape}});
      case 2: {
        std::vector<std::int64_t> perm(shape.size());
        std::iota(perm.begin(), perm.end(), 0);
        std::swap(perm.end()[along], perm[random_.between(0, std::ssize(perm) - 1)]);
        return builder_.add(P::transpose, {x}, {{"perm", perm}});
      }
      case 3: {
        const Size half = floor_div(length, 2);
        const auto [start, stop] = random_.pick(
            {std::pair<Size, Size>(0, ceil_div(length, 2)), {half, length}, {0, length}, {min(1, half), length}});
        if (random_.chance(0.1)) return builder_.add(P::slice, {x}, {{"axis", along}, {"step", -1}});
        return builder_.add(P::slice, {x},
                            {{"axis", along}, {"start", start}, {"stop", stop}, {"step", random_.pick({1, 1, 2})}});
      }
      case 4:
        *place = random_.pick({length, Size(1), Size(5)});
        return builder_.add(P::concat,
                            {x, random_.chance(0.5) ? builder_.add(P::neg, {x}) : input(graph_.type(x).dtype, shape)},
                            {{"axis", along}});
      case 5:
        return builder_.add(P::pad, {x},
                            {{"axis", along},
                             {"before", random_.between(0, 2)},
                             {"after", random_.pick({0, 1, 8})},
                             {"value", random_.pick({0, 2})}});
      default:
        shape.insert(shape.begin(), 2);
        std::ranges::replace(shape, Size(1), Size(3));
        return builder_.add(P::broadcast, {x}, {{"shape", shape}});
    }
  }

  ValueId indexed(ValueId x) {
    const TensorType type = graph_.type(x);
    if (type.rank() == 0) return x;
    const std::int64_t along = axis(x);
    Shape one = type.dims();
    one.end()[along] = 1;
    switch (random_.between(0, 4)) {
      case 0:
        return builder_.add(P::gather, {x, input(DType::i64, {random_.between(1, 5)})}, {{"axis", along}});
      case 1:
        return builder_.add(P::scatter, {x, input(DType::i64, {1}), input(type.dtype, one)}, {{"axis", along}});
      case 2:
        return builder_.add(P::take_along, {x, input(DType::i32, one)}, {{"axis", along}});
      case 3:
        return builder_.add(P::cumsum, {x}, {{"axis", along}});
      default:
        return builder_.add(P::matmul, {x, input(type.dtype, {type.dim(-1), random_.pick({1, 5, 16})})});
    }
  }

  /// With a new matrix, with a value of the graph, or as attention's weights. A square result can meet its transpose.
  ValueId product(ValueId x) {
    const TensorType type = graph_.type(x);
    const auto matrix = [&] {
      return input(type.dtype, {type.dim(-1), random_.pick<Size>({5, 16, 24, type.dim(-2)})});
    };
    const auto transposed = [&](ValueId value) {
      std::vector<std::int64_t> perm(type.rank());
      std::iota(perm.begin(), perm.end(), 0);
      std::swap(perm.back(), perm.end()[-2]);
      return builder_.add(P::transpose, {value}, {{"perm", perm}});
    };
    const auto by_row = [&](P join, ValueId value, P reduction) {
      return builder_.add(join, {value, builder_.add(reduction, {value}, {{"axis", -1}, {"keep", true}})});
    };
    switch (random_.between(0, 4)) {
      case 0:
        return builder_.add(P::matmul, {x, transposed(random_.chance(0.5) ? x : input(type.dtype, type.dims()))});
      case 1:
        if (type.dim(-1) != type.dim(-2)) break;
        return builder_.add(P::add, {x, transposed(x)});
      case 2:
        return builder_.add(
            P::matmul, {by_row(P::div, builder_.add(P::exp, {by_row(P::sub, x, P::reduce_max)}), P::sum), matrix()});
      default:
        break;
    }
    return builder_.add(P::matmul, {x, matrix()});
  }

  Graph& graph_;
  Random& random_;
  Builder builder_;
  bool likes_products_;
  std::vector<ValueId> values_;
};

/// One tree of a graph as a pattern, and again with its commutative operands in any order.
struct Tree {
  std::string pattern;
  std::string copy;
};

class RuleWriter {
 public:
  RuleWriter(const Graph& graph, Random& random) : graph_(graph), random_(random) {}

  std::string rule(int number) {
    std::vector<NodeId> roots = graph_.nodes();
    std::erase_if(roots, [&](NodeId id) { return graph_[id].inputs.empty(); });
    if (roots.empty()) return "";
    reach_ = random_.pick({0.6, 0.9, 1.0});
    budget_ = 16;
    const Tree tree = call(graph_[random_.chance(0.5) ? roots.back() : random_.pick(roots)]);
    const std::string action =
        random_.pick<std::string>({"fuse", "fuse", "fuse", "fuse grow", "rewrite y -> " + tree.copy});
    return fmt::format("rule r{} priority {} {{\n  match y = {}\n  {}\n}}\n", number, random_.between(0, 1),
                       tree.pattern, action);
  }

 private:
  Tree operand(ValueId value) {
    const Node* node = graph_.producer(value);
    if (node != nullptr && !node->inputs.empty() && --budget_ > 0 && random_.chance(reach_)) return call(*node);
    const std::string name = fmt::format("v{}", value.index);
    return {is_constant(graph_, value) && random_.chance(0.5) ? "const " + name : name, name};
  }

  Tree call(const Node& node) {
    std::vector<std::string> patterns;
    std::vector<std::string> copies;
    for (const ValueId input : node.inputs) {
      Tree tree = operand(input);
      patterns.push_back(std::move(tree.pattern));
      copies.push_back(std::move(tree.copy));
    }
    if (info(node.primitive).commutative && random_.chance(0.5)) std::ranges::reverse(patterns);
    if (info(node.primitive).commutative && random_.chance(0.5)) std::ranges::reverse(copies);
    std::string attributes;
    for (const auto& [name, datum] : node.attributes) {
      const bool is_named = name == "shape" || name == "start" || name == "stop" || random_.chance(0.3);
      attributes +=
          fmt::format(", {}={}", name, is_named ? fmt::format("{}{}", name, node.outputs[0].index) : to_string(datum));
    }
    const auto text = [&](const std::vector<std::string>& operands) {
      const std::string joined = fmt::format("{}", fmt::join(operands, ", "));
      return fmt::format("{}({}{})", to_string(node.primitive),
                         node.primitive == P::concat ? "[" + joined + "]" : joined, attributes);
    };
    return {text(patterns), text(copies)};
  }

  const Graph& graph_;
  Random& random_;
  double reach_ = 1;
  int budget_ = 0;
};

}  // namespace

RandomCase::RandomCase(std::uint64_t seed) {
  Random random(seed);
  GraphGrower(graph, random, seed % 3 == 0).grow();
  RuleWriter writer(graph, random);
  for (int i = random.pick({1, 1, 2, 3}); i > 0; --i) rules += writer.rule(i);
}

}  // namespace fusible::verify
