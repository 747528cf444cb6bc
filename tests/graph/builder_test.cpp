#include "graph/builder.h"

#include <gtest/gtest.h>

#include "graph/primitives.h"
#include "tests/graph/errors.h"

namespace fusible {
namespace {

using P = Primitive;
using enum DType;

class NormalForm : public testing::Test {
 protected:
  ValueId input(DType dtype, Shape shape) { return graph.add_input("", {dtype, std::move(shape)}); }
  ValueId cast(ValueId value, DType to) { return builder.add(P::cast, {value}, {{"to", to}}); }
  ValueId reshape(ValueId value, const Shape& shape) { return builder.add(P::reshape, {value}, {{"shape", shape}}); }
  ValueId slice(const Size& start, const Size& stop, int step = 1) {
    return builder.add(P::slice, {x}, {{"axis", 0}, {"start", start}, {"stop", stop}, {"step", step}});
  }
  ValueId number(double value) { return builder.scalar(value, f32); }
  [[nodiscard]] std::string type(ValueId value) const { return to_string(graph.type(value)); }

  Graph graph;
  Builder builder{graph};
  const Size t = Size::symbol("t");
  const ValueId x = input(f32, {t, 64});
  const ValueId w = input(f32, {64});
};

TEST(Primitives, TheTableFollowsTheEnum) {
  ASSERT_EQ(all_primitives().size(), static_cast<std::size_t>(P::region) + 1);
  for (const PrimitiveInfo& row : all_primitives()) EXPECT_EQ(&info(row.primitive), &row) << row.name;
  EXPECT_EQ(find_primitive("mean"), &info(P::mean));
  EXPECT_EQ(find_primitive("weight"), nullptr);
}

TEST_F(NormalForm, MergesEqualNodesButNotAcrossEffects) {
  const ValueId product = builder.add(P::mul, {x, w});
  EXPECT_EQ(builder.add(P::mul, {w, x}), product);
  EXPECT_NE(builder.add(P::sub, {x, w}), builder.add(P::sub, {w, x}));
  EXPECT_EQ(builder.add(P::sum, {x}, {{"axis", 1}}), builder.add(P::sum, {x}, {{"axis", -1}, {"keep", true}}));
  EXPECT_NE(builder.add(P::all_reduce, {x}), builder.add(P::all_reduce, {x}));
  const ValueId wide = cast(x, f64);
  builder.add_opaque("my::mutate", {x}, {}, {}, true);
  EXPECT_NE(builder.add(P::mul, {x, w}), product);
  EXPECT_NE(cast(wide, f32), x);
}

TEST_F(NormalForm, DropsIdentities) {
  EXPECT_EQ(builder.add(P::mul, {number(1), x}), x);
  EXPECT_EQ(builder.add(P::sub, {x, number(0)}), x);
  EXPECT_EQ(builder.add(P::pow, {x, builder.scalar(1, i64)}), x);
  EXPECT_EQ(slice(0, INT64_MAX), x);
  EXPECT_EQ(slice(0, INT32_MAX), x);
  EXPECT_EQ(reshape(reshape(x, {-1}), {-1, 64}), x);
  EXPECT_EQ(builder.add(P::transpose, {builder.add(P::transpose, {x})}), x);
  EXPECT_EQ(builder.add(P::broadcast, {x}, {{"shape", Shape{1, -1}}}), x);
  EXPECT_EQ(builder.add(P::pad, {x}, {{"axis", 0}}), x);
  EXPECT_EQ(cast(cast(x, f64), f32), x);
}

TEST_F(NormalForm, KeepsLookalikes) {
  EXPECT_NE(builder.add(P::sub, {number(0), x}), x);
  EXPECT_NE(builder.add(P::div, {number(1), x}), x);
  EXPECT_NE(builder.add(P::add, {x, number(1e-12)}), x);
  EXPECT_NE(builder.add(P::mul, {x, reshape(number(1), {1, 1, 1})}), x);
  EXPECT_NE(cast(cast(x, f16), f32), x);
  EXPECT_NE(slice(-1, INT64_MIN, -1), x);
}

TEST_F(NormalForm, GivesSlicesCleanSizes) {
  EXPECT_EQ(type(slice(0, 128)), "f32[min(t, 128), 64]");
  EXPECT_EQ(type(slice(-1, INT64_MAX)), "f32[min(t, 1), 64]");
  EXPECT_EQ(type(slice(0, INT64_MAX, 2)), "f32[(t + 1) // 2, 64]");
  EXPECT_EQ(type(slice(-1, INT64_MIN, -1)), "f32[t, 64]");
  EXPECT_EQ(type(slice(0, floor_div(t, 2))), "f32[t // 2, 64]");
  EXPECT_EQ(type(slice(-Size::symbol("n"), INT64_MAX)), "f32[min(n, t), 64]");
  EXPECT_EQ(type(builder.add(P::add, {slice(0, 128), x})), "f32[t, 64]");
  graph.facts.bound("t", {.least = 1});
  EXPECT_EQ(type(slice(0, -1)), "f32[t - 1, 64]");
}

TEST_F(NormalForm, ResolvesKeptAxesAndScatteredSlices) {
  const ValueId dropped = builder.add(P::mean, {x}, {{"axis", -1}, {"keep", false}});
  EXPECT_EQ(reshape(dropped, {t, 1}), builder.add(P::mean, {x}, {{"axis", -1}}));
  const ValueId update = input(f32, {t, 8});
  const ValueId whole = builder.add(P::slice_scatter, {x, update}, {{"axis", 1}, {"start", -8}});
  EXPECT_EQ(builder.add(P::slice, {whole}, {{"axis", -1}, {"start", 56}, {"stop", 99}}), update);
  EXPECT_NE(builder.add(P::slice, {whole}, {{"axis", -1}, {"stop", 8}}), update);
}

TEST_F(NormalForm, FoldsTheShapeOfAnExpand) {
  const ValueId shape = builder.sizes({t, -1}, {2});
  const ValueId is_open = builder.add(P::equal, {shape, builder.scalar(-1, i64)});
  const ValueId chosen = builder.add(P::select, {is_open, builder.scalar(1, i64), shape});
  EXPECT_EQ(known_elements(graph, chosen), (Shape{t, 1}));
}

TEST_F(NormalForm, LiteralsRoundAsTheConstantDid) {
  const ValueId narrow = cast(cast(number(0.044715), bf16), f32);
  EXPECT_TRUE(equals_literal(graph, narrow, 0.044715));
  EXPECT_TRUE(equals_literal(graph, builder.add(P::neg, {narrow}), -0.044715));
  EXPECT_FALSE(equals_literal(graph, number(0.0447), 0.044715));
  EXPECT_FALSE(equals_literal(graph, builder.scalar(2, i64), 2.5));
}

TEST_F(NormalForm, NeverReadsAWeight) {
  const auto loader = std::make_shared<const TensorLoader>([]() -> Tensor { throw Error("read"); });
  const ValueId weight = builder.weight({f32, Shape{1}}, loader);
  EXPECT_EQ(graph.producer(builder.add(P::neg, {weight}))->primitive, P::neg);
  EXPECT_NE(builder.weight({f32, Shape{1}}, loader), weight);
}

TEST_F(NormalForm, RollsBack) {
  const SourceId source = builder.begin_source({.op = "my::op"});
  const ValueId first = builder.add(P::exp, {x});
  builder.roll_back(0);
  const ValueId again = builder.add(P::exp, {x});
  EXPECT_FALSE(graph.is_live(first));
  EXPECT_EQ(graph[source].nodes, std::vector{graph[again].producer});
}

TEST_F(NormalForm, SaysWhatDoesNotFitAndAddsNothing) {
  const auto error = [&](P primitive, const std::vector<ValueId>& inputs, const Attributes& attributes = {}) {
    return error_of([&] { builder.add(primitive, inputs, attributes); });
  };
  EXPECT_EQ(error(P::add, {x, input(f32, {3})}), "add: the shapes [t, 64] and [3] do not broadcast");
  EXPECT_EQ(error(P::mul, {x, input(f16, {})}), "mul: the operands f32[t, 64] and f16[] differ in element type");
  EXPECT_EQ(error(P::sum, {x}, {{"axis", 2}}), "sum: a tensor of rank 2 has no axis 2");
  EXPECT_EQ(error(P::sum, {x}, {{"axes", 0}}), "sum: there is no attribute 'axes'");
  EXPECT_EQ(error(P::reshape, {w}, {{"shape", Shape{-1, 5}}}), "reshape: cannot give f32[64] the shape [-1, 5]");
  EXPECT_EQ(error(P::matmul, {w, input(f32, {8, 8})}), "matmul: cannot multiply f32[64] by f32[8, 8]");
  EXPECT_EQ(error(P::exp, {x, w}), "exp: expected 1 operand, but found 2");
  EXPECT_TRUE(graph.nodes().empty());
}

}  // namespace
}  // namespace fusible
