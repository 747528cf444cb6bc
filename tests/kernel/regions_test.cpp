// Each file in regions/ is a case. Its second line gives the sizes, and how many launches and loop nests it should
// take. Where it says `cpu_differs=1` the counts are a GPU's, and with `clusters=1` those of one that has clusters.
#include <algorithm>
#include <cmath>
#include <filesystem>

#include "fusible/graph_text.h"
#include "graph/shapes.h"
#include "harness.h"
#include "kernel/schedule/legality.h"

namespace fusible::test {
namespace {

const std::filesystem::path regions_folder = "kernel/regions";

Sample load_region(const std::string& name, const SizeValues& sizes = {}) {
  return load_sample(regions_folder / (name + ".fuse"), sizes);
}

using Regions = OnEachMachine;

TEST_P(Regions, ErrAtMostTwiceAsMuchAsTheUnfusedGraph) {
  static std::map<std::string, std::pair<Tensors, Tensors>> evaluated;  // once for all machines
  for (const std::string& name : names_in(regions_folder)) {
    const Sample sample = load_region(name);
    if (!evaluated.contains(name)) evaluated[name] = {sample.evaluated_in_f64(), sample.evaluated()};
    const auto& [reference, unfused] = evaluated[name];
    const Tensors fused = run(sample);
    for (std::size_t k = 0; k < fused.size(); ++k) {
      EXPECT_LE(relative_error(fused[k], reference[k]),
                2 * relative_error(unfused[k], reference[k]) + 4 * epsilon(DType::f32))
          << "output " << k << " of " << name;
    }
  }
}

TEST_P(Regions, TakeNoMoreLaunchesOrLoopNestsThanTheyNeed) {
  for (const std::string& name : names_in(regions_folder)) {
    const Sample sample = load_region(name);
    if (machine().is_cpu() && sample.sizes.contains("cpu_differs")) continue;
    if (!machine().is_cpu() && machine().max_cluster == 1 && sample.sizes.contains("clusters")) continue;
    kernel::Program program = kernel::generate(sample.graph, machine(), {.sizes = sample.sizes});
    // A product has a kernel for each range of rows, and those of the other ranges are not launched.
    std::erase_if(program.kernels, [&](const kernel::Kernel& one) { return one.blocks.evaluate(sample.sizes) == 0; });
    std::int64_t nests = 0;
    for (const kernel::Kernel& kernel : program.kernels) nests += 1 + std::ranges::count(kernel.schedule, ';');
    EXPECT_EQ(std::ssize(program.kernels), sample.sizes.at("launches")) << name;
    EXPECT_EQ(nests, sample.sizes.at("nests")) << name;
  }
}

TEST_P(Regions, GiveAWideRowTheSameBitsInLoops) {
  const Sample sample = load_region("wide_groups");
  EXPECT_TRUE(have_same_bits(run(sample, {.strategy = Strategy::looped}), run(sample)));
}

TEST_P(Regions, GiveAShortSumOfSymbolicLengthTheSameBitsInLoops) {
  for (const std::string sum : {"sum", "cumsum"}) {
    const Sample sample = sample_of("graph (x: f32[n, 64]) { return " + sum + "(x, axis=0) }", {{"n", 32}});
    EXPECT_TRUE(have_same_bits(run(sample, {.strategy = Strategy::looped}), run(sample))) << sum;
  }
}

TEST_P(Regions, ReduceAlongOneAxisAndThenBothWithinSharedMemory) {
  for (const char* type : {"f32[t, n]", "f32[t, 1024]", "f32[40, 4096]"}) {
    const Sample sample = sample_of(std::string("graph (x: ") + type + R"() {
      d = x - mean(x, axis=0)
      return mean(d * d, axis=[0, 1])
    })",
                                    {{"t", 37}, {"n", 1000}});
    EXPECT_LE(relative_error(run(sample, {.strategy = Strategy::looped})[0], sample.evaluated_in_f64()[0]),
              4 * epsilon(DType::f32))
        << type;
  }
}

