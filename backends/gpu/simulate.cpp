#include "backends/gpu/simulate.h"

#include <array>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/gpu/block_runner.h"
#include "backends/gpu/core_source.h"
#include "backends/gpu/source.h"
#include "backends/gpu/tools.h"
#include "fusible/diagnostic.h"
#include "gpu_text.h"
#include "support/files.h"

namespace fusible::gpu {
namespace {

constexpr std::string_view intrinsics = R"(
#define DEVICE static inline
#define KERNEL(threads, resident_blocks) static void
#define CLUSTER(blocks)
#define SHARED static
#define RESTRICT
#define UNROLL
#define ROLLED
#define INLINE

static const struct SimulatorCalls {
  u32 (*thread_index)();
  u32 (*block_index)();
  void (*barrier)();
  u32 (*shuffle)(u32, u32);
  void (*fault)(const char*);
  u32 (*encode)(f32, int);
  f32 (*decode)(u32, int);
  u32 (*block_count)();
  bool (*pause)(u32);
}* simulator;

template <class... Parameter>
void call_with(void (*kernel)(Parameter...), const u64* words) {
  struct Call {  // braces evaluate in order
    Call(void (*kernel)(Parameter...), Parameter... arguments) { kernel(arguments...); }
  } call{kernel, Parameter(*words++)...};
}

template <class To, class From> DEVICE To bit_cast(From from) { return __builtin_bit_cast(To, from); }
template <class To, class From> DEVICE void copy_bits(To& to, const From& from) {
  __builtin_memcpy(&to, &from, sizeof to);
}

template <class Piece> DEVICE Piece* aligned(const void* address) {
  alignas(16) static char harmless[4096];
  if (u64(address) % alignof(Piece) == 0) return (Piece*)address;
  simulator->fault("an access is misaligned");
  return (Piece*)harmless;
}

DEVICE u32 thread_index() { return simulator->thread_index(); }
DEVICE u32 block_index() { return simulator->block_index(); }
DEVICE void prefetch(const void*, bool) {}
DEVICE void await_inputs() {}
DEVICE void barrier() { simulator->barrier(); }
DEVICE void fail(const char* message) { simulator->fault(message); }
DEVICE u32 shuffle_word(u32 word, u32 mask) { return simulator->shuffle(word, mask); }

// A cluster runs as one block.
template <int Threads> DEVICE u32 cluster_thread() { return thread_index(); }
DEVICE u32 cluster_index() { return block_index(); }
DEVICE void await_cluster() {}
DEVICE void cluster_barrier() { barrier(); }
template <int Blocks, class T> DEVICE void cluster_write(T& element, T value, u64&) { element = value; }
DEVICE void open_signal(u64&) {}
DEVICE void await_filled(u64&, u32&, u32) { barrier(); }

DEVICE f32 maximum(f32 a, f32 b) { return a > b || a != a || (a == b && __builtin_signbit(b)) ? a : b; }
DEVICE f32 minimum(f32 a, f32 b) { return -maximum(-a, -b); }

DEVICE f32 flushed(f32 a) { return __builtin_fabsf(a) < 0x1p-126f ? __builtin_copysignf(0, a) : a; }
DEVICE f32 estimate_exp2(f32 a) { return flushed(__builtin_exp2f(a)); }
DEVICE f32 estimate_reciprocal(f32 a) { return flushed(1 / flushed(a)); }
DEVICE f32 estimate_rsqrt(f32 a) { return 1 / __builtin_sqrtf(flushed(a)); }
DEVICE f32 estimate_tanh(f32 a) { return __builtin_bit_cast(f32, __builtin_bit_cast(u32, __builtin_tanhf(a)) & ~0xfffu); }
)";

std::vector<Definition> simulated_prelude(const kernel::Machine& machine) {
  std::vector<Definition> prelude = math_functions([](const MathFunction& function, std::string_view type) {
    return forward_math(function, type, fmt::format("__builtin_{}{}", function.name, type == "f32" ? "f" : ""));
  });
  prelude.insert(prelude.begin(), {"", std::string(intrinsics)});
  for (const DType dtype : machine.native_floats) {
    prelude.push_back({"", fmt::format(R"(
DEVICE u32 pack_{0}(f32 low, f32 high) {{ return simulator->encode(low, {1}) | simulator->encode(high, {1}) << {2}; }}
DEVICE f32 unpack_{0}(u32 pair, int half) {{ return simulator->decode(pair >> half * {2} & ((1 << {2}) - 1), {1}); }})",
                                       to_string(dtype), static_cast<int>(dtype), bit_width(dtype))});
  }
  std::vector<int> codes;
  for (const DType dtype : formats()) codes.push_back(static_cast<int>(dtype));
  prelude.push_back({"format_codes", fmt::format("constexpr int format_codes[] = {{{}}};", fmt::join(codes, ", "))});
  prelude.push_back({"Format", std::string(text::simulated_mma)});
  prelude.push_back({"TENSOR_MAP", std::string(text::simulated_hopper)});
  prelude.push_back({"await_signal", std::string(text::format_3)});
  return prelude;
}

