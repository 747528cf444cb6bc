#include "backends/rocm/compiler.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/gpu/runtime_compiler.h"
#include "backends/gpu/tools.h"
#include "backends/rocm/code_object.h"
#include "backends/rocm/driver.h"
#include "fusible/diagnostic.h"
#include "support/files.h"

namespace fusible::rocm {
namespace {

namespace fs = std::filesystem;
using kernel::Build;
using Words = std::vector<std::string>;

const gpu::RuntimeCompiler& hiprtc() {
  static const gpu::RuntimeCompiler compiler(rocm_library("libhiprtc"), "hiprtc");
  return compiler;
}

/// hipRTC's own version is a constant. This is that of the ROCm that it came with.
int hiprtc_release() {
  int version = 0;
  rocm_library("libamdhip64").function<int(int*)>("hipRuntimeGetVersion")(&version);
  return version;
}

Words source_flags(const Chip& chip) {
  return {fmt::format("--offload-arch={}", chip.name), "-std=c++20", "-O3", "-fno-strict-aliasing", "-w"};
}

/// The oldest format will do for the most runtimes.
std::string code_object_flag(const Chip& chip) {
  return fmt::format("-mcode-object-version={}", chip.is_generic() ? 6 : 5);
}

std::string device_library_flag(const fs::path& clang) {
  const fs::path prefix = clang.parent_path().parent_path();
  for (const fs::path& folder : {prefix / "lib/amdgcn/bitcode", rocm_path() / "amdgcn/bitcode"}) {
    if (fs::exists(folder / "ocml.bc")) return "--rocm-device-lib-path=" + folder.string();
  }
  throw Error("the kernel calls ROCm's device library, and ocml.bc is neither beside clang nor in ROCM_PATH");
}

/// One run of clang on files in a folder of its own.
class Clang {
 public:
  Clang(fs::path program, const Chip& chip) : program_(std::move(program)), chip_(chip) {}

  [[nodiscard]] fs::path put(const std::string& name, std::string_view bytes) const {
    write_file(folder_.path() / name, bytes);
    return folder_.path() / name;
  }

  [[nodiscard]] std::string compile(const std::string& name, const std::string& source, Words flags) const {
    const Words common = source_flags(chip_);
    flags.insert(flags.end(), common.begin(), common.end());
    flags.insert(flags.end(),
                 {"--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-fuse-cuid=none",
                  source.find("__ocml_") == std::string::npos ? "-nogpulib" : device_library_flag(program_), "-x",
                  "hip", put(name, source)});
    return run(std::move(flags));
  }

  [[nodiscard]] std::string assemble(const std::string& name, const std::string& assembly) const {
    return run(
        {"--target=amdgcn-amd-amdhsa", fmt::format("-mcpu={}", chip_.name), "-x", "assembler", put(name, assembly)});
  }

 private:
  [[nodiscard]] std::string run(Words command) const {
    const fs::path output = folder_.path() / "output";
    command.insert(command.begin(), {program_, code_object_flag(chip_), "-o", output});
    gpu::run_program(command, folder_);
    return read_file(output);
  }

