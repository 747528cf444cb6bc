#include "eval/evaluate.h"

#include <cmath>

#include <gtest/gtest.h>

#include "graph/builder.h"
#include "graph/shapes.h"
#include "tests/graph/errors.h"

namespace fusible {
namespace {

using P = Primitive;
using enum DType;
using Numbers = std::vector<double>;

/// Runs one primitive, and checks that its result has the inferred type.
Tensor run(P primitive, const std::vector<Tensor>& inputs, Attributes attributes = {}) {
  Graph graph;
  std::vector<ValueId> ids;
  ids.reserve(inputs.size());
  for (const Tensor& input : inputs) ids.push_back(graph.add_input("x", {input.dtype(), shape_of(input.shape())}));
  const ValueId result = Builder(graph).add(primitive, ids, std::move(attributes));
  graph.set_name(result, "y");
  graph.add_output("y", result);
  Tensor output = evaluate(graph, inputs).front();
  EXPECT_EQ(to_string({output.dtype(), shape_of(output.shape())}), to_string(graph.type(result)));
  return output;
}

Tensor matrix() { return Tensor::of(f32, {2, 3}, {1, 2, 3, 4, 5, 6}); }
Tensor list(DType dtype, const Numbers& elements) { return Tensor::of(dtype, {std::ssize(elements)}, elements); }

TEST(Evaluate, ASortIsStableAndHoldsNaNGreatest) {
  const Tensor x = list(f32, {2, NAN, 0, INFINITY, -0.0, 2});
  EXPECT_EQ(run(P::argsort, {x}, {{"axis", 0}}).elements(), (Numbers{2, 4, 0, 5, 3, 1}));
  EXPECT_EQ(run(P::argsort, {x}, {{"axis", 0}, {"descending", true}, {"count", 4}}).elements(), (Numbers{1, 3, 0, 5}));
  EXPECT_EQ(run(P::argsort, {matrix()}, {{"axis", 0}, {"descending", true}, {"count", 1}}).elements(),
            (Numbers{1, 1, 1}));
  EXPECT_EQ(run(P::argsort, {list(u64, {0x1p63, 1})}, {{"axis", 0}}).elements(), (Numbers{1, 0}));
  EXPECT_THROW(run(P::argsort, {x}, {{"axis", 0}, {"count", 7}}), Error);
}

TEST(Evaluate, ProductsScansAndWindows) {
  EXPECT_EQ(run(P::prod, {matrix()}, {{"axis", 1}}).elements(), (Numbers{6, 120}));
  EXPECT_EQ(run(P::cumprod, {matrix()}, {{"axis", 0}}).elements(), (Numbers{1, 2, 3, 4, 10, 18}));
  EXPECT_EQ(run(P::cummax, {list(i8, {-3, -5, 2, 1})}, {{"axis", 0}}).elements(), (Numbers{-3, -3, 2, 2}));
  EXPECT_DOUBLE_EQ(run(P::logcumsumexp, {list(f64, {-INFINITY, 900, 900})}, {{"axis", 0}}).at(2), 900 + std::log(2));
  const Attributes window{{"axis", 0}, {"size", 2}, {"step", 2}, {"dilation", 3}};
  EXPECT_EQ(run(P::unfold, {list(f32, {0, 1, 2, 3, 4, 5, 6})}, window).elements(), (Numbers{0, 3, 2, 5}));
  EXPECT_THROW(run(P::unfold, {list(f32, {0, 1, 2})}, window), Error);
}

TEST(Evaluate, PutAlongCombinesTheUpdatesOfAPlace) {
  const std::vector operands{list(f32, {1, 2, 3}), list(i64, {0, -3, 2}), list(f32, {4, 5, -6})};
  const auto put = [&](const char* combine) {
    return run(P::put_along, operands, {{"axis", 0}, {"combine", combine}}).elements();
  };
  EXPECT_EQ(put("replace"), (Numbers{5, 2, -6}));
  EXPECT_EQ(put("add"), (Numbers{10, 2, -3}));
  EXPECT_EQ(put("max"), (Numbers{5, 2, 3}));
  EXPECT_THROW(put("sum"), Error);
}

TEST(Evaluate, PointwiseBroadcastsAndKeepsNaN) {
  EXPECT_EQ(run(P::sub, {matrix(), Tensor::of(f32, {2, 1}, {1, 4})}).elements(), (Numbers{0, 1, 2, 0, 1, 2}));
  const Tensor greater = run(P::max, {list(f32, {NAN, 1}), list(f32, {1, NAN})});
  EXPECT_EQ(run(P::isnan, {greater}).elements(), (Numbers{1, 1}));
  EXPECT_EQ(run(P::round, {list(f16, {0.5, 1.5, -2.5})}).elements(), (Numbers{0, 2, -2}));
  EXPECT_EQ(run(P::logical_not, {list(boolean, {0, 1})}).elements(), (Numbers{1, 0}));
  EXPECT_EQ(run(P::pow, {list(f32, {2, 3}), list(i64, {-1, 2})}).elements(), (Numbers{0.5, 9}));
  EXPECT_EQ(run(P::bitcast, {list(f32, {1})}, {{"to", i32}}).integer_at(0), 0x3f800000);
}

TEST(Evaluate, IntegersAreExact) {
  Tensor large(i64, {1});
  large.set_integer(0, (1LL << 60) + 1);
  EXPECT_EQ(run(P::add, {large, list(i64, {2})}).integer_at(0), (1LL << 60) + 3);
  EXPECT_EQ(run(P::matmul, {large, list(i64, {3})}).integer_at(0), (3LL << 60) + 3);
  EXPECT_EQ(run(P::div, {list(i32, {-7, 7, 1}), list(i32, {2, -1, 0})}).elements(), (Numbers{-3, -7, 0}));
  EXPECT_EQ(run(P::rem, {list(i32, {-7, 7}), list(i32, {2, -2})}).elements(), (Numbers{-1, 1}));
}

TEST(Evaluate, TheUpperHalfOfU64IsNotNegative) {
  const Tensor x = list(u64, {0x1p63, 3});
  const Tensor four = list(u64, {4});
  EXPECT_EQ(run(P::greater, {x, four}).elements(), (Numbers{1, 0}));
  EXPECT_EQ(run(P::div, {x, four}).elements(), (Numbers{0x1p61, 0}));
  EXPECT_EQ(run(P::min, {x, four}).elements(), (Numbers{4, 3}));
  EXPECT_EQ(run(P::reduce_max, {x}).elements(), Numbers{0x1p63});

  Graph graph;
  Builder builder(graph);
  const ValueId large = builder.scalar(0x1p63, u64);
  EXPECT_EQ(*splat_value(graph, builder.add(P::less, {large, builder.scalar(4, u64)})), Datum(false));
  EXPECT_EQ(*splat_value(graph, builder.add(P::cast, {large}, {{"to", f32}})), Datum(0x1p63));
}

TEST(Evaluate, Reductions) {
  EXPECT_EQ(run(P::sum, {matrix()}, {{"axis", 0}}).elements(), (Numbers{5, 7, 9}));
  EXPECT_EQ(run(P::mean, {matrix()}, {{"keep", false}}).elements(), Numbers{3.5});
  EXPECT_EQ(run(P::reduce_min, {matrix()}, {{"axis", -1}, {"keep", false}}).elements(), (Numbers{1, 4}));
  EXPECT_EQ(run(P::reduce_max, {Tensor(f32, {0})}).at(0), -INFINITY);
  EXPECT_EQ(run(P::cumsum, {matrix()}, {{"axis", 1}}).elements(), (Numbers{1, 3, 6, 4, 9, 15}));
}

TEST(Evaluate, Views) {
  EXPECT_EQ(run(P::transpose, {matrix()}).elements(), (Numbers{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(run(P::slice, {matrix()}, {{"axis", 1}, {"step", -2}}).elements(), (Numbers{3, 1, 6, 4}));
  EXPECT_EQ(run(P::concat, {matrix(), Tensor(f32, {2, 1})}, {{"axis", 1}}).elements(),
            (Numbers{1, 2, 3, 0, 4, 5, 6, 0}));
  EXPECT_EQ(run(P::pad, {matrix()}, {{"axis", 1}, {"before", 1}, {"after", -2}, {"value", 9}}).elements(),
            (Numbers{9, 1, 9, 4}));
  EXPECT_EQ(run(P::gather, {matrix(), list(i64, {-1, 0})}, {{"axis", 1}}).elements(), (Numbers{3, 1, 6, 4}));
  EXPECT_EQ(run(P::broadcast, {list(f4e2m1, {3})}, {{"shape", 3}}).elements(), (Numbers{3, 3, 3}));
}

TEST(Evaluate, IndexedPrimitives) {
  EXPECT_EQ(run(P::take_along, {matrix(), Tensor::of(i64, {2, 1}, {2, 0})}, {{"axis", 1}}).elements(), (Numbers{3, 4}));
  EXPECT_EQ(run(P::scatter, {matrix(), list(i32, {1}), Tensor(f32, {2, 1})}, {{"axis", 1}}).elements(),
            (Numbers{1, 0, 3, 4, 0, 6}));
  EXPECT_EQ(run(P::slice_scatter, {matrix(), Tensor(f32, {1, 3})}, {{"axis", 0}, {"stop", 1}}).elements(),
            (Numbers{0, 0, 0, 4, 5, 6}));
  EXPECT_EQ(error_of([] { run(P::gather, {matrix(), list(i64, {2})}, {{"axis", 0}}); }),
            "cannot evaluate 'y' (gather): the index 2 is out of range for an axis of size 2");
}

TEST(Evaluate, Matmul) {
  const Tensor columns = Tensor::of(f32, {2, 3, 1}, {1, 0, 0, 0, 1, 1});
  EXPECT_EQ(run(P::matmul, {matrix(), columns}).elements(), (Numbers{1, 4, 5, 11}));
  EXPECT_EQ(run(P::matmul, {list(f32, {1, 2, 3}), columns}).elements(), (Numbers{1, 5}));
  EXPECT_EQ(run(P::matmul, {matrix(), list(f32, {1, 1, 1})}).elements(), (Numbers{6, 15}));
  EXPECT_EQ(run(P::matmul, {matrix(), columns, list(i32, {0, 1})}).elements(), (Numbers{1, 11}));
  EXPECT_EQ(run(P::matmul, {matrix(), columns, list(i32, {0, 0, 1})}).elements(), (Numbers{5, 0}));
}

TEST(Evaluate, CollectivesNeedAllTheirRanks) {
  EXPECT_EQ(run(P::all_gather, {matrix()}, {{"axis", 0}, {"world_size", 1}}).elements(), matrix().elements());
  EXPECT_EQ(error_of([] { run(P::all_reduce, {matrix()}, {{"world_size", 2}}); }),
            "cannot evaluate 'y' (all_reduce): it needs 2 ranks, but there is only one");
}

TEST(Evaluate, RanksRunInStep) {
  Graph graph;
  Builder builder(graph);
  const ValueId x = graph.add_input("x", {f32, Shape{2, 2}});
  const ValueId share = builder.add(P::reduce_scatter, {x}, {{"axis", 0}, {"world_size", 2}});
  graph.add_output("total", builder.add(P::all_reduce, {x}));
  graph.add_output("share", share);
  graph.add_output("columns", builder.add(P::all_gather, {share}, {{"axis", 1}, {"world_size", 2}}));
  const Ranks outputs =
      evaluate_ranks(graph, {{Tensor::of(f32, {2, 2}, {1, 2, 3, 4})}, {Tensor::of(f32, {2, 2}, {10, 20, 30, 40})}});
  EXPECT_EQ(outputs[0][1].elements(), (Numbers{11, 22}));
  EXPECT_EQ(outputs[1][1].elements(), (Numbers{33, 44}));
  for (const std::vector<Tensor>& of_rank : outputs) {
    EXPECT_EQ(of_rank[0].elements(), (Numbers{11, 22, 33, 44}));
    EXPECT_EQ(of_rank[2].shape(), (Extents{1, 4}));
    EXPECT_EQ(of_rank[2].elements(), (Numbers{11, 22, 33, 44}));
  }
}

TEST(Evaluate, InF64OnlyCastsRound) {
  Graph graph;
  Builder builder(graph);
  const ValueId third = builder.add(P::div, {graph.add_input("x", {bf16, Shape{1}}), builder.scalar(3, bf16)});
  graph.add_output("third", third);
  graph.add_output("half", builder.add(P::cast, {third}, {{"to", f16}}));
  const std::vector<Tensor> inputs{list(bf16, {1})};
  const std::vector<Tensor> wide = evaluate(graph, inputs, {.precision = Precision::f64});
  EXPECT_EQ(wide[0].at(0), 1.0 / 3);
  EXPECT_EQ(wide[1].at(0), round_to(1.0 / 3, f16));
  EXPECT_EQ(evaluate(graph, inputs)[1].at(0), round_to(1.0 / 3, bf16));
}

TEST(Evaluate, BindsSymbolsAndNamesABadInput) {
  const Size t = Size::symbol("t");
  Graph graph;
  graph.add_input("mask", {f32, Shape{Size::symbol("past") + t}});
  graph.add_input("x", {f32, Shape{t, t * 2}});
  const auto bind = [&](const Tensor& x) { return bind_sizes(graph, std::vector{Tensor(f32, {5}), x}); };
  EXPECT_EQ(bind(Tensor(f32, {2, 4})), (SizeValues{{"past", 3}, {"t", 2}}));
  EXPECT_EQ(error_of([&] { bind(Tensor(f32, {2, 3})); }),
            "the input 'x' must be f32[t, 2 * t] with 2 * t = 4, but is f32[2, 3]");
  EXPECT_EQ(error_of([&] { bind(Tensor(f16, {2, 4})); }), "the input 'x' must be f32[t, 2 * t], but is f16[2, 4]");
  EXPECT_EQ(error_of([&] { bind(Tensor(f32, {6, 12})); }),
            "the input 'mask' must be f32[past + t] with past >= 0, but is f32[5]");
}

TEST(Evaluate, UsesDefaultsAndNamesAnOpaqueOperator) {
  Graph graph;
  const ValueId x = graph.add_input("x", {f32, Shape{2, 3}}, std::make_shared<const TensorLoader>(matrix));
  graph.add_output("y", x);
  EXPECT_EQ(evaluate(graph, {})[0].elements(), matrix().elements());
  graph.set_name(Builder(graph).add_opaque("my::tag", {x}, {}, {{}}).front(), "z");
  EXPECT_EQ(error_of([&] { evaluate(graph, {}); }), "cannot evaluate 'z': the operator my::tag has no known meaning");
}

}  // namespace
}  // namespace fusible
