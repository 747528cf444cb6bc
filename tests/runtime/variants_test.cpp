// The variants that are stored for a process that must not compile.
#include "runtime/variants.h"

#include <array>
#include <set>

#include <gmock/gmock.h>

#include "backends/gpu/tools.h"
#include "eval/evaluate.h"
#include "hip/stand_in.h"
#include "runtime/folder.h"
#include "runtime/plan.h"
#include "samples.h"

namespace fusible::test {
namespace {

const char* const rows_of_any_length = "graph (x: f32[n, n], w: f32[n]) { return x / sum(abs(x), axis=-1) * w }";
const char* const product_of_any_depth = "graph (x: f16[n, n], w: f16[n, 64]) { return tanh(matmul(x, w)) }";

TEST(StoredVariants, ServeEverySizeAndAddressOfAGpuWithNoCompile) {
  const gpu::TemporaryFolder folder;
  const Graph graph = graph_of(rows_of_any_length);
  runtime::write_variants(runtime::make_recipe(graph, {.target = "gfx942", .expected_sizes = {{"n", 64}}}),
                          folder.path());
  const CompileCounts before = compile_counts();
  std::set<std::string> launched;
  hip_stand_in::on_launch = [&](const hip_stand_in::Launch& launch) {
    launched.insert(launch.code_object);
    return 0;
  };

  const Kernel kernel(graph, {.target = "gfx942", .kernels_from = folder.path()});
  for (const std::int64_t length : {64, 256, 7, 1}) {
    Tensors inputs = random_inputs(graph, length);
    const Kernel::Call call = kernel.bind(views_of(inputs));
    alignas(64) std::array<float, 2> never_followed{};
    for (float& address : never_followed) call.launch(std::vector<void*>(3, &address), never_followed.data());
  }
  // The example's, that for any length, and the last resort. A misaligned twin may compile to the same code.
  EXPECT_GE(launched.size(), 3U);
  hip_stand_in::on_launch = [](const hip_stand_in::Launch& /*launch*/) { return 0; };
  EXPECT_EQ(compile_counts().compiled + compile_counts().cached, before.compiled + before.cached);
}

TEST(StoredVariants, TheLastResortIsRightAtAnOddSize) {
  for (const char* text : {rows_of_any_length, product_of_any_depth}) {
    const Graph graph = graph_of(text);
    const runtime::Recipe recipe = runtime::make_recipe(graph, {.target = "sm_90", .simulate = true});
    const runtime::Binary binary(*recipe.backend, compile_unspilled(recipe, {.assumes_nothing = true}));
    const runtime::Plan plan(binary, {{"n", 37}});
    Tensors inputs = random_inputs(graph, 37, -0.5, 0.5);
    const Tensors wanted = evaluate(graph, inputs);
    Tensors got{Tensor(wanted[0].dtype(), wanted[0].shape())};
    const std::vector<void*> tensors{inputs[0].bytes().data(), inputs[1].bytes().data(), got[0].bytes().data()};
    ASSERT_TRUE(plan.suits(tensors));
    plan.launch(tensors, recipe.backend->device(0).allocate(plan.scratch_bytes()).get(), {}, "sm_90");
    EXPECT_TRUE(agree(got, wanted, wanted[0].dtype() == DType::f16 ? 1e-3 : 1e-6)) << text;
  }
}

}  // namespace
}  // namespace fusible::test
