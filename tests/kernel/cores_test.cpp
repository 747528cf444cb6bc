// Each file in cores/ and sums/ is a case. Its second line gives the sizes, the launches that it should take, and
// whether Hopper's warpgroups suit it.
#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include <fmt/format.h>

#include "harness.h"
#include "kernel/schedule/legality.h"

namespace fusible::test {
namespace {

using kernel::GenerateOptions;
using kernel::Inlined;
using kernel::Products;
using kernel::Schedule;

const Products summed{.are_summed = true, .inlined = Inlined::both};

const std::filesystem::path cores_folder = "kernel/cores";
const std::filesystem::path sums_folder = "kernel/sums";
const std::filesystem::path lookalikes_folder = "kernel/lookalikes";

Sample load_core(const std::string& name, const SizeValues& sizes = {}) {
  return load_sample(cores_folder / (name + ".fuse"), sizes);
}

using Choice = std::function<std::size_t(const std::vector<Schedule>&)>;

GenerateOptions with_tile(const Choice& choice, const Products& products = {}) {
  return {.products = products,
          .pick = [=](std::size_t, const kernel::Profile&, const std::vector<Schedule>& all, auto) {
            return all[all[0].tile ? choice(all) % all.size() : 0];
          }};
}

// Or else on the cheapest.
GenerateOptions on_engine(std::string_view name, const Products& products = {}) {
  const auto engine_of = [](const Schedule& schedule) { return schedule.tile->name; };
  return with_tile([=](const auto& all) { return std::ranges::find(all, name, engine_of) - all.begin(); }, products);
}

class CoreKernels : public OnEachMachine {
 protected:
  void expect_right(const Sample& sample, const std::vector<kernel::GenerateOptions>& ways = {{}}) const {
    const Tensors reference = sample.evaluated_in_f64();
    const Tensors unfused = sample.evaluated();
    // The evaluator sums in f64, and a core in f32. Hopper keeps 13 bits of a sum of 8-bit products, which moves one
    // bf16 result in 30 by a step.
    const bool sums_coarsely =
        GetParam() == "gpu" && machine().dynamic_shared_bytes > 0 && is_f8(sample.inputs[0].dtype());
    const double floor = sums_coarsely ? epsilon(DType::bf16) / 8 : 4 * epsilon(DType::f32);
    for (kernel::GenerateOptions how : ways) {
      how.products = how.products.value_or(Products{});
      const Tensors fused = run(sample, how);
      for (std::size_t k = 0; k < fused.size(); ++k) {
        EXPECT_LE(relative_error(fused[k], reference[k]), 2 * relative_error(unfused[k], reference[k]) + floor)
            << "output " << k << " of " << describe(sample, how);
      }
    }
  }

  [[nodiscard]] std::string describe(const Sample& sample, GenerateOptions how) const {
    how.sizes = sample.sizes;
    std::string text = to_string(how.products.value());
    for (const kernel::Kernel& kernel : kernel::estimate(sample.graph, machine(), how).kernels)
      text += "; " + kernel.schedule;
    return text;
  }

  // Those of its first core.
  [[nodiscard]] std::vector<Schedule> tiles_of(const Sample& sample) const {
    std::vector<Schedule> tiles;
    GenerateOptions listing = with_tile([&](const std::vector<Schedule>& all) {
      if (tiles.empty()) tiles = all;
      return 0;
    });
    listing.sizes = sample.sizes;
    kernel::estimate(sample.graph, machine(), listing);
    return tiles;
  }

  [[nodiscard]] std::set<std::string_view> engines_of(const Sample& sample) const {
    std::set<std::string_view> names;
    for (const Schedule& schedule : tiles_of(sample)) names.insert(schedule.tile->name);
    return names;
  }

  // Whole, and in parts. The simulator compiles C++ for each, so it takes one of the two in turn, and leaves the engine
  // on waves to the machines that have no better.
  void expect_right_on_each_engine(const Sample& sample) {
    std::set<std::string_view> engines = engines_of(sample);
    const bool takes_all = share_of(10) > 1;
    if (!takes_all && engines.size() > 1 && GetParam() != "sm_80") engines.erase("waves");
    if (!takes_all && GetParam() == "sm_80") engines = {"waves"};
    for (const std::string_view engine : engines) {
      const Products in_parts{.inlined = Inlined::both, .parts = 3};
      if (takes_all || ++turn_ % 3 != 0) expect_right(sample, {on_engine(engine)});
      if (takes_all || turn_ % 3 == 0) expect_right(sample, {on_engine(engine, in_parts)});
    }
  }

