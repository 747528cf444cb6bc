// Binding, variants, hooks and fitting, which are the same for every target.
#include <cstring>
#include <thread>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "eval/evaluate.h"
#include "runtime/binary.h"
#include "samples.h"

namespace fusible::test {
namespace {

using testing::HasSubstr;

std::size_t builds() { return compile_counts().compiled + compile_counts().cached; }

Tensors launch_on(const Kernel& kernel, const std::vector<TensorView>& inputs) {
  const Kernel::Call call = kernel.bind(inputs);
  std::vector<void*> tensors;
  for (const TensorView& input : inputs) tensors.push_back(input.data);
  Tensors outputs;
  for (const auto& output : call.outputs())
    tensors.push_back(outputs.emplace_back(output.dtype, output.shape).bytes().data());
  call.launch(tensors);
  return outputs;
}

TEST(Kernel, TakesAnyCountOfRowsWithNoNewCompile) {
  const Graph graph = norm_of(64);
  const Kernel kernel(graph);
  const std::size_t before = builds();
  for (const std::int64_t rows : {0, 1, 300}) {
    const Tensors inputs = random_inputs(graph, rows);
    EXPECT_TRUE(agree(kernel.run(inputs), evaluate(graph, inputs), 1e-6));
  }
  EXPECT_EQ(builds(), before);
}

TEST(Kernel, NamesTheInputThatIsWrong) {
  Graph graph = norm_of(64);
  graph.facts.bound("rows", {.most = 8});
  const Kernel kernel(graph);
  const auto error_with = [&](std::size_t index, const Tensor& tensor) {
    Tensors inputs = random_inputs(graph, 2);
    inputs[index] = tensor;
    return error_of([&] { std::ignore = kernel.run(inputs); });
  };
  EXPECT_EQ(error_with(1, Tensor(DType::f32, {3, 64})),
            "input 1 (r) must be f32[rows, 64] with rows = 2, but is f32[3, 64]");
  EXPECT_EQ(error_with(2, Tensor(DType::f16, {64})), "input 2 (w) must be f32[64], but is f16[64]");
  EXPECT_EQ(error_of([&] { std::ignore = kernel.run(random_inputs(graph, 9)); }),
            "rows is 9, but the kernel assumes it is at most 8");
}

TEST(Kernel, GivesTheSameBitsAtMisalignedAddressesAndOtherStrides) {
  const Graph graph = norm_of(512);
  const Kernel kernel(graph, {.target = "sm_90", .simulate = true});
  Tensors inputs = random_inputs(graph, 3);
  const Tensors wanted = kernel.run(inputs);

  for (const std::int64_t pitch : {512, 515}) {
    std::vector<float> moved(1 + 3 * pitch);
    for (int row = 0; row < 3; ++row) std::memcpy(&moved[1 + row * pitch], &inputs[0].bytes()[row * 2048], 2048);
    const std::array<std::int64_t, 2> strides{pitch, 1};
    std::vector<TensorView> views = views_of(inputs);
    views[0].data = &moved[1];
    views[0].strides = strides;
    EXPECT_TRUE(agree(launch_on(kernel, views), wanted, 0)) << pitch;
  }
}

TEST(Kernel, PrefetchesNoFreshInput) {
  const Graph graph = graph_of("graph (x: f32[512, 128], residual: f32[512, 128]) { return x + residual }");
  const runtime::Recipe recipe = runtime::make_recipe(graph, {.target = "sm_90", .fresh_inputs = {"x"}});
  EXPECT_THAT(to_string(runtime::compile(recipe).program),
              testing::AllOf(HasSubstr("prefetch b1"), testing::Not(HasSubstr("prefetch b0"))));
}

TEST(Kernel, ThreadsShareOne) {
  const Graph graph = norm_of(96);
  const Kernel kernel(graph);
  std::vector<std::jthread> threads;
  for (std::int64_t rows = 1; rows <= 8; ++rows) {
    threads.emplace_back([&, rows] {
      const Tensors inputs = random_inputs(graph, rows);
      EXPECT_TRUE(agree(kernel.run(inputs), evaluate(graph, inputs), 1e-6));
    });
  }
}

TEST(Hooks, RunBeforeAndAfterEachLaunchUntilRemoved) {
  const Kernel kernel(graph_of("graph (x: f32[4]) { return x + 1 }"));
  Tensors tensors{Tensor(DType::f32, {4}), Tensor(DType::f32, {4})};
  const Kernel::Call call = kernel.bind(std::span<const TensorView>(views_of(tensors)).first(1));
  const std::array<void*, 2> addresses{tensors[0].bytes().data(), tensors[1].bytes().data()};

  std::vector<std::string> seen;
  const auto note = [&](const LaunchEvent& event) {
    EXPECT_EQ(event.kernel, kernel.name());
    seen.push_back(fmt::format("{} x {} on {}: {}", event.blocks, event.threads, event.target, tensors[1].at(0)));
  };
  set_launch_hooks({.before = note, .after = note});
  call.launch(addresses);
  set_launch_hooks({});
  call.launch(addresses);
  EXPECT_THAT(seen, testing::ElementsAre("1 x 1 on cpu: 0", "1 x 1 on cpu: 1"));
}

/// sm_90, but for a compiler that reports what the test says, first of the best schedule and then of the looped one.
class Reporting : public kernel::Backend {
 public:
  explicit Reporting(std::vector<kernel::Usage> reports) : reports_(std::move(reports)) {}

