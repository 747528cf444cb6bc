#include "runtime/binary.h"

#include <cstddef>
#include <cstdint>

#include <fmt/format.h>

#include "runtime/regions.h"
#include "runtime/stages.h"
#include "runtime/targets.h"
#include "runtime/tune.h"
#include "support/stopwatch.h"

namespace fusible::runtime {
namespace {

/// Before compiling, only what the program declares is known.
std::string excess_of(const kernel::Machine& machine, const Compiled& compiled) {
  for (std::size_t index = 0; const kernel::Kernel& kernel : compiled.program.kernels) {
    const auto reported = compiled.build.usage.find(kernel::entry_name(compiled.build.name, index++));
    const kernel::Usage usage = reported != compiled.build.usage.end()
                                    ? reported->second
                                    : kernel::Usage{.shared_bytes = kernel.shared_bytes()};
    if (std::string reason = excess(machine, usage, kernel.threads, !kernel.maps.empty()); !reason.empty())
      return reason;
  }
  return "";
}

/// Leaves the build unmade if the program cannot fit.
Compiled attempt(const Recipe& recipe, kernel::GenerateOptions options) {
  const Stopwatch stopwatch;
  options.fresh_inputs = recipe.options.fresh_inputs;
  const kernel::Backend& backend = *recipe.backend;
  try {
    Compiled compiled{.generated_with = options,
                      .program = kernel::generate(recipe.region, backend.machine(), options),
                      .build = {.name = recipe.name, .libraries = read_libraries(recipe.options.link)}};
    if (!excess_of(backend.machine(), compiled).empty()) return compiled;
    compiled.build.products.emplace(backend.stages().front().extension, backend.emit(compiled.program, recipe.name));
    compiled.cached = finish_build(backend, compiled.build);
    compiled.seconds = stopwatch.seconds();
    return compiled;
  } catch (const Error& error) {
    throw Error(fmt::format("cannot compile {} for {}: {}", recipe.name, recipe.options.target, error.what()));
  }
}

Compiled fitting(const Recipe& recipe, Compiled compiled) {
  const std::string reason = excess_of(recipe.backend->machine(), compiled);
  if (!reason.empty()) throw Error(fmt::format("{} does not fit {}: {}", recipe.name, recipe.options.target, reason));
  return compiled;
}

}  // namespace

Recipe make_recipe(const Graph& region, const KernelOptions& options) {
  return {.region = region, .name = kernel_name(region), .options = options, .backend = &find_backend(options)};
}

Compiled compile(const Recipe& recipe) {
  return compile_unspilled(recipe, tuned(recipe, {.numerics = recipe.numerics()}));
}

Compiled compile_variant(const Recipe& recipe, const SizeValues& sizes, bool is_misaligned) {
  return compile_unspilled(
      recipe, tuned(recipe, {.numerics = recipe.numerics(), .sizes = sizes, .is_misaligned = is_misaligned}));
}

Compiled compile_unspilled(const Recipe& recipe, kernel::GenerateOptions options) {
  const kernel::Machine& machine = recipe.backend->machine();
  Compiled best = attempt(recipe, options);
  const bool fits = excess_of(machine, best).empty();
  const std::int64_t spilled = peak_usage(best.build).spilled_bytes;
  if (fits && spilled == 0) return best;

  options.strategy = kernel::Strategy::looped;
  Compiled looped = attempt(recipe, options);
  const bool is_better = excess_of(machine, looped).empty() && peak_usage(looped.build).spilled_bytes < spilled;
  return fitting(recipe, std::move(!fits || is_better ? looped : best));
}

Compiled compile(const Recipe& recipe, const kernel::GenerateOptions& options) {
  return fitting(recipe, attempt(recipe, options));
}

const kernel::Module& Binary::module(int device) const {
  const auto index = static_cast<std::size_t>(device);
  if (index >= most_devices) throw Error(fmt::format("there is no device {}", device));
  if (const kernel::Module* loaded = by_device_[index]) return *loaded;

  const std::scoped_lock lock(mutex_);
  if (by_device_[index] == nullptr) {
    std::vector<std::string> entries;
    for (std::size_t entry = 0; entry < compiled_.program.kernels.size(); ++entry) {
      entries.push_back(kernel::entry_name(compiled_.build.name, entry));
    }
    const kernel::Device& loader = backend_.device(device);
    if (const std::string reason = backend_.why_unloadable(compiled_.build.compiler); !reason.empty()) {
      throw Error(fmt::format("cannot load {}: {}", compiled_.build.name, reason));
    }
    by_device_[index] = modules_.emplace_back(loader.load(backend_.image(compiled_.build, device), entries)).get();
  }
  return *by_device_[index];
}

}  // namespace fusible::runtime
