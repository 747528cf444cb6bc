#include "backends/cuda/driver.h"

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <cuda.h>
#include <fmt/format.h>

#include "backends/cuda/chips.h"
#include "fusible/diagnostic.h"

namespace fusible::cuda {
namespace {

using gpu::DriverCall;

constexpr const char* driver_file = "libcuda.so.1";

gpu::SharedLibrary driver_library() {
  const gpu::SharedLibrary library({driver_file});
  if (const std::optional<int> version = driver_version(); version && *version < 12'000) {
    throw Error(fmt::format("the driver is for CUDA {}, and kernels need that of CUDA 12 (525) or later",
                            version_text(*version)));
  }
  return library;
}

/// Before CUDA 12.3 a graph, which a stream may be capturing, has no programmatic edges.
bool allows_dependent_launch() {
  return gpu::environment_count("FUSIBLE_DEPENDENT_LAUNCH", 1) != 0 && driver_version() >= 12'030;
}

class CudaDriver final : public gpu::Driver {
 public:
  CudaDriver() : Driver(driver_library()) {
    int count = 0;
    try {
      DriverCall<unsigned>(*this, "cuInit")(0);
      DriverCall<int*>(*this, "cuDeviceGetCount")(&count);
    } catch (const Error& error) {
      throw Error(error.what() + gpu::describe_variables({"CUDA_VISIBLE_DEVICES"}));
    }
    contexts_ = std::vector<std::atomic<void*>>(static_cast<std::size_t>(count));
  }

  [[nodiscard]] const Calls& calls() const override { return calls_; }
  [[nodiscard]] int device_count() const override { return static_cast<int>(contexts_.size()); }

  [[nodiscard]] std::string version() const override { return version_text(driver_version().value_or(0)); }

  [[nodiscard]] std::string describe_status(int status) const override {
    const char* text = nullptr;
    library().function<int(int, const char**)>("cuGetErrorString")(status, &text);
    return text != nullptr ? text : "unknown error";
  }

  [[nodiscard]] DeviceInfo describe_device(int index) const override {
    const int device = handle(index);
    std::array<char, 256> name{};
    DriverCall<char*, int, int>(*this, "cuDeviceGetName")(name.data(), name.size(), device);
    const int chip = 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    return {.vendor = "nvidia",
            .index = index,
            .name = name.data(),
            .arch = target_name(chip),
            .target = target_for(target_name(chip)),
            .wave_size = attribute(device, CU_DEVICE_ATTRIBUTE_WARP_SIZE),
            .processors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            .shared_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
            .cache_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
            // Data moves on both edges of the clock.
            .peak_bytes_per_second = 2e3 * attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                                     attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8};
  }

  [[nodiscard]] bool can_run(const DeviceInfo& device, std::string_view target) const override {
    return target == device.target || runs_on(capability_of(target), capability_of(device.arch));
  }

  void launch(void* function, const kernel::Launch& launch, bool overlap) const override {
    if (launch.dynamic_shared_bytes > 0)
      set_attribute_(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.dynamic_shared_bytes);
    CUlaunchAttribute may_overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                  .value = {.programmaticStreamSerializationAllowed = 1}};
    const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(launch.blocks),
                                .gridDimY = 1,
                                .gridDimZ = 1,
                                .blockDimX = static_cast<unsigned>(launch.threads),
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .sharedMemBytes = static_cast<unsigned>(launch.dynamic_shared_bytes),
                                .hStream = static_cast<CUstream>(launch.stream),
                                .attrs = &may_overlap,
                                .numAttrs = overlap && allows_dependent_launch_ ? 1U : 0U};
    if (!launch.maps.empty()) {
      launch_with_maps(function, config, launch);
      return;
    }
    const std::size_t size = launch.words.size_bytes();
    std::array<const void*, 5> packed{CU_LAUNCH_PARAM_BUFFER_POINTER, launch.words.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                                      &size, CU_LAUNCH_PARAM_END};
    launch_(&config, function, nullptr, packed.data());
  }

 private:
  // Only the driver knows where a map lies among the parameters.
  void launch_with_maps(void* function, const CUlaunchConfig& config, const kernel::Launch& launch) const {
    thread_local std::vector<CUtensorMap> maps;  // keeps its capacity
    maps.resize(launch.maps.size());
    thread_local std::vector<const void*> parameters;  // keeps its capacity
    parameters.clear();
    for (const std::uint64_t& word : launch.words) parameters.push_back(&word);
    for (std::size_t i = 0; i < launch.maps.size(); ++i) {
      encode(launch.maps[i], maps[i]);
      parameters.push_back(&maps[i]);
    }
    launch_(&config, function, parameters.data(), nullptr);
  }

