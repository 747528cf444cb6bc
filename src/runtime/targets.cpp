#include "runtime/targets.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/cpu/cpu.h"
#include "backends/cuda/cuda.h"
#include "backends/gpu/driver.h"
#include "backends/gpu/simulate.h"
#include "backends/rocm/rocm.h"
#include "support/text.h"

namespace fusible {
namespace {

/// In order of preference for the default target.
auto vendors() { return std::array{&cuda::vendor(), &rocm::vendor(), &cpu::vendor()}; }

const kernel::Vendor& vendor_of(std::string_view target) {
  for (const kernel::Vendor* vendor : vendors()) {
    if (std::ranges::count(vendor->targets, target) > 0) return *vendor;
  }
  throw Error(fmt::format("unknown target {}; the targets are {}", quote(target), fmt::join(all_targets(), ", ")));
}

}  // namespace

const kernel::Backend& runtime::find_backend(const KernelOptions& options) {
  const kernel::Vendor& vendor = vendor_of(options.target);
  if (options.target == "cpu") {
    if (options.simulate)
      throw Error("--simulate runs a GPU's kernels, so it needs a --target such as sm_90 or gfx942");
    if (!options.link.empty()) throw Error("--link takes device code, so it needs a GPU's --target");
  }
  return vendor.backend(options.target, options.simulate);
}

std::vector<std::string> all_targets() {
  std::vector<std::string> targets;
  for (const kernel::Vendor* vendor : vendors()) {
    targets.insert(targets.end(), vendor->targets.begin(), vendor->targets.end());
  }
  return targets;
}

void check_target(std::string_view name) { vendor_of(name); }

std::string target_for(std::string_view arch) {
  for (const kernel::Vendor* vendor : vendors()) {
    if (std::string target = vendor->target_for(arch); !target.empty()) return target;
  }
  return "";
}

std::string default_target() {
  for (const kernel::Vendor* vendor : vendors()) {
    if (std::string target = vendor->target_for(vendor->present_arch()); !target.empty()) return target;
  }
  return "cpu";
}

std::string why_no_gpu() {
  if (default_target() != "cpu") return "";
  for (const kernel::Vendor* vendor : vendors()) {
    const std::string arch = vendor->present_arch();
    if (!arch.empty() && arch != "cpu") return fmt::format("there are no kernels for the GPU, which is {}", arch);
  }
  return "no GPU was found";
}

std::string why_no_kernels(std::string_view target) {
  if (std::ranges::count(all_targets(), target) == 0) return fmt::format("there are no kernels for {}", target);
  const kernel::Backend& backend = vendor_of(target).backend(target, false);
  try {
    return backend.why_unloadable(backend.compiler());
  } catch (const Error& error) {
    return error.what();
  }
}

DeviceSurvey survey_devices() {
  DeviceSurvey survey{.default_target = default_target()};
  for (const kernel::Vendor* vendor : vendors()) vendor->survey(survey);
  gpu::survey_component(survey, "simulator", gpu::simulator_version);
  return survey;
}

}  // namespace fusible