// Equal terms round the same way each time, so their errors add up fastest.
TEST_P(Regions, ErrLittleOnALongSum) {
  for (const std::string sizes :
       {"1, n, 4", "n, 2, 4", "2, n, 4", "t, n, 4", "1, 120000, 4", "1, 400000, 4", "8, n, 1"}) {
    Sample sample =
        sample_of("graph (x: f32[" + sizes + "]) { return sum(x, axis=[0, 1]) }", {{"t", 2}, {"n", 200'000}});
    Tensor& x = sample.inputs[0];
    for (std::int64_t i = 0; i < x.count(); ++i) x.set(i, 0.1);
    if (x.shape().back() > 1) x.set(1, INFINITY);
    EXPECT_TRUE(are_close(run(sample), sample.evaluated_in_f64(), 8)) << sizes;
  }
}

TEST_P(Regions, CentreEqualElementsAtZero) {
  for (const std::string type : {"f32[16, 768]", "bf16[16, 1000]", "f32[16, n]", "bf16[16, 30, 8]", "f16[16, 70001]"}) {
    Sample sample =
        sample_of("graph (x: " + type + ") { return cast(x, f32) - mean(cast(x, f32), axis=1) }", {{"n", 77}});
    Tensor& x = sample.inputs[0];
    for (std::int64_t i = 0; i < x.count(); ++i) {
      const std::int64_t row = i * 16 / x.count();
      x.set(i, 1234.567 * static_cast<double>(1 + row));
    }
    EXPECT_TRUE(are_close(run(sample), {Tensor(DType::f32, x.shape())})) << type;
  }
}

// The region with `t` fixed, and rows of NaN but for the last, which is the one row of `alone`.
Sample among_nans(const Sample& alone, std::int64_t rows) {
  Sample sample = alone;
  sample.sizes["t"] = rows;
  sample.graph.facts.bound("t", {rows, rows});
  sample.graph.simplify_sizes();
  for (Tensor& input : sample.inputs) {
    if (input.shape()[0] != 1) continue;
    std::vector<std::int64_t> shape = input.shape();
    shape[0] = rows;
    Tensor all(input.dtype(), shape);
    std::ranges::fill(all.bytes(), std::byte{0xff});
    std::ranges::copy(input.bytes(), all.bytes().last(input.bytes().size()).begin());
    input = all;
  }
  return sample;
}

TEST_P(Regions, GiveARowTheSameBitsAmongAnyNumberOfRowsOfNaN) {
  const std::vector<std::int64_t> counts =
      options().simulate ? std::vector<std::int64_t>{5} : std::vector<std::int64_t>{1, 255, 256, 4096};
  for (const char* name : {"add_norm", "halves", "symbolic_row", "middle_axis"}) {
    const Sample alone = load_region(name, {{"t", 1}});
    const Tensors wanted = run(alone);
    for (const std::int64_t rows : counts) {
      const Tensors got = run(among_nans(alone, rows));
      for (std::size_t k = 0; k < got.size(); ++k) {
        EXPECT_TRUE(std::ranges::equal(got[k].bytes().last(wanted[k].bytes().size()), wanted[k].bytes()))
            << name << " at " << rows << " rows";
      }
    }
  }
}

TEST_P(Regions, GiveARowTheSameBitsInAnyBatchWhenItIsSplitOrScanned) {
  for (const std::string graph : {
           "graph (x: bf16[t, 40000]) { return sum(exp(cast(x, f32) - reduce_max(cast(x, f32), axis=1)), axis=1) }",
           "graph (x: f32[t, 1100, 8]) { return sum(x, axis=1) }",
           "graph (x: f32[t, 4096]) { return sum(x, axis=1), sum(x, axis=0) }",
           "graph (x: f32[t, 301]) { return cumsum(x, axis=1) }",
           "graph (x: f32[t, 300, 8]) { return cumsum(x, axis=1) }",
       }) {
    const Sample alone = sample_of(graph, {{"t", 1}});
    const Tensor wanted = run(alone)[0];
    for (const std::int64_t rows : {4, options().simulate ? 9 : 300}) {
      const Tensor got = run(among_nans(alone, rows))[0];
      EXPECT_TRUE(std::ranges::equal(got.bytes().last(wanted.bytes().size()), wanted.bytes())) << graph << rows;
    }
  }
}

// A small batch gets narrower vectors than a large one, or none, and a batch of one has an axis less.
TEST_P(Regions, GiveARowTheSameBitsInABatchOfAnyFixedSize) {
  for (const std::string graph : {
           "graph (x: f32[t, 64]) { return x / 3 }",
           "graph (x: f32[t, 1024]) { return x / 127 }",
           "graph (x: bf16[t, 1024], y: bf16[t, 1024]) { return x / y }",
           "graph (x: f32[t, 64, 8]) { return reduce_max(x, axis=1) / 448 * 3 }",
           "graph (x: f32[t, 64, 12]) { return sum(softmax(x, axis=2), axis=1) }",
       }) {
    const Sample alone = sample_of(graph, {{"t", 1}});
    const Tensor wanted = run(among_nans(alone, 1))[0];
    for (const std::int64_t rows : {4, 1024}) {
      const Tensor got = run(among_nans(alone, rows))[0];
      EXPECT_TRUE(std::ranges::equal(got.bytes().last(wanted.bytes().size()), wanted.bytes())) << graph << rows;
    }
  }
}

TEST_P(Regions, IgnoreWholeChunksOfASoftmaxThatAreMasked) {
  Sample sample = sample_of(R"(graph (x: f32[2, 300000]) {
    return log(sum(exp(x - reduce_max(x, axis=1)), axis=1))
  })",
                            {});
  for (std::int64_t i = 0; i < 290'000; ++i) sample.inputs[0].set(i, -INFINITY);
  EXPECT_TRUE(are_close(run(sample), sample.evaluated_in_f64(), 8));
}

TEST_P(Regions, WeighALongSumWithoutCancellingOrOverflowing) {
  Sample masked = sample_of("graph (x: f32[1025, 4]) { return sum(softmax(x, axis=0) * x, axis=0) }", {});
  for (std::int64_t i = 2000; i < 4100; ++i) masked.inputs[0].set(i, -3.4e38);
  EXPECT_TRUE(are_close(run(masked), masked.evaluated_in_f64(), 64));

  Sample outliers = sample_of(R"(graph (x: f32[3000, 8], w: f32[3000, 8]) {
    return sum(square(x - mean(x, axis=0)) * abs(w), axis=0)
  })",
                              {});
  for (std::int64_t i = 0; i < 800; ++i) {
    for (const auto& [place, sign] : {std::pair(i, 1), std::pair(16'000 + i, -1)}) {
      outliers.inputs[0].set(place, sign * 1024.0);
      outliers.inputs[1].set(place, 0);
    }
  }
  EXPECT_TRUE(are_close(run(outliers), outliers.evaluated_in_f64(), 256));
}

TEST_P(Regions, WriteATileOfRegistersThatOverhangsAShortAxis) {
  const Sample sample = sample_of("graph (x: f32[8, 1, 12], y: f32[1, 2, 1]) { return x + y }", {});
  for (const char* text : {"i0(steps=4) i1(steps=3) i2(lanes=2)", "i2(lanes=2) i1(steps=3) i0(steps=4)"}) {
    const auto pick = [&](std::size_t /*nest*/, const kernel::Profile& profile, const auto& /*candidates*/,
                          kernel::Budget /*budget*/) { return kernel::parse_schedule(text, *profile.nest); };
    EXPECT_TRUE(have_same_bits(run(sample, {.pick = pick}), sample.evaluated())) << text;
  }
}

TEST_P(Regions, GuardAReadAtTheQuotientOfANegativeIndex) {
  const Sample sample = sample_of(R"(graph (x: int4[8, 4, 2 * n, 3]) {
    r = reshape(x - reduce_min(x, axis=-1), [3, 2 * n, 4, 8])
    s = r - reduce_max(r, axis=-1)
    low, high = split(s, axis=1)
    return concat(low * high, low + high, axis=1)
  })",
                                  {{"n", 1}});
  EXPECT_TRUE(have_same_bits(run(sample), sample.evaluated()));
}

// The index varies along no axis. Without it, a tile of this size would pass through shared memory.
TEST_P(Regions, TransposeTheMatrixThatAScalarIndexPicks) {
  Sample sample = sample_of(R"(graph (x: bf16[2, 1001, 513], i: i64[]) {
    return transpose(gather(x, i, axis=0), perm=[1, 0])
  })",
                            {});
  sample.inputs[1].set(0, 1);
  EXPECT_TRUE(have_same_bits(run(sample), sample.evaluated()));
}

TEST_P(Regions, SumOperandsThatLieDifferentlyInMemory) {
  const Sample sample = sample_of(R"(graph (x: f32[9, 5001], y: f32[9, 5001] strides [1, 9]) {
    return sum(abs(x * y), axis=[0, 1])
  })",
                                  {});
  EXPECT_TRUE(are_close(run(sample), sample.evaluated_in_f64(), 8));
}

INSTANTIATE_TEST_SUITE_P(, Regions, OnEachMachine::machines(), OnEachMachine::name);

}  // namespace
}  // namespace fusible::test