 private:
  int turn_ = 0;
};

TEST_P(CoreKernels, ErrAtMostTwiceAsMuchAsTheUnfusedGraph) {
  check_each(names_in(cores_folder), [&](const std::string& name) { expect_right_on_each_engine(load_core(name)); });
}

TEST_P(CoreKernels, TakeNoMoreLaunchesThanTheyNeedAndHaveTheirEngines) {
  for (const std::string& name : names_in(cores_folder)) {
    const Sample sample = load_core(name);
    const GenerateOptions how{.sizes = sample.sizes, .products = Products{}};
    EXPECT_EQ(kernel::estimate(sample.graph, machine(), how).kernels.size(), sample.sizes.at("launches")) << name;
    const kernel::Outline in_parts = kernel::outline(sample.graph, machine(), {.products = Products{.parts = 2}});
    EXPECT_EQ(in_parts.cores.back().problem.keys > 0, name.starts_with("attention") && name != "attention_too_wide")
        << name;
    EXPECT_EQ(engines_of(sample).contains("warpgroups"),
              machine().dynamic_shared_bytes > 0 && sample.sizes.at("warpgroups") == 1)
        << name;
  }
}

TEST_P(CoreKernels, AreRightAsSums) {
  expect_right(load_core("attention_shared_heads"), {{.products = summed}});
  for (const std::string& name : names_in(sums_folder)) {
    SCOPED_TRACE(name);
    const Sample sample = load_sample(sums_folder / (name + ".fuse"));
    std::vector<kernel::GenerateOptions> ways{{.sizes = sample.sizes, .products = summed}};
    if (name.starts_with("norm")) ways.push_back({.sizes = sample.sizes, .products = Products{.are_summed = true}});
    expect_right(sample, ways);
    if (machine().is_cpu()) continue;
    const kernel::Program program = kernel::generate(sample.graph, machine(), ways[0]);
    EXPECT_EQ(program.kernels.size(), sample.sizes.at("launches"));
  }
}

TEST_P(CoreKernels, NeverStoreTheUnpackedWeightsOfFewRows) {
  for (const std::int64_t rows : {1, 3, 17, 128}) {
    const Sample sample = sample_of(R"(graph (x: bf16[t, 1024], packed: u8[2048, 512, 1], scale: bf16[2048, 1]) {
      codes = reshape(concat(packed and 15, shift_right(packed, 4), axis=-1), [2048, 1024])
      return matmul(x, transpose((cast(codes, bf16) - 8) * scale))
    })",
                                    {{"t", rows}});
    for (const kernel::Buffer& buffer : kernel::estimate(sample.graph, machine(), {.sizes = sample.sizes}).buffers)
      EXPECT_TRUE(buffer.role != kernel::Buffer::Role::scratch || buffer.type.dtype == DType::f32) << rows;
  }
}

TEST_P(CoreKernels, TakeTheRowsOfAWholeBatch) {
  const Sample sample = sample_of("graph (x: bf16[4096, 16, 256], w: bf16[256, 256]) { return matmul(x, w) }", {});
  EXPECT_EQ(kernel::outline(sample.graph, machine()).cores.at(0).problem.rows, 4096 * 16);
}

TEST_P(CoreKernels, SplitTheDepthOrTheKeysWhereTilesWouldNotFillTheChip) {
  if (machine().is_cpu()) GTEST_SKIP() << "a CPU has few processors to fill";
  for (const char* text : {"graph (x: bf16[32, 32768], w: bf16[128, 32768]) { return matmul(x, transpose(w)) }",
                           "graph (q: bf16[2, 4, 64], k: bf16[2, 8192, 64]) { return attention(q, k, k) }"}) {
    const kernel::Outline outline = kernel::outline(sample_of(text, {}).graph, machine());
    // Plain sums are split by the schedule of their loop nest.
    EXPECT_TRUE(outline.cores.empty() || outline.products.parts > 1) << text;
    EXPECT_GT(outline.program.kernels.size(), 1) << text;
  }
}

