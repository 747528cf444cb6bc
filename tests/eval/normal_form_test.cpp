// The builder's folding and simplifying, against the evaluator on nodes that were left as they are.
#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "eval/evaluate.h"
#include "fusible/diagnostic.h"
#include "graph/builder.h"
#include "graph/primitives.h"
#include "graph/shapes.h"

namespace fusible {
namespace {

using P = Primitive;

/// No host defines that, and sizes that are divided take their divisor to be positive.
bool divides_integers_by_zero(P primitive, const Tensor& divisor) {
  return (primitive == P::div || primitive == P::rem) && !is_float(divisor.dtype()) &&
         std::ranges::count(divisor.elements(), 0) > 0;
}

/// Grows a graph at random, and keeps beside each value the tensor that node-by-node evaluation gives it.
class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed), sizes_{{"t", between(0, 5)}} {
    const Size t = Size::symbol("t");
    const std::int64_t n = sizes_["t"];
    keep(graph_.add_input("x", {DType::f32, Shape{t, 2}}), input_ = Tensor(DType::f32, {n, 2}));
    for (std::int64_t i = 0; i < input_.count(); ++i) input_.set(i, 1.0 / static_cast<double>(i + 3));
    const auto value = static_cast<double>(n);
    keep(builder_.sizes({t, -1, t * 2 - 3, 4}, {2, 2}), Tensor::of(DType::i64, {2, 2}, {value, -1, value * 2 - 3, 4}));
    keep(builder_.sizes({1, 0}, {2}), Tensor::of(DType::i64, {2}, {1, 0}));
    keep(builder_.scalar(t, DType::i64), Tensor::of(DType::i64, {}, {value}));
    for (const double number : {1.0, 0.1})
      keep(builder_.scalar(number, DType::f32), Tensor::of(DType::f32, {}, {number}));
  }

  /// Adds a random node if it fits its operands, and says whether the builder made something else of it.
  bool grow() {
    const PrimitiveInfo& primitive = all_primitives()[between(0, static_cast<int>(P::gather))];
    Node node{.primitive = primitive.primitive, .attributes = random_attributes(primitive)};
    std::vector<Tensor> operands;
    std::vector<const TensorType*> types;
    for (std::size_t i = 0; i < primitive.operands.size() + (node.primitive == P::concat ? 1 : 0); ++i) {
      const auto pick = static_cast<std::size_t>(between(0, std::ssize(values_) - 1));
      node.inputs.push_back(values_[pick]);
      operands.push_back(expected_[pick]);
      types.push_back(&graph_.type(values_[pick]));
    }
    if (divides_integers_by_zero(node.primitive, operands.back())) return false;
    const Attributes written = node.attributes;
    Tensor tensor;
    try {
      node.outputs = {graph_.add_value(primitive.infer(types, node.attributes, graph_.facts))};
      tensor = evaluate_node(graph_, node, operands, sizes_).front();
    } catch (const Error&) {
      return false;
    }
    EXPECT_EQ(extents_of(graph_.type(node.outputs[0]).dims(), sizes_), tensor.shape()) << primitive.name;
    keep(builder_.add(node.primitive, node.inputs, written), tensor);
    const Node* made = graph_.producer(values_.back());
    return made == nullptr || made->primitive != node.primitive;
  }

  [[nodiscard]] testing::AssertionResult agrees() const {
    const std::vector<Tensor> outputs = evaluate(graph_, std::vector{input_});
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].shape() != expected_[i].shape() || outputs[i].dtype() != expected_[i].dtype() ||
          !std::ranges::equal(outputs[i].elements(), expected_[i].elements(),
                              [](double a, double b) { return a == b || Datum(a) == b; })) {
        return testing::AssertionFailure() << "value " << i << " is " << to_string(Datum(outputs[i].elements()))
                                           << ", not " << to_string(Datum(expected_[i].elements()));
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  Datum one_of(const Datum::List& choices) { return choices[between(0, std::ssize(choices) - 1)]; }

  Attributes random_attributes(const PrimitiveInfo& primitive) {
    using enum DType;
    Attributes attributes;
    for (const AttributeInfo& attribute : primitive.attributes) {
      Datum datum = between(-2, 2);
      if (attribute.name == "to") datum = one_of({f64, f32, bf16, f8e4m3, i64, i32, u8, boolean});
      if (attribute.name == "keep" || attribute.name == "saturate") datum = one_of({true, false});
      if (attribute.name == "shape") datum = one_of({Shape{-1}, Shape{2, -1}, Shape{-1, 1}, Shape{2, 1, 2}});
      if (attribute.name != "perm") attributes.set(attribute.name, datum);
    }
    return attributes;
  }

  void keep(ValueId value, const Tensor& tensor) {
    graph_.add_output("", value);
    values_.push_back(value);
    expected_.push_back(tensor);
  }

  std::mt19937 random_;
  SizeValues sizes_;
  Graph graph_;
  Builder builder_{graph_};
  Tensor input_;
  std::vector<ValueId> values_;
  std::vector<Tensor> expected_;
};