std::string simulated_entry_name(std::string_view entry) { return fmt::format("simulate_{}", entry); }

std::string entry_points(std::string_view source, std::string_view name) {
  std::string text;
  for (std::size_t index = 0;; ++index) {
    const std::string entry = kernel::entry_name(name, index);
    if (source.find(entry + "(") == std::string_view::npos) return text;
    text += fmt::format(R"(
extern "C" void {}(const fusible::SimulatorCalls* calls, const fusible::u64* words) {{
  fusible::simulator = calls;
  fusible::call_with(fusible::{}, words);
}})",
                        simulated_entry_name(entry), entry);
  }
}

std::filesystem::path host_compiler() {
  const auto found = find_program({FUSIBLE_HOST_COMPILER, "c++"});
  if (!found) throw Error("--simulate needs a C++ compiler, and there is no c++ in PATH");
  return *found;
}

std::vector<std::string> host_flags() {
  std::vector<std::string> flags{"-std=c++17",           "-O0",   "-w",      "-pipe",     "-ffp-contract=off",
                                 "-fno-strict-aliasing", "-fPIC", "-shared", "-nostdlib", "-D__device__="};
  if (dlsym(RTLD_DEFAULT, "__asan_init") != nullptr) {
    flags.insert(flags.end(), {"-fsanitize=address", "-g1"});
  } else {
    flags.emplace_back("-Wl,--no-undefined");  // or a call to a function that was not linked would end the process
  }
  return flags;
}

class SimulatedModule : public kernel::Module {
 public:
  SimulatedModule(const std::string& binary, std::span<const std::string> entries, int wave_size)
      : wave_size_(wave_size) {
    const TemporaryFolder folder;
    const std::filesystem::path file = folder.path() / "kernel.so";
    write_file(file, binary);
    const SharedLibrary library({file});
    for (const std::string& entry : entries) {
      entries_.push_back(library.function<SimulatedEntry>(simulated_entry_name(entry)));
    }
  }

  void launch(const kernel::Launch& launch) const override { run_blocks(entries_[launch.entry], launch, wave_size_); }

 private:
  std::vector<SimulatedEntry*> entries_;
  int wave_size_;
};

class Simulator : public kernel::Backend, kernel::HostDevice {
 public:
  explicit Simulator(const kernel::Backend& gpu)
      : gpu_(gpu),
        prelude_(simulated_prelude(gpu.machine())),
        stages_{gpu.stages().front(), {"binary", ".so", [this](kernel::Build& build) { compile(build); }}} {}

  [[nodiscard]] const kernel::Machine& machine() const override { return gpu_.machine(); }
  [[nodiscard]] std::span<const kernel::Stage> stages() const override { return stages_; }

  [[nodiscard]] std::string emit(const kernel::Program& program, std::string_view name) const override {
    return gpu_.emit(program, name);
  }

  [[nodiscard]] std::string compiler() const override {
    std::string text = fmt::format("{} {}", simulator_version(), fmt::join(host_flags(), " "));
    for (const Definition& definition : prelude_) text += definition.text;
    return text;
  }

  [[nodiscard]] const kernel::Device& device(int index) const override {
    if (index != 0) throw Error(fmt::format("the simulator has no device {}", index));
    return *this;
  }

 private:
  [[nodiscard]] DeviceInfo info() const override {
    return {.vendor = "cpu", .name = "simulator", .wave_size = machine().wave_size, .processors = 1};
  }

  [[nodiscard]] std::unique_ptr<kernel::Module> load(const std::string& binary,
                                                     std::span<const std::string> entries) const override {
    return std::make_unique<SimulatedModule>(binary, entries, machine().wave_size);
  }

  void compile(kernel::Build& build) const {
    const std::string& source = build.products.find(stages_[0].extension)->second;
    const TemporaryFolder folder;
    const std::filesystem::path input = folder.path() / (build.name + ".cpp");
    const std::filesystem::path output = folder.path() / "kernel.so";
    write_file(input, swap_prelude(source, prelude_) + entry_points(source, build.name));
    std::vector<std::string> command = host_flags();
    command.insert(command.begin(), host_compiler());
    for (const auto& [name, bytes] : build.libraries) {
      if (!name.ends_with(stages_[0].extension)) throw Error(fmt::format("--simulate links only source, not {}", name));
      command.push_back(folder.path() / fmt::format("{}.{}.cpp", name, command.size()));
      write_file(command.back(), bytes);
    }
    command.insert(command.end(), {input, "-lm", "-lc", "-lgcc", "-o", output});
    run_program(command, folder);
    build.products[".so"] = read_file(output);
  }

  const kernel::Backend& gpu_;
  std::vector<Definition> prelude_;
  std::array<kernel::Stage, 2> stages_;
};

}  // namespace

std::unique_ptr<kernel::Backend> simulate(const kernel::Backend& gpu) { return std::make_unique<Simulator>(gpu); }

std::string simulator_version() {
  static const std::string version = compiler_version(host_compiler());
  return version;
}

}  // namespace fusible::gpu