TEST_P(CoreKernels, PlanForSymbolicSizesAsForTheSameFixedOnes) {
  if (GetParam() != "sm_90") GTEST_SKIP() << "elsewhere the plans are so close that masks for symbolic sizes tip them";
  const std::map<std::string, SizeValues> cases{
      {"graph (x: bf16[a, 4096], w: bf16[b, 4096]) { return matmul(x, transpose(w)) }", {{"a", 16}, {"b", 8192}}},
      {"graph (x: bf16[a, 16384], w: bf16[b, 16384]) { return matmul(x, transpose(w)) }", {{"a", 128}, {"b", 2048}}},
      {"graph (q: bf16[a, b, 4, 128], k: bf16[a, b, c, 128]) { return attention(q, k, k) }",
       {{"a", 2}, {"b", 8}, {"c", 8192}}}};
  for (const auto& [text, sizes] : cases) {
    Graph region = sample_of(text, {{"a", 1}, {"b", 1}, {"c", 1}}).graph;
    const Products symbolic = kernel::outline(region, machine(), {.sizes = sizes}).products;
    for (const auto& [symbol, size] : sizes) region.facts.bound(symbol, {size, size});
    region.simplify_sizes();
    const Products fixed = kernel::outline(region, machine()).products;
    EXPECT_EQ(symbolic.are_summed, fixed.are_summed) << text;
    EXPECT_EQ(symbolic.parts, fixed.parts) << text;
  }
}

TEST_P(CoreKernels, CountBothHalvesOfAWeightAsSums) {
  const Sample sample = sample_of(R"(graph (x: bf16[4, 256], w: bf16[1024, 256]) {
    gate, up = split(matmul(x, transpose(w)))
    return gate * up
  })",
                                  {});
  EXPECT_GE(kernel::estimate(sample.graph, machine(), {.products = summed}).kernels.at(0).moved_bytes,
            sample.inputs[1].count() * 2);
}

// Each differs in one respect from a form that allows a short cut.
TEST_P(CoreKernels, TakeNoShortCutThatChangesTheMeaning) {
  if (GetParam() == "sm_80" || GetParam().starts_with("gfx")) GTEST_SKIP() << "plans are alike on all machines";
  for (const std::string& name : names_in(lookalikes_folder)) {
    SCOPED_TRACE(name);
    expect_right(load_sample(lookalikes_folder / (name + ".fuse"), {}));
  }
}

// What lies in a tile that is never read cannot reach the result.
TEST_P(CoreKernels, SkipTheKeysThatAMaskHides) {
  for (const char* mask : {"select(seen, s, -inf)", "s + select(seen, 0.0, -3e38)"}) {
    for (const int queries : {2, 70}) {
      if (queries == 2 && !engines_of(load_core("attention_mask")).contains("streaming")) continue;
      Sample sample =
          sample_of(fmt::format(R"(graph (q: bf16[{0}, 16], k: bf16[512, 16], v: bf16[512, 16], seen: bool[{0}, 512]) {{
        s = cast(scores(q, k), f32)
        return matmul(cast(softmax({1}), bf16), v)
      }})",
                                queries, mask),
                    {});
      const auto is_hidden = [](std::int64_t key) { return (key >= 100 && key < 270) || key >= 384; };
      for (std::int64_t i = 0; i < sample.inputs[3].count(); ++i) sample.inputs[3].set(i, is_hidden(i % 512) ? 0 : 1);
      const Tensors wanted = sample.evaluated();
      for (std::int64_t i = 0; i < 128 * 16; ++i)
        sample.inputs[2].set(128 * 16 + i, NAN), sample.inputs[2].set(384 * 16 + i, NAN);
      for (const std::string_view engine : queries == 2 ? std::set<std::string_view>{"streaming"} : engines_of(sample))
        EXPECT_LT(relative_error(run(sample, on_engine(engine))[0], wanted[0]), 0.02) << mask << queries << engine;
    }
  }
}

// There are more turns than one look at the mask covers, and the first keys are hidden too.
TEST_P(CoreKernels, SkipHiddenKeysWhileReadingAhead) {
  if (!engines_of(load_core("attention_mask")).contains("streaming")) GTEST_SKIP() << "no engine skips for one query";
  Sample sample = sample_of(R"(graph (q: bf16[1, 16], k: bf16[2304, 16], v: bf16[2304, 16], seen: bool[1, 2304]) {
    return attention(q, k, v, 0.25, seen)
  })",
                            {});
  for (std::int64_t i = 0; i < 2304; ++i) sample.inputs[3].set(i, i >= 40 && i < 1500 ? 1 : 0);
  const Tensors wanted = sample.evaluated();
  for (std::int64_t i = 1536 * 16; i < 2304 * 16; ++i) sample.inputs[2].set(i, NAN);
  for (const int stages : {1, 2}) {
    const auto pick = [=](const std::vector<Schedule>& all) {
      const auto fits = [=](const Schedule& one) {
        return one.tile->name == "streaming" && one.tile->stages == stages;
      };
      return std::ranges::find_if(all, fits) - all.begin();
    };
    EXPECT_LT(relative_error(run(sample, with_tile(pick))[0], wanted[0]), 0.02) << stages;
  }
}

