// The CUDA and HIP source, against the evaluator.
#include <bit>
#include <cstring>

#include <fmt/format.h>

#include "eval/evaluate.h"
#include "samples.h"

namespace fusible::test {
namespace {

Graph every_function(const std::string& dtype) {
  return graph_of(fmt::format(R"(graph functions(x: {0}[rows, 24], y: {0}[rows, 24]) {{
    return exp(x), exp2(x), log(x), log2(x), sqrt(x), sin(x), cos(x), tanh(x), erf(x), sigmoid(x), pow(x, y), x / y,
           rem(x, y), floor(x), ceil(x), round(x), abs(-x), min(log(x - 1), y), max(y, log(x - 1)), select(x < y, x, -y)
  }})",
                              dtype));
}

Graph every_integer_operation() {
  return graph_of(R"(graph integers(a: i64[rows, 24], b: i32[rows, 24], c: i8[rows, 24], d: u8[rows, 24]) {
    return a * a - cast(b, i64), a / 7, rem(b, 5), -b, abs(c), max(c, cast(b, i8)), d + d, cast(a, f32),
           (c < 3) and not (d == 4), sum(a, axis=-1), reduce_min(b, axis=-1)
  })");
}

Graph every_conversion() {
  std::string inputs;
  std::string results = "cast(x, f16), cast(x, bf16)";
  for (const char* dtype : {"f8e4m3", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz"}) {
    inputs += fmt::format(", {0}_codes: {0}[256]", dtype);
    results += fmt::format(", cast(x, {0}, saturate=true), cast(x, {0}, saturate=false), cast({0}_codes, f32)", dtype);
  }
  return graph_of(fmt::format("graph conversions(x: f32[rows]{}, half: f16[65536]) {{ return {}, cast(half, f32) }}",
                              inputs, results));
}

/// Every sign, exponent and top of a mantissa, so every kind of overflow, tie and subnormal, each with its neighbours.
Tensor hard_floats() {
  std::vector<std::uint32_t> patterns;
  for (std::uint32_t top = 0; top < 1U << 13U; ++top) {
    for (const std::uint32_t rest : {0U, 1U, 0x1000U, 0x3000U, 0x8000U, 0x18000U, 0x7ffffU})
      patterns.push_back(top << 19U | rest);
  }
  Tensor tensor(DType::f32, {std::ssize(patterns)});
  std::memcpy(tensor.bytes().data(), patterns.data(), tensor.bytes().size());
  return tensor;
}

Tensor every_code(DType dtype) {
  const auto width = static_cast<std::size_t>(bit_width(dtype));
  Tensor tensor(dtype, {std::int64_t{1} << width});
  for (std::size_t code = 0; code < std::size_t{1} << width; ++code)
    std::memcpy(&tensor.bytes()[code * width / 8], &code, width / 8);
  return tensor;
}

class Source : public OnGpus {
 protected:
  [[nodiscard]] testing::AssertionResult is_right(const Graph& graph, const Tensors& inputs, double tolerance) const {
    return agree(Kernel(graph, options).run(inputs), evaluate(graph, inputs), tolerance);
  }
};

TEST_P(Source, RowsOfAnyLength) {
  for (const std::int64_t width : {3, 127, 4099, 70'001}) {  // several to a wave, up to more than a block holds
    const Graph graph = norm_of(width);
    EXPECT_TRUE(is_right(graph, random_inputs(graph, width < 1000 ? 67 : 2), 1e-6)) << width;
  }
}

TEST_P(Source, PackedRowsWiderThanABlock) {
  const Graph graph = norm_of(10'248, "bf16");
  EXPECT_TRUE(is_right(graph, random_inputs(graph, 3), 0x1p-6));
}

TEST_P(Source, Functions) {
  const Graph single = every_function("f32");
  EXPECT_TRUE(is_right(single, random_inputs(single, 9, 0.1, 4), 1e-6));
  const Graph twice = every_function("f64");
  EXPECT_TRUE(is_right(twice, random_inputs(twice, 9, 0.1, 4), 1e-14));
}

TEST_P(Source, Integers) {
  const Graph graph = every_integer_operation();
  EXPECT_TRUE(is_right(graph, random_inputs(graph, 9, 0, 120), 0));
}

TEST_P(Source, ConversionsAreExact) {
  const Graph graph = every_conversion();
  Tensors inputs{hard_floats()};
  for (const GraphInput& input : std::span(graph.inputs()).subspan(1))
    inputs.push_back(every_code(graph.type(input.value).dtype));
  EXPECT_TRUE(is_right(graph, inputs, 0));
}

INSTANTIATE_TEST_SUITE_P(, Source, OnGpus::targets(), OnGpus::name);

// The simulator swaps the prelude, so only the real compilers see its every line.
TEST(Prelude, CompilesForEachKindOfChip) {
  for (const char* target : {"sm_90", "gfx942", "gfx950"}) {
    EXPECT_NO_THROW(Kernel(every_conversion(), {.target = target})) << target;
  }
  for (const char* target : {"sm_80", "gfx1100"}) {
    EXPECT_NO_THROW(Kernel(every_function("f32"), {.target = target, .exact = true})) << target;
  }
}

}  // namespace
}  // namespace fusible::test
