#include "backends/rocm/compiler.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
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

std::optional<fs::path> find_clang() {
  const std::string chosen = gpu::environment_variable("FUSIBLE_HIP_COMPILER");
  if (chosen == "hiprtc") return std::nullopt;
  if (chosen.empty()) return gpu::find_program({rocm_path() / "llvm/bin/clang++", FUSIBLE_HIP_CLANG, "clang++"});
  const auto found = gpu::find_program({chosen});
  if (!found) throw Error(fmt::format("FUSIBLE_HIP_COMPILER is {}, which cannot be run", chosen));
  return found;
}

const gpu::RuntimeCompiler& hiprtc() {
  try {
    static const gpu::RuntimeCompiler compiler(rocm_library("libhiprtc"), "hiprtc");
    return compiler;
  } catch (const Error& error) {
    throw Error(fmt::format("there is no clang++ in ROCM_PATH or PATH, and no hipRTC: {}", error.what()));
  }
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
    command.insert(command.begin(), {program_, "-mcode-object-version=5", "-o", output});
    gpu::run_program(command, folder_);
    return read_file(output);
  }

  fs::path program_;
  const Chip& chip_;
  gpu::TemporaryFolder folder_;
};

void compile_with_hiprtc(const Chip& chip, Build& build) {
  if (!build.libraries.empty()) throw Error("linking device libraries needs clang, and only hipRTC is here");
  const gpu::RuntimeCompiler& compiler = hiprtc();
  if (hiprtc_release() / 10'000'000 < chip.least_hiprtc) {  // it would crash
    throw Error(fmt::format("{} needs clang, or the hipRTC of ROCm {} or later", chip.name, chip.least_hiprtc));
  }
  const auto result = compiler.compile(build.products.at(".hip"), build.name + ".hip", source_flags(chip), {"Code"});
  build.usage = read_usage(build.products[".hsaco"] = result.products[0]);
}

bool is_bitcode(const kernel::Library& library) { return library.name.ends_with(".bc"); }

void compile_source(const Chip& chip, Build& build) {
  const auto program = find_clang();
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
  const auto program = find_clang();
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
  return fmt::format("{} {}", compiler_version(), fmt::join(source_flags(chip), " "));
}

std::string compiler_version() {
  const auto program = find_clang();
  if (!program) {
    const std::string version = hiprtc().version();
    return fmt::format("hipRTC {} of ROCm {}", version, release_text(hiprtc_release()));
  }
  static std::mutex mutex;
  static std::map<fs::path, std::string> versions;
  const std::scoped_lock lock(mutex);
  std::string& version = versions[*program];
  if (version.empty()) version = gpu::compiler_version(*program);
  return version;
}

}  // namespace fusible::rocm