TEST(NormalForm, KeepsTheValuesOfRandomGraphs) {
  int changed = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    RandomGraph graph(seed);
    for (int i = 0; i < 80; ++i) changed += graph.grow() ? 1 : 0;
    ASSERT_TRUE(graph.agrees()) << "seed " << seed;
  }
  EXPECT_GT(changed, 4000);
}

TEST(NormalForm, FloorDivisionsAndChoicesOfSizesStaySmall) {
  const Size t = Size::symbol("t");
  Graph graph;
  Builder builder(graph);
  const ValueId length = builder.scalar(t, DType::i64);
  const ValueId two = builder.scalar(2, DType::i64);
  const ValueId half = builder.add(P::div, {builder.add(P::sub, {length, builder.add(P::rem, {length, two})}), two});
  const ValueId is_short = builder.add(P::less, {half, two});
  EXPECT_EQ(*splat_value(graph, half), floor_div(t, 2));
  EXPECT_EQ(*splat_value(graph, builder.add(P::select, {is_short, half, two})), min(floor_div(t, 2), 2));
  EXPECT_EQ(*splat_value(graph, builder.add(P::select, {is_short, two, half})), max(floor_div(t, 2), 2));
}

TEST(NormalForm, ASizeThatKeepsDoublingIsLeftToItsNodes) {
  Graph graph;
  Builder builder(graph);
  ValueId size = builder.scalar(Size::symbol("t") - 1000000, DType::i64);
  for (int i = 0; i < 12; ++i) size = builder.add(P::div, {size, builder.scalar(3, DType::i64)});
  graph.add_output("size", size);
  EXPECT_EQ(splat_value(graph, size), nullptr);
  EXPECT_EQ(evaluate(graph, {}, {.sizes = {{"t", 5}}})[0].integer_at(0), -1);
}

/// The indices that Python's `range(length)[start:stop:step]` holds.
std::vector<double> python_slice(int length, int start, int stop, int step) {
  const auto clamp = [&](int bound) {
    return std::clamp(bound < 0 ? bound + length : bound, step > 0 ? 0 : -1, step > 0 ? length : length - 1);
  };
  std::vector<double> indices;
  for (int i = clamp(start); step > 0 ? i < clamp(stop) : i > clamp(stop); i += step) indices.push_back(i);
  return indices;
}

TEST(NormalForm, SlicesOfASymbolicAxisArePythons) {
  const std::vector<int> bounds{-INT32_MAX, -4, -1, 0, 1, 3, INT32_MAX};
  for (const int start : bounds) {
    for (const int stop : bounds) {
      for (const int step : {1, 2, -1, -3}) {
        Graph graph;
        Builder builder(graph);
        const ValueId all = builder.add(P::iota, {}, {{"length", Size::symbol("t")}});
        const ValueId part =
            builder.add(P::slice, {all}, {{"axis", 0}, {"start", start}, {"stop", stop}, {"step", step}});
        graph.add_output("part", part);
        for (int t = 0; t < 7; ++t) {
          const Tensor result = evaluate(graph, {}, {.sizes = {{"t", t}}}).front();
          ASSERT_EQ(result.elements(), python_slice(t, start, stop, step)) << start << ":" << stop << ":" << step;
          ASSERT_EQ(graph.type(part).count().evaluate({{"t", t}}), result.count());
        }
      }
    }
  }
}

}  // namespace
}  // namespace fusible