  fs::path program_;
  const Chip& chip_;
  gpu::TemporaryFolder folder_;
};

/// Empty if it can build for the chip. Given one that it does not know, it would crash.
std::string why_not_hiprtc(const Chip& chip) {
  try {
    hiprtc();
    const int release = hiprtc_release();
    if (10 * (release / 10'000'000) + std::min(release / 100'000 % 100, 9) >= chip.least_hiprtc) return "";
    return fmt::format("that of ROCm {} is too old", release_text(release));
  } catch (const Error& error) {
    return error.what();
  }
}

constexpr const char* calls_device_library = R"(extern "C" __attribute__((device)) float __ocml_exp_f32(float);
__attribute__((device, used)) float probe(float x) { return __ocml_exp_f32(x); })";

/// A version number would not tell whether it has the chip, a linker and a device library that it can read.
bool can_build(const fs::path& program, const Chip& chip, const std::string& source) {
  static std::mutex mutex;
  static std::map<std::tuple<fs::path, std::string_view, std::string>, bool> known;
  const std::scoped_lock lock(mutex);
  const std::tuple key(program, chip.name, source);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  const Clang clang(program, chip);  // if its folder cannot be made, that is no fault of the program's
  try {
    return known[key] = !clang.compile("probe.hip", source, {}).empty();
  } catch (const Error&) {
    return known[key] = false;
  }
}

std::optional<fs::path> first_clang_to_build(const Chip& chip, const std::vector<fs::path>& names,
                                             const std::string& source) {
  for (const fs::path& name : names) {
    const std::optional<fs::path> program = gpu::find_program({name});
    if (program && can_build(*program, chip, source)) return program;
  }
  return std::nullopt;
}

/// Nothing stands for hipRTC. Throws `Error` if neither can build for the chip.
std::optional<fs::path> find_clang(const Chip& chip) {
  const std::string chosen = gpu::environment_variable("FUSIBLE_HIP_COMPILER");
  if (!chosen.empty() && chosen != "hiprtc") {
    if (auto program = gpu::find_program({chosen})) return program;
    throw Error(fmt::format("FUSIBLE_HIP_COMPILER is {}, which cannot be run", chosen));
  }
  const auto clang_among = [&](const std::vector<fs::path>& names, const char* source) {
    return chosen.empty() ? first_clang_to_build(chip, names, source) : std::nullopt;
  };
  const std::vector<fs::path> others{FUSIBLE_HIP_CLANG, "clang++"};
  if (auto own = clang_among({rocm_path() / "llvm/bin/clang++"}, "")) return own;
  if (auto complete = clang_among(others, calls_device_library)) return complete;
  const std::string reason = why_not_hiprtc(chip);
  if (reason.empty()) return std::nullopt;
  if (auto with_no_device_library = clang_among(others, "")) return with_no_device_library;
  throw Error(fmt::format(
      "{} needs clang, in ROCM_PATH or PATH and new enough to build for it, or the hipRTC of ROCm {}.{} or later: {}",
      chip.name, chip.least_hiprtc / 10, chip.least_hiprtc % 10, reason));
}

void compile_with_hiprtc(const Chip& chip, Build& build) {
  if (!build.libraries.empty()) throw Error("linking device libraries needs clang, and only hipRTC is here");
  Words flags = source_flags(chip);
  if (chip.is_generic()) flags.push_back(code_object_flag(chip));
  const auto result = hiprtc().compile(build.products.at(".hip"), build.name + ".hip", flags, {"Code"});
  build.usage = read_usage(build.products[".hsaco"] = result.products[0]);
}

bool is_bitcode(const kernel::Library& library) { return extension_of(library.name) == ".bc"; }

void compile_source(const Chip& chip, Build& build) {
  const auto program = find_clang(chip);
  if (!program) {
    compile_with_hiprtc(chip, build);
    return;
  }
  const Clang clang(*program, chip);
  Words flags{"-S"};
  Words library_flags{"-c", "-emit-llvm", "-fgpu-rdc"};
  if (std::ranges::any_of(build.libraries, is_bitcode)) {
    // Modules that state different versions cannot be linked, so the user's bitcode decides.
    for (Words* each : {&flags, &library_flags}) each->insert(each->end(), {"-Xclang", "-mcode-object-version=none"});
  }
  for (const kernel::Library& library : build.libraries) {
    const std::string bitcode =
        is_bitcode(library) ? library.bytes : clang.compile(library.name, library.bytes, library_flags);
    const fs::path file = clang.put(fmt::format("{}.{}.bc", library.name, flags.size()), bitcode);
    flags.insert(flags.end(), {"-Xclang", "-mlink-builtin-bitcode", "-Xclang", file});
  }
  build.products[".s"] = clang.compile(build.name + ".hip", build.products.at(".hip"), flags);
}

void assemble(const Chip& chip, Build& build) {
  if (!build.libraries.empty() && !build.products.contains(".hip")) {
    throw Error("libraries are linked into the HIP source, so they cannot be added to its assembly");
  }
  const auto program = find_clang(chip);
  if (!program) throw Error("assembling AMDGCN needs clang, and only hipRTC is here");
  build.products[".hsaco"] = Clang(*program, chip).assemble(build.name + ".s", build.products.at(".s"));
  build.usage = read_usage(build.products[".hsaco"]);
}

}  // namespace

std::vector<kernel::Stage> stages(const Chip& chip) {
  return {{"source", ".hip"},
          {"assembly", ".s", [&chip](Build& build) { compile_source(chip, build); }},
          {"binary", ".hsaco", [&chip](Build& build) { assemble(chip, build); }}};
}

std::string compiler_identity(const Chip& chip) {
  return fmt::format("{} {}", compiler_version(chip), fmt::join(source_flags(chip), " "));
}

std::string compiler_version(const Chip& chip) {
  const auto program = find_clang(chip);
  if (!program) return fmt::format("hipRTC {} of ROCm {}", hiprtc().version(), release_text(hiprtc_release()));
  static std::mutex mutex;
  static std::map<fs::path, std::string> versions;
  const std::scoped_lock lock(mutex);
  std::string& version = versions[*program];
  if (version.empty()) version = gpu::compiler_version(*program);
  return version;
}

}  // namespace fusible::rocm