  // An empty tensor has no map, and the kernel reads nothing of it.
  void encode(const kernel::MappedTensor& tensor, CUtensorMap& map) const {
    if (tensor.extents[0] == 0 || tensor.extents[1] == 0) return;
    constexpr std::array<std::uint32_t, 3> steps{1, 1, 1};
    const std::array<std::uint32_t, 3> box{128 / tensor.element_bytes, tensor.box, 1};
    const auto type = tensor.element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                      : tensor.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                  : CU_TENSOR_MAP_DATA_TYPE_UINT32;
    encode_map_(&map, type, 3, tensor.address, tensor.extents.data(), tensor.strides.data(), box.data(), steps.data(),
                CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }

  [[nodiscard]] int enter(int device) const override {
    std::atomic<void*>& context = contexts_[static_cast<std::size_t>(device)];
    if (context == nullptr) {
      void* primary = nullptr;
      DriverCall<void**, int>(*this, "cuDevicePrimaryCtxRetain")(&primary, handle(device));
      context = primary;
    }
    void* current = nullptr;
    current_context_(&current);
    if (current == context) return -1;
    push_context_(context);
    return 0;
  }

  void leave(int /*previous*/) const noexcept override {
    void* popped = nullptr;
    pop_context_.unchecked(&popped);
  }

  [[nodiscard]] int handle(int index) const {
    int device = 0;
    DriverCall<int*, int>(*this, "cuDeviceGet")(&device, index);
    return device;
  }

  [[nodiscard]] int attribute(int device, CUdevice_attribute which) const {
    int value = 0;
    DriverCall<int*, CUdevice_attribute, CUdevice>(*this, "cuDeviceGetAttribute")(&value, which, device);
    return value;
  }

  Calls calls_{.allocate{*this, "cuMemAlloc_v2"},
               .release{*this, "cuMemFree_v2"},
               .free_and_total_memory{*this, "cuMemGetInfo_v2"},
               .upload{*this, "cuMemcpyHtoD_v2"},
               .download{*this, "cuMemcpyDtoH_v2"},
               .copy_on_stream{*this, "cuMemcpyDtoDAsync_v2"},
               .synchronize{*this, "cuCtxSynchronize"},
               .load_module{*this, "cuModuleLoadData"},
               .find_function{*this, "cuModuleGetFunction"},
               .create_stream{*this, "cuStreamCreate"},
               .destroy_stream{*this, "cuStreamDestroy_v2"},
               .begin_capture{*this, "cuStreamBeginCapture_v2"},
               .end_capture{*this, "cuStreamEndCapture"},
               .destroy_graph{*this, "cuGraphDestroy"},
               .instantiate{*this, "cuGraphInstantiateWithFlags"},
               .replay{*this, "cuGraphLaunch"},
               .destroy_replay{*this, "cuGraphExecDestroy"},
               .create_event{*this, "cuEventCreate"},
               .record_event{*this, "cuEventRecord"},
               .await_event{*this, "cuEventSynchronize"},
               .milliseconds_between{*this, "cuEventElapsedTime"},
               .destroy_event{*this, "cuEventDestroy_v2"}};
  DriverCall<void**> current_context_{*this, "cuCtxGetCurrent"};
  DriverCall<void*> push_context_{*this, "cuCtxPushCurrent_v2"};
  DriverCall<void**> pop_context_{*this, "cuCtxPopCurrent_v2"};
  DriverCall<void*, CUfunction_attribute, int> set_attribute_{*this, "cuFuncSetAttribute"};
  DriverCall<const CUlaunchConfig*, void*, const void**, const void**> launch_{*this, "cuLaunchKernelEx"};
  DriverCall<CUtensorMap*, CUtensorMapDataType, std::uint32_t, std::uint64_t, const std::uint64_t*,
             const std::uint64_t*, const std::uint32_t*, const std::uint32_t*, CUtensorMapInterleave,
             CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill>
      encode_map_{*this, "cuTensorMapEncodeTiled"};
  bool allows_dependent_launch_ = allows_dependent_launch();
  mutable std::vector<std::atomic<void*>> contexts_;
};

}  // namespace

std::optional<int> driver_version() {
  static const std::optional<int> installed = []() -> std::optional<int> {
    try {
      int version = 0;
      const int status = gpu::SharedLibrary({driver_file}).function<int(int*)>("cuDriverGetVersion")(&version);
      return status == 0 ? std::optional(version) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }();
  return installed;
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

const gpu::Driver& driver() {
  static const auto& loaded = *new CudaDriver;  // never destroyed: kernels may be static too
  return loaded;
}

}  // namespace fusible::cuda
