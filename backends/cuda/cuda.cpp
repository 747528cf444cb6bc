#include "backends/cuda/cuda.h"

#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "backends/cuda/chips.h"
#include "backends/cuda/compiler.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/prelude.h"
#include "backends/gpu/gpu_backend.h"

namespace fusible::cuda {
namespace {

gpu::LauncherRuntime launcher_runtime(bool overlap) {
  return {"cuda_runtime_api.h", fmt::format(R"(
// Needs the runtime of CUDA 12.8 or later.
static cudaKernel_t kernels[ENTRY_COUNT];
static cudaError_t load_status;

static void load(void) {{
  cudaLibrary_t library;
  load_status = cudaLibraryLoadData(&library, binary, NULL, NULL, 0, NULL, NULL, 0);
  for (int entry = 0; entries[entry] && !load_status; ++entry) {{
    load_status = cudaLibraryGetKernel(&kernels[entry], library, entries[entry]);
  }}
}}

static int launch(int entry, unsigned blocks, unsigned threads, void** arguments, void* stream) {{
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  if (load_status) return load_status;
  cudaLaunchAttribute overlap = {{.id = cudaLaunchAttributeProgrammaticStreamSerialization}};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {{{{blocks, 1, 1}}, {{threads, 1, 1}}, 0, (cudaStream_t)stream, &overlap, {}}};
  return cudaLaunchKernelExC(&config, (const void*)kernels[entry], arguments);
}}
)",
                                            overlap ? 1 : 0)};
}

gpu::Description describe(std::string_view name) {
  const std::string target(name);
  const int capability = capability_of(target);
  return {.dialect = dialect(capability),
          .stages = stages(target),
          .compiler = [target] { return compiler_identity(target); },
          .driver = driver,
          .overlaps_launches = has_dependent_launch(capability),
          .launcher = launcher_runtime(has_dependent_launch(capability))};
}

std::vector<std::string> targets() {
  std::vector<std::string> names;
  for (const int capability : capabilities) names.push_back(target_name(capability));
  return names;
}

void survey(DeviceSurvey& found) {
  gpu::survey_driver(found, "CUDA driver", driver);
  gpu::survey_component(found, "NVRTC", nvrtc_version);
  gpu::survey_component(found, "nvJitLink", linker_version);
}

}  // namespace

const kernel::Vendor& vendor() {
  static const kernel::Vendor nvidia{.name = "nvidia",
                                     .targets = targets(),
                                     .backend = gpu::backend_for<describe>,
                                     .present_target = [] { return gpu::first_target(driver); },
                                     .survey = survey};
  return nvidia;
}

}  // namespace fusible::cuda