// An index out of range fails the launch, and here only the weights of the groups with no rows have one.
TEST_P(CoreKernels, ReadOnlyTheWeightsOfGroupsThatHaveRows) {
  Sample sample = sample_of(R"(graph (a: bf16[9, 32], w: bf16[2, 32, 64], experts: i32[4], offsets: i32[5]) {
    return matmul(a, gather(w, experts, axis=0), offsets=offsets)
  })",
                            {});
  for (std::int64_t i = 0; const int offset : {0, 4, 4, 4, 9}) sample.inputs[3].set(i++, offset);
  for (std::int64_t i = 0; i < 4; ++i) sample.inputs[2].set(i, i == 3 ? 1 : 0);
  const Tensors wanted = sample.evaluated();
  for (const int unused : {1, 2}) sample.inputs[2].set(unused, 99);
  for (const std::string_view engine : engines_of(sample))
    EXPECT_LT(relative_error(run(sample, on_engine(engine))[0], wanted[0]), 0.01) << engine;
}

TEST_P(CoreKernels, IgnoreHugeValuesBehindAFiniteMask) {
  Sample sample = sample_of(R"(graph (q: bf16[1, 16], k: bf16[600, 16], v: bf16[600, 8]) {
    return matmul(softmax(select(iota(600, i64) < 100, scores(q, k), -1e9)), v)
  })",
                            {});
  for (std::int64_t i = 800; i < 4800; ++i) sample.inputs[2].set(i, 1e37);
  expect_right(sample, {{.products = summed}, {.products = Products{.parts = 4}}});
}

TEST_P(CoreKernels, LeaveOtherReductionsAndWiderSoftmaxesAlone) {
  expect_right(sample_of(R"(graph (a: f32[1, 1100], w: f32[1100, 8], n: i8[1, 1100, 8]) {
    return matmul(a, w), cast(mean(n or 64, axis=-2), f32)
  })",
                         {}),
               {{.products = summed}});
  expect_right(sample_of(R"(graph (s: f32[2, 40], v: f32[40, 8]) {
    return matmul(cast(softmax(cast(s, f64) + 1e9), f32), v)
  })",
                         {}),
               {{.products = summed}});
}

TEST_P(CoreKernels, AreRightWithEveryTile) {
  const std::vector<std::string> few{"epilogue", "gate", "attention_window", "nibbles"};
  check_each(GetParam() == "gpu" ? names_in(cores_folder) : few, [&](const std::string& name) {
    const Sample sample = load_core(name);
    const std::size_t count = tiles_of(sample).size();
    const std::size_t step = std::max(count / share_of(options().simulate ? 20 : 6), std::size_t{1});
    std::vector<GenerateOptions> ways;
    for (std::size_t i = step / 2; i < count; i += step) ways.push_back(with_tile([=](const auto&) { return i; }));
    expect_right(sample, ways);
  });
}

TEST_P(CoreKernels, AreRightAtMisalignedAddressesAndWithFewerRegisters) {
  for (const char* name : {"gate_of_two", "attention_mask"}) {
    SCOPED_TRACE(name);
    expect_right(load_core(name), {{.is_misaligned = true}, {.strategy = Strategy::looped}});
  }
}

TEST_P(CoreKernels, AreRightOnBothSidesOfEachRangeOfRows) {
  for (const std::int64_t rows : {0, 1, 32, 33, 128, 129, 1024, 1025}) {
    SCOPED_TRACE(rows);
    if (!options().simulate || rows < 200) expect_right(load_core("any_rows", {{"b", 1}, {"t", rows}}));
  }
}

