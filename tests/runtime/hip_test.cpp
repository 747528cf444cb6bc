// The launch path of the ROCm back end, against a stand-in for HIP's runtime. The simulator does the arithmetic.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "eval/evaluate.h"
#include "hip/stand_in.h"
#include "runtime/binary.h"
#include "samples.h"

namespace fusible::test {
namespace {

class Hip : public testing::Test {
 protected:
  Hip() {
    hip_stand_in::on_launch = [this](const hip_stand_in::Launch& launch) {
      launches.push_back(launch);
      return 0;
    };
  }

  /// With addresses that are never followed.
  static void launch_somewhere(Queue queue) {
    Tensors inputs = random_inputs(norm_of(4096), 5);
    Kernel(norm_of(4096), {.target = "gfx942"})
        .bind(views_of(inputs))
        .launch(std::vector<void*>(5, inputs[0].bytes().data()), nullptr, queue);
  }

  std::vector<hip_stand_in::Launch> launches;
};

TEST_F(Hip, RunsThroughDeviceMemory) {
  const Graph graph = norm_of(100);
  const runtime::Recipe recipe = runtime::make_recipe(graph, {.target = "gfx942", .simulate = true});
  const runtime::Binary simulated(*recipe.backend, compile(recipe));
  hip_stand_in::on_launch = [&](const hip_stand_in::Launch& launch) {
    simulated.module(0).launch(
        {.blocks = launch.grid[0], .threads = static_cast<int>(launch.block[0]), .words = launch.words});
    return 0;
  };
  const Tensors inputs = random_inputs(graph, 70);
  EXPECT_TRUE(agree(Kernel(graph, {.target = "gfx942"}).run(inputs), evaluate(graph, inputs), 1e-6));
  EXPECT_EQ(hip_stand_in::live_allocations(), 0U);
}

TEST_F(Hip, ALaunchIsWhatTheCodeObjectDeclares) {
  launch_somewhere({});
  ASSERT_EQ(launches.size(), 1U);
  const hip_stand_in::Launch& launch = launches[0];
  const std::string note = launch.code_object.substr(launch.code_object.find("AMDGPU") + 8);
  const auto declared = nlohmann::json::from_msgpack(note, /*strict=*/false).at("amdhsa.kernels").at(0);
  EXPECT_EQ(declared.at(".name"), launch.entry);
  EXPECT_EQ(declared.at(".wavefront_size"), 64);
  EXPECT_EQ(declared.at(".kernarg_segment_size"), 8 * launch.words.size());
  EXPECT_THAT(launch.grid, testing::ElementsAre(5, 1, 1));
  EXPECT_THAT(launch.block, testing::ElementsAre(declared.at(".max_flat_workgroup_size").get<unsigned>(), 1, 1));
}

TEST_F(Hip, GoesToTheQueueLoadsOnceAndRestoresTheDevice) {
  int stream = 0;
  launch_somewhere({.device = 1, .stream = &stream});
  const std::size_t modules = hip_stand_in::loaded_modules();
  launch_somewhere({.device = 1});
  ASSERT_EQ(launches.size(), 2U);
  EXPECT_EQ(launches[0].device, 1);
  EXPECT_EQ(launches[0].stream, &stream);
  EXPECT_EQ(hip_stand_in::loaded_modules(), modules);
  EXPECT_EQ(hip_stand_in::current_device(), 0);
}

TEST_F(Hip, FailuresNameTheirCause) {
  EXPECT_THAT(error_of([] { launch_somewhere({.device = 2}); }), testing::HasSubstr("device 2 (Stand-in 2) is gfx803"));
  EXPECT_THAT(error_of([] { launch_somewhere({.device = 3}); }), testing::HasSubstr("no device 3 among the 3 visible"));
  hip_stand_in::on_launch = [](const hip_stand_in::Launch& /*launch*/) { return 719; };
  EXPECT_EQ(error_of([] { launch_somewhere({.device = 1}); }),
            "hipModuleLaunchKernel failed: the stand-in's error (719)");
  EXPECT_EQ(hip_stand_in::current_device(), 0);
}

TEST_F(Hip, TimesOneLaunchOfACapturedGraph) {
  const Graph graph = graph_of("graph (x: f32[65536]) { region twice(x) { y = x + x return y } return y }");
  const Benchmark benchmark = bench_kernels(graph, {.target = "gfx942"});
  ASSERT_EQ(benchmark.kernels.size(), 1U);
  EXPECT_NEAR(benchmark.kernels[0].microseconds, 1000 * hip_stand_in::launch_milliseconds, 1e-3);
  EXPECT_NEAR(benchmark.kernels[0].copy_microseconds, 1000 * hip_stand_in::copy_milliseconds, 1e-3);
  EXPECT_EQ(hip_stand_in::live_allocations(), 0U);
}

}  // namespace
}  // namespace fusible::test
