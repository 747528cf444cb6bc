#include "backends/cpu/cpu.h"

#include <algorithm>
#include <atomic>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <omp.h>
#include <unistd.h>

#include "backends/cpu/jit.h"
#include "backends/cpu/threads.h"
#include "backends/cpu/translate.h"
#include "kernel/cores/engine.h"

namespace fusible::cpu {
namespace {

class HostModule final : public kernel::Module {
 public:
  explicit HostModule(LoadedCode code) : code_(std::move(code)) {}

  void launch(const kernel::Launch& launch) const override {
    std::atomic<bool> has_fault = false;
    for_ranges(launch.blocks, launch.bytes, [&](std::int64_t first, std::int64_t end) {
      code_.entries[launch.entry](launch.words.data(), first, end);
      if (take_index_fault()) has_fault = true;
    });
    if (has_fault) throw Error(std::string(kernel::index_fault));
  }

 private:
  LoadedCode code_;
};

class Host final : public kernel::HostDevice {
 public:
  [[nodiscard]] DeviceInfo info() const override {
    const Processor& host = host_processor();
    return {.vendor = "cpu",
            .name = host.name,
            .arch = host.triple.substr(0, host.triple.find('-')),
            .target = "cpu",
            .wave_size = 1,
            .processors = omp_get_max_threads(),
            .cache_bytes = std::max({sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE), 0L}),
            .total_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
            .free_bytes = sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE)};
  }

  [[nodiscard]] std::unique_ptr<kernel::Module> load(const std::string& binary,
                                                     std::span<const std::string> entries) const override {
    return std::make_unique<HostModule>(cpu::load(binary, entries));
  }

  // A copy is what kernels are timed against, so it gets the same threads.
  void copy(void* to, const void* from, std::size_t bytes, void* /*stream*/) const override {
#pragma omp parallel if (std::cmp_greater_equal(2 * bytes, fewest_parallel_bytes))
    {
      const std::size_t first = bytes * omp_get_thread_num() / omp_get_num_threads();
      const std::size_t end = bytes * (omp_get_thread_num() + 1) / omp_get_num_threads();
      std::copy_n(static_cast<const std::byte*>(from) + first, end - first, static_cast<std::byte*>(to) + first);
    }
  }
};

kernel::Machine host_machine() {
  const Processor& host = host_processor();
  kernel::Machine machine{.vector_bytes = host.has("avx512bw") ? 64 : host.has("avx2") ? 32 : 16};
  machine.speed = {8, 1, 16e6, 0.05e6, 3000};  // of no one processor, so that every host generates the same code
  machine.gemm_engines = {&kernel::cpu_gemm};
  machine.attention_engines = {&kernel::cpu_attention};
  if (host.has("f16c") || host.has("neon")) machine.native_floats = {DType::f16};
  return machine;
}

/// Whether this processor has every feature that a `CpuBackend::compiler` was allowed to use.
bool runs_here(const std::string& compiler) {
  const Processor& host = host_processor();
  if (compiler.find(host.triple) == std::string::npos) return false;
  std::istringstream features(compiler.substr(compiler.rfind(' ') + 1));
  for (std::string feature; std::getline(features, feature, ',');) {
    if (feature.starts_with('+') && !host.has(feature.substr(1))) return false;
  }
  return true;
}

class CpuBackend final : public kernel::Backend {
 public:
  [[nodiscard]] const kernel::Machine& machine() const override { return machine_; }
  [[nodiscard]] std::span<const kernel::Stage> stages() const override { return stages_; }

  [[nodiscard]] std::string emit(const kernel::Program& program, std::string_view name) const override {
    return translate(program, name);
  }

  [[nodiscard]] std::string compiler() const override {
    const Processor& host = host_processor();
    return fmt::format("LLVM {} libmvec {} {} {}", llvm_version(), host.triple, host.name,
                       fmt::join(host.features, ","));
  }

  /// A folder may come from a processor with more features. Its source names none, so it is compiled again.
  [[nodiscard]] std::string image(const kernel::Build& build, int device) const override {
    if (runs_here(build.compiler)) return Backend::image(build, device);
    const auto source = build.products.find(".ll");
    try {
      if (source == build.products.end()) throw Error("its metadata lists no source");
      return compile(source->second, build.name);
    } catch (const Error& error) {
      throw Error(fmt::format("{} was compiled for a processor with other features, and cannot be compiled again: {}",
                              build.name, error.what()));
    }
  }

  [[nodiscard]] const kernel::Device& device(int index) const override {
    if (index != 0) throw Error(fmt::format("there is no CPU device {}: the only one is 0", index));
    return host_;
  }

 private:
  static void make_object(kernel::Build& build) { build.products[".o"] = compile(build.products[".ll"], build.name); }

  kernel::Machine machine_ = host_machine();
  std::vector<kernel::Stage> stages_{{"source", ".ll"}, {"binary", ".o", make_object}};
  Host host_;
};

const kernel::Backend& host_backend(std::string_view /*target*/, bool /*simulate*/) {
  static const auto* const backend = new CpuBackend;  // never destroyed: kernels may be static too
  return *backend;
}

void survey_host(DeviceSurvey& found) {
  found.devices.push_back(Host().info());
  found.components.push_back({.name = "LLVM", .version = std::string(llvm_version())});
}

}  // namespace

const kernel::Vendor& vendor() {
  static const kernel::Vendor host{
      .name = "cpu",
      .targets = {"cpu"},
      .backend = host_backend,
      .present_arch = [] { return std::string("cpu"); },
      .target_for = [](std::string_view arch) { return std::string(arch == "cpu" ? arch : ""); },
      .survey = survey_host};
  return host;
}

}  // namespace fusible::cpu