TEST_P(CoreKernels, AreRightOnALongSumOfPositiveTerms) {
  Sample sample = sample_of("graph (a: f32[3, k], w: f32[k, 5]) { return matmul(a, w) }",
                            {{"k", options().simulate ? 32'000 : 200'000}});
  std::mt19937 random(1);
  for (Tensor& input : sample.inputs) input = random_tensor(random, DType::f32, input.shape(), 0, 2);
  expect_right(sample);
}

// Deep enough for the CPU to settle its sums too.
TEST_P(CoreKernels, KeepAnInfinityToTheEndOfALongSum) {
  Sample sample = sample_of("graph (a: f32[12, 1200], w: f32[1200, 16]) { return matmul(a, w) }", {});
  sample.inputs[0].set(3, INFINITY);
  EXPECT_TRUE(are_close(run(sample, {.products = Products{}}), sample.evaluated(), 64, 100));
}

TEST_P(CoreKernels, GiveZeroForNoKeys) {
  const Sample sample = load_core("attention_one_query", {{"s", 0}});
  EXPECT_TRUE(have_same_bits(run(sample, {.products = Products{}}), sample.evaluated()));
  EXPECT_TRUE(have_same_bits(run(sample), sample.evaluated()));
}

TEST_P(CoreKernels, GiveFrugalFunctionsToAStepOfTheResult) {
  Sample sample = sample_of(R"(graph (x: f32[32, 128], a: f16[32, 16], w: f16[16, 128]) {
    y = cast(matmul(a, w), f32) * 0 + x
    return cast(erf(y), f16), tanh(cast(y, bf16))
  })",
                            {});
  Tensor& x = sample.inputs[0];
  for (std::int64_t i = 0; i < x.count(); ++i)
    x.set(i, std::copysign(std::exp2(static_cast<double>(i) / 128 - 20), x.at(i)));
  for (std::int64_t i = 0; const double special : {INFINITY, -INFINITY, NAN, 1e30F, 0.0F}) x.set(i++, special);
  EXPECT_TRUE(are_close(run(sample), sample.evaluated(), 1));
}

TEST_P(CoreKernels, KeepANaNInItsRow) {
  for (const char* name : {"few_rows", "attention_mask"}) {
    SCOPED_TRACE(name);
    Sample sample = load_core(name);
    sample.inputs[0].set(sample.inputs[0].shape().back() + 3, NAN);
    expect_right(sample);
  }
}

// A GPU takes sizes at which every block has several tiles, and its ring goes round many times.
TEST_P(CoreKernels, AreRightAtRandomSizes) {
  std::mt19937 random(8);
  const auto below = [&](unsigned limit) { return random() % limit; };
  const unsigned most = GetParam() == "gpu" ? 1500 : 90;
  for (int i = 0; i < share_of(20); ++i) {
    const unsigned unit = below(4) == 0 ? 1 : 8;
    const auto aligned = [&](unsigned limit) { return (below(limit) / unit + 1) * unit; };
    const char* type = std::array{"bf16", "f16"}.at(below(2));
    const auto [batch, rows] = std::array{below(3) + 1, below(below(2) == 0 ? most : 70) + 2};
    const auto [depth, columns, head] = std::array{aligned(most / 3), aligned(most), aligned(256)};
    const std::string text =
        i % 2 == 0
            ? fmt::format(
                  "graph (a: {0}[{1}, {2}, {3}], w: {0}[{1}, {4}, {3}], c: {0}[{2}, {4}]) {{ "
                  "return matmul(a, transpose(w, [0, 2, 1])) - c }}",
                  type, batch, rows, depth, columns)
            : fmt::format(
                  "graph (q: {0}[{1}, {2}, {4}], k: {0}[{1}, {3}, {4}], v: {0}[{1}, {3}, {4}]) {{ return attention("
                  "q, k, v, 0.0625, reshape(iota({2}, i64), [{2}, 1]) + {5} >= iota({3}, i64)) }}",
                  type, batch, rows / 2 + 1, columns / 2 + 2, head, below(most / 2));
    SCOPED_TRACE(text);
    const Sample sample = sample_of(text, {});
    const Products products{.parts = std::array{1, 1, 2, 5}.at(below(4))};
    expect_right(sample, {with_tile([which = random()](const auto&) { return which; }, products)});
  }
}

INSTANTIATE_TEST_SUITE_P(, CoreKernels, testing::Values("cpu", "sm_80", "sm_90", "gfx942", "gfx1100", "gfx1201", "gpu"),
                         OnEachMachine::name);

}  // namespace
}  // namespace fusible::test