  runtime::Compiled compile() {
    recipe_.backend = this;
    return runtime::compile(recipe_);
  }

  [[nodiscard]] const kernel::Machine& machine() const override { return real_.machine(); }
  [[nodiscard]] std::span<const kernel::Stage> stages() const override { return stages_; }
  [[nodiscard]] std::string compiler() const override { return identity_; }
  [[nodiscard]] const kernel::Device& device(int index) const override { return real_.device(index); }
  [[nodiscard]] std::string emit(const kernel::Program& program, std::string_view name) const override {
    return real_.emit(program, name);
  }

 private:
  static inline int made = 0;
  std::string identity_ = std::to_string(made++);
  std::vector<kernel::Usage> reports_;
  std::size_t next_ = 0;
  runtime::Recipe recipe_ = runtime::make_recipe(norm_of(16384), {.target = "sm_90"});
  const kernel::Backend& real_ = *recipe_.backend;
  std::vector<kernel::Stage> stages_{{"source", ".cu"}, {"binary", ".cubin", [this](kernel::Build& build) {
                                                           build.products[".cubin"] = "";
                                                           build.usage[kernel::entry_name(build.name, 0)] =
                                                               reports_.at(next_++);
                                                         }}};
};

kernel::Strategy strategy_given(std::vector<kernel::Usage> reports) {
  return Reporting(std::move(reports)).compile().generated_with.strategy;
}

TEST(Fitting, ReschedulesAKernelThatIsTooLargeOrSpills) {
  EXPECT_EQ(strategy_given({{.registers = 64}}), kernel::Strategy::best);
  EXPECT_EQ(strategy_given({{.registers = 4000}, {.registers = 32}}), kernel::Strategy::looped);
  EXPECT_EQ(strategy_given({{.shared_bytes = 1 << 20}, {}}), kernel::Strategy::looped);
  EXPECT_EQ(strategy_given({{.spilled_bytes = 64}, {}}), kernel::Strategy::looped);
  EXPECT_EQ(strategy_given({{.spilled_bytes = 64}, {.spilled_bytes = 128}}), kernel::Strategy::best);
}

TEST(Fitting, RefusesWithBothNumbers) {
  EXPECT_THAT(error_of([] { strategy_given({{.shared_bytes = 70'000}, {.shared_bytes = 60'000}}); }),
              HasSubstr("does not fit sm_90: a block needs 60000 bytes of shared memory, and the target has 49152"));
  EXPECT_THAT(error_of([] { strategy_given({{.registers = 4000}, {.registers = 4000}}); }),
              testing::ContainsRegex("a block needs [0-9]+000 registers, and the target has 65536"));
}

}  // namespace
}  // namespace fusible::test
