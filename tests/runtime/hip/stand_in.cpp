#include "stand_in.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <new>

#include <elf.h>

namespace hip_stand_in {
namespace {

enum Status : std::uint16_t {
  success = 0,
  invalid = 1,
  no_device = 100,
  bad_device = 101,
  bad_image = 200,
  not_found = 500
};

struct Module {
  int device = 0;
  std::string bytes;
};

struct Function {
  const Module* module = nullptr;
  std::string name;
};

using Work = std::vector<std::function<int()>>;

constexpr std::array architectures{"gfx942:sramecc+:xnack-", "gfx942:sramecc+:xnack-", "gfx803"};
constexpr std::align_val_t alignment{256};

thread_local int device = 0;
std::map<const char*, std::size_t> allocations;
std::list<Module> modules;
std::list<Function> functions;
std::map<void*, Work> capturing;  // by stream
float clock_milliseconds = 0;

bool is_on_device(const void* address, std::size_t bytes) {
  const auto* start = static_cast<const char*>(address);
  auto after = allocations.upper_bound(start);
  if (after == allocations.begin()) return false;
  --after;
  return start + bytes <= after->first + after->second;
}

int enqueue(void* stream, float milliseconds, const std::function<int()>& action) {
  const auto timed = [=] {
    clock_milliseconds += milliseconds;
    return action();
  };
  if (!capturing.contains(stream)) return timed();
  capturing[stream].emplace_back(timed);
  return success;
}

int copy_if(bool is_valid, void* to, const void* from, std::size_t bytes) {
  if (is_valid) std::memcpy(to, from, bytes);
  return is_valid ? success : invalid;
}

template <class T>
int give(T* result, T value) {
  *result = value;
  return success;
}

template <class T>
int destroy(T* handle) {
  delete handle;
  return success;
}

}  // namespace

std::function<int(const Launch&)> on_launch;
int current_device() { return device; }
std::size_t live_allocations() { return allocations.size(); }
std::size_t loaded_modules() { return modules.size(); }

extern "C" {

const char* hipGetErrorString(int status) { return status == no_device ? "no device" : "the stand-in's error"; }
int hipRuntimeGetVersion(int* version) { return give(version, 70'100'025); }
int hipGetDevice(int* index) { return give(index, device); }
int hipSetDevice(int index) { return index >= 0 && index < 3 ? give(&device, index) : bad_device; }
int hipDeviceSynchronize() { return success; }

int hipGetDeviceCount(int* count) {
  const char* visible = std::getenv("HIP_VISIBLE_DEVICES");
  return visible != nullptr && *visible == '\0' ? no_device : give(count, 3);
}

// The offsets are those of hipDeviceProp_tR0600.
int hipGetDevicePropertiesR0600(char* properties, int index) {
  const auto put = [&](std::size_t offset, auto value) { std::memcpy(properties + offset, &value, sizeof value); };
  std::memset(properties, 0x55, 1472);
  std::strcpy(properties, ("Stand-in " + std::to_string(index)).c_str());
  put(296, std::size_t{65536});
  put(308, 64);
  put(388, 304);
  put(616, 4 << 20);
  std::strcpy(properties + 1160, architectures.at(static_cast<std::size_t>(index)));
  return success;
}

int hipMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = 6U << 20U;
  return give(total, std::size_t{8} << 20U);
}

int hipMalloc(void** memory, std::size_t bytes) {
  allocations[static_cast<char*>(*memory = ::operator new(bytes, alignment))] = bytes;
  return success;
}

int hipFree(void* memory) {
  if (allocations.erase(static_cast<char*>(memory)) == 0) return invalid;
  ::operator delete(memory, alignment);
  return success;
}

int hipMemcpyHtoD(void* to, const void* from, std::size_t bytes) {
  return copy_if(is_on_device(to, bytes) && !is_on_device(from, 1), to, from, bytes);
}

int hipMemcpyDtoH(void* to, const void* from, std::size_t bytes) {
  return copy_if(is_on_device(from, bytes) && !is_on_device(to, 1), to, from, bytes);
}

int hipMemcpyDtoDAsync(void* to, const void* from, std::size_t bytes, void* stream) {
  return enqueue(stream, copy_milliseconds,
                 [=] { return copy_if(is_on_device(to, bytes) && is_on_device(from, bytes), to, from, bytes); });
}

int hipModuleLoadData(Module** module, const char* image) {
  Elf64_Ehdr header{};
  std::memcpy(&header, image, sizeof header);
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_AMDGPU || header.e_type != ET_DYN)
    return bad_image;
  const std::size_t bytes = header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize;
  return give(module, &modules.emplace_back(Module{device, {image, bytes}}));
}

int hipModuleGetFunction(Function** function, const Module* module, const char* name) {
  if (module->bytes.find(std::string(name) + ".kd") == std::string::npos) return not_found;
  return give(function, &functions.emplace_back(Function{module, name}));
}

int hipModuleLaunchKernel(const Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** one_by_one,
                          const std::uintptr_t* extra) {
  if (function->module->device != device) return bad_device;
  if (shared_bytes != 0 || one_by_one != nullptr || extra[0] != 1 || extra[2] != 2 || extra[4] != 3) return invalid;
  const auto* words = std::bit_cast<const std::uint64_t*>(extra[1]);
  const std::size_t bytes = *std::bit_cast<const std::size_t*>(extra[3]);
  const Launch launch{device,
                      function->module->bytes,
                      function->name,
                      {grid_x, grid_y, grid_z},
                      {block_x, block_y, block_z},
                      stream,
                      {words, words + bytes / sizeof *words}};
  return enqueue(stream, launch_milliseconds, [=] { return on_launch(launch); });
}

int hipStreamCreateWithFlags(char** stream, unsigned /*flags*/) { return give(stream, new char); }
int hipStreamDestroy(char* stream) { return destroy(stream); }
int hipStreamBeginCapture(void* stream, int /*mode*/) {
  return stream && capturing.try_emplace(stream).second ? success : invalid;
}
int hipStreamEndCapture(void* stream, Work** graph) {
  return give(graph, new Work(capturing.extract(stream).mapped()));
}
int hipGraphInstantiateWithFlags(Work** replay, const Work* graph, std::uint64_t /*flags*/) {
  return give(replay, new Work(*graph));
}
int hipGraphDestroy(Work* graph) { return destroy(graph); }
int hipGraphExecDestroy(Work* replay) { return destroy(replay); }

int hipGraphLaunch(const Work* replay, void* /*stream*/) {
  for (const auto& action : *replay) {
    if (const int status = action(); status != success) return status;
  }
  return success;
}

int hipEventCreateWithFlags(float** event, unsigned /*flags*/) { return give(event, new float); }
int hipEventDestroy(float* event) { return destroy(event); }
int hipEventRecord(float* event, void* /*stream*/) { return give(event, clock_milliseconds); }
int hipEventSynchronize(float* /*event*/) { return success; }
int hipEventElapsedTime(float* between, const float* start, const float* end) { return give(between, *end - *start); }

}  // extern "C"
}  // namespace hip_stand_in
