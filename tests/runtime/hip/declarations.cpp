// Compiles only if what the ROCm back end declares by hand agrees with AMD's headers.
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include "backends/rocm/hip_api.h"

namespace {

using fusible::gpu::DriverCall;
using fusible::rocm::Properties;
using Calls = fusible::gpu::Driver::Calls;

/// A handle may be a `void*`, and an enumeration an `int`.
template <class Ours, class Theirs>
constexpr bool passed_alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Held = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    return std::is_void_v<Held> || std::is_class_v<Held> ||
           passed_alike<Held, std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  } else if constexpr (std::is_enum_v<Theirs>) {
    return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  } else {
    return std::is_same_v<Ours, Theirs>;
  }
}

template <class Call>
struct Declared;

template <class Result, class... Ours>
struct Declared<Result(Ours...)> {
  template <class TheirResult, class... Theirs>
  static constexpr bool as(TheirResult (* /*function*/)(Theirs...)) {
    return passed_alike<Result, TheirResult>() && (passed_alike<Ours, Theirs>() && ...);
  }
};

template <class... Ours>
struct Declared<DriverCall<Ours...>> : Declared<int(Ours...)> {};

static_assert(!Declared<DriverCall<void**, int>>::as(hipMemAllocHost), "a width that differs must show");

static_assert(Declared<decltype(Calls::allocate)>::as(static_cast<hipError_t (*)(void**, size_t)>(hipMalloc)));
static_assert(Declared<decltype(Calls::release)>::as(hipFree));
static_assert(Declared<decltype(Calls::free_and_total_memory)>::as(hipMemGetInfo));
static_assert(Declared<decltype(Calls::upload)>::as(hipMemcpyHtoD));
static_assert(Declared<decltype(Calls::download)>::as(hipMemcpyDtoH));
static_assert(Declared<decltype(Calls::copy_on_stream)>::as(hipMemcpyDtoDAsync));
static_assert(Declared<decltype(Calls::synchronize)>::as(hipDeviceSynchronize));
static_assert(Declared<decltype(Calls::load_module)>::as(hipModuleLoadData));
static_assert(Declared<decltype(Calls::find_function)>::as(hipModuleGetFunction));
static_assert(Declared<decltype(Calls::create_stream)>::as(hipStreamCreateWithFlags));
static_assert(Declared<decltype(Calls::destroy_stream)>::as(hipStreamDestroy));
static_assert(Declared<decltype(Calls::begin_capture)>::as(hipStreamBeginCapture));
static_assert(Declared<decltype(Calls::end_capture)>::as(hipStreamEndCapture));
static_assert(Declared<decltype(Calls::destroy_graph)>::as(hipGraphDestroy));
static_assert(Declared<decltype(Calls::instantiate)>::as(hipGraphInstantiateWithFlags));
static_assert(Declared<decltype(Calls::replay)>::as(hipGraphLaunch));
static_assert(Declared<decltype(Calls::destroy_replay)>::as(hipGraphExecDestroy));
static_assert(Declared<decltype(Calls::create_event)>::as(hipEventCreateWithFlags));
static_assert(Declared<decltype(Calls::record_event)>::as(hipEventRecord));
static_assert(Declared<decltype(Calls::await_event)>::as(hipEventSynchronize));
static_assert(Declared<decltype(Calls::milliseconds_between)>::as(hipEventElapsedTime));
static_assert(Declared<decltype(Calls::destroy_event)>::as(hipEventDestroy));
static_assert(Declared<fusible::rocm::LaunchCall>::as(hipModuleLaunchKernel));
static_assert(Declared<int(int*)>::as(hipGetDevice));
static_assert(Declared<int(int)>::as(hipSetDevice));
static_assert(Declared<int(int*)>::as(hipGetDeviceCount));
static_assert(Declared<int(int*)>::as(hipRuntimeGetVersion));
static_assert(Declared<const char*(int)>::as(hipGetErrorString));
static_assert(Declared<int(Properties*, int)>::as(hipGetDevicePropertiesR0600));

static_assert(Declared<int(int*, int*)>::as(hiprtcVersion));
static_assert(Declared<int(void**, const char*, const char*, int, const char* const*, const char* const*)>::as(
    hiprtcCreateProgram));
static_assert(Declared<int(void*, int, const char* const*)>::as(hiprtcCompileProgram));
static_assert(Declared<int(void**)>::as(hiprtcDestroyProgram));
static_assert(Declared<const char*(int)>::as(hiprtcGetErrorString));
static_assert(Declared<int(void*, std::size_t*)>::as(hiprtcGetProgramLogSize));
static_assert(Declared<int(void*, char*)>::as(hiprtcGetProgramLog));
static_assert(Declared<int(void*, std::size_t*)>::as(hiprtcGetCodeSize));
static_assert(Declared<int(void*, char*)>::as(hiprtcGetCode));

static_assert(hipSuccess == 0 && HIPRTC_SUCCESS == 0);
static_assert(fusible::gpu::non_blocking_stream == hipStreamNonBlocking);
static_assert(fusible::gpu::relaxed_capture == hipStreamCaptureModeRelaxed);

#define SAME_PLACE(ours, theirs) static_assert(offsetof(Properties, ours) == offsetof(hipDeviceProp_tR0600, theirs))
SAME_PLACE(name, name);
SAME_PLACE(shared_bytes, sharedMemPerBlock);
SAME_PLACE(warp_size, warpSize);
SAME_PLACE(processor_count, multiProcessorCount);
SAME_PLACE(l2_bytes, l2CacheSize);
SAME_PLACE(arch, gcnArchName);
static_assert(sizeof(Properties) == sizeof(hipDeviceProp_tR0600));

}  // namespace

/// These markers are pointers, which no constant expression may compare with integers.
int main() {
  const fusible::rocm::PackedArguments ours;
  const auto is = [](std::uintptr_t word, const void* marker) { return word == std::bit_cast<std::uintptr_t>(marker); };
  const bool agree = is(ours.pointer_follows, HIP_LAUNCH_PARAM_BUFFER_POINTER) &&
                     is(ours.size_follows, HIP_LAUNCH_PARAM_BUFFER_SIZE) && is(ours.end, HIP_LAUNCH_PARAM_END);
  return agree ? 0 : 1;
}
