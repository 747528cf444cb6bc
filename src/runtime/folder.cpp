#include "runtime/folder.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "runtime/json.h"
#include "runtime/regions.h"
#include "runtime/stages.h"
#include "runtime/targets.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/stopwatch.h"

namespace fusible {
namespace {

namespace fs = std::filesystem;
using runtime::Compiled;
using runtime::Metadata;
using runtime::Recipe;

fs::path file_of(const fs::path& folder, std::string_view name, std::string_view extension) {
  return folder / fmt::format("{}{}", name, extension);
}

std::string c_initialiser(std::string_view bytes) {
  constexpr std::size_t per_line = 32;
  std::string text;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    text += fmt::format("{},{}", static_cast<unsigned char>(bytes[index]), (index + 1) % per_line == 0 ? "\n" : "");
  }
  return text + "\n";
}

Metadata describe(const Recipe& recipe, const Compiled& compiled, std::size_t uses) {
  Metadata metadata{.name = recipe.name,
                    .rule = recipe.region.name,
                    .target = recipe.options.target,
                    .exact = recipe.options.exact,
                    .looped = compiled.generated_with.strategy == kernel::Strategy::looped,
                    .program = digest(to_string(compiled.program)),
                    .uses = uses};
  for (const kernel::Buffer& buffer : compiled.program.buffers) {
    constexpr std::array roles{"input", "output", "scratch"};
    metadata.buffers.push_back(
        {roles.at(static_cast<std::size_t>(buffer.role)), to_string(buffer.type), buffer.alignment});
  }
  for (const Size& size : compiled.program.assumed_zero) metadata.assumed_zero.push_back(to_string(size));
  for (const kernel::Kernel& kernel : compiled.program.kernels) {
    Metadata::Launch launch{.entry = kernel::entry_name(recipe.name, metadata.launches.size()),
                            .blocks = to_string(kernel.blocks),
                            .threads = kernel.threads};
    for (const kernel::Parameter& parameter : kernel.parameters) launch.buffers.push_back(parameter.buffer);
    for (const Size& size : kernel.arguments) launch.arguments.push_back(to_string(size));
    metadata.launches.push_back(std::move(launch));
  }
  return metadata;
}

/// Takes the compiler's figures. Throws `Error` if an edit lost an entry point or outgrew the target.
void note_build(Metadata& metadata, const kernel::Backend& backend, const kernel::Build& build) {
  metadata.compiler = backend.compiler();
  if (backend.machine().is_cpu()) return;
  for (Metadata::Launch& launch : metadata.launches) {
    const auto found = build.usage.find(launch.entry);
    if (found == build.usage.end()) throw Error(fmt::format("it has no entry point {}", launch.entry));
    launch.usage = found->second;
    const std::string reason = runtime::excess(backend.machine(), launch.usage, launch.threads);
    if (!reason.empty()) throw Error(fmt::format("{} does not fit {}: {}", launch.entry, metadata.target, reason));
  }
}

/// The metadata goes last, so that it is there only if the rest is.
void write_stages(const fs::path& folder, const kernel::Backend& backend, const kernel::Build& build,
                  const Metadata& metadata) {
  for (const auto& [extension, bytes] : build.products) write_file(file_of(folder, build.name, extension), bytes);
  if (!backend.machine().is_cpu()) {
    const std::string& binary = build.products.find(backend.stages().back().extension)->second;
    write_file(file_of(folder, build.name, ".inc"), c_initialiser(binary));
  }
  write_file(file_of(folder, build.name, ".json"), to_json(metadata));
}

KernelSummary summarise(const Metadata& metadata, const kernel::Build& build, double seconds, bool cached) {
  const kernel::Usage usage = runtime::peak_usage(build);
  KernelSummary summary{.name = metadata.name,
                        .target = metadata.target,
                        .uses = metadata.uses,
                        .launches = metadata.launches.size(),
                        .registers = usage.registers,
                        .shared_bytes = usage.shared_bytes,
                        .spilled_bytes = usage.spilled_bytes,
                        .seconds = seconds,
                        .cached = cached};
  for (const Metadata::Launch& launch : metadata.launches) summary.threads = std::max(summary.threads, launch.threads);
  return summary;
}

KernelSummary write_kernel(const fs::path& folder, const Recipe& recipe, const Compiled& compiled, std::size_t uses) {
  Metadata metadata = describe(recipe, compiled, uses);
  note_build(metadata, *recipe.backend, compiled.build);
  auto files = recipe.backend->launcher(recipe.region, compiled.program, recipe.name);
  files[".ir"] = to_string(compiled.program);
  for (const auto& [extension, text] : files) write_file(file_of(folder, recipe.name, extension), text);
  write_stages(folder, *recipe.backend, compiled.build, metadata);
  return summarise(metadata, compiled.build, compiled.seconds, compiled.cached);
}

bool can_resume_from(const kernel::Backend& backend, const fs::path& file) {
  const std::span<const kernel::Stage> stages = backend.stages();
  return std::ranges::count(stages.first(stages.size() - 1), file.extension().string(), &kernel::Stage::extension) > 0;
}

}  // namespace

std::vector<KernelSummary> write_kernels(const Graph& graph, const KernelOptions& options, const fs::path& folder) {
  if (options.simulate) throw Error("--simulate is for running kernels: a folder holds those of the target itself");
  check_target(options.target);
  const std::vector<runtime::DistinctRegion> regions = runtime::distinct_regions(graph);
  std::vector<Recipe> recipes(regions.size());
  std::vector<Compiled> compiled(regions.size());
  runtime::compile_each(regions, options, [&](std::size_t index) {
    recipes[index] = runtime::make_recipe(regions[index].graph, options);
    compiled[index] = compile(recipes[index]);
  });

  std::error_code failure;
  fs::create_directories(folder, failure);
  if (failure) throw Error(fmt::format("{}: cannot create: {}", folder.string(), failure.message()));
  std::vector<KernelSummary> summaries;
  for (std::size_t index = 0; index < regions.size(); ++index) {
    summaries.push_back(write_kernel(folder, recipes[index], compiled[index], regions[index].nodes.size()));
  }
  return summaries;
}

bool is_stage_file(const fs::path& file) {
  return std::ranges::any_of(all_targets(), [&](const std::string& target) {
    return can_resume_from(runtime::find_backend({.target = target}), file);
  });
}

KernelSummary resume_kernel(const fs::path& file, std::span<const fs::path> link) {
  const Stopwatch stopwatch;
  kernel::Build build{.name = file.stem(), .libraries = runtime::read_libraries(link)};
  build.products[file.extension()] = read_file(file);
  Metadata metadata = runtime::read_metadata(file_of(file.parent_path(), build.name, ".json"));
  try {
    const KernelOptions options{.target = metadata.target, .link = {link.begin(), link.end()}};
    const kernel::Backend& backend = runtime::find_backend(options);
    if (!can_resume_from(backend, file))
      throw Error(fmt::format("it is no source or assembly for {}", metadata.target));
    const bool cached = runtime::finish_build(backend, build);
    note_build(metadata, backend, build);
    build.products.erase(file.extension());
    write_stages(file.parent_path(), backend, build, metadata);
    return summarise(metadata, build, stopwatch.seconds(), cached);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", file.string(), error.what()));
  }
}

Compiled runtime::read_kernel(const Recipe& recipe) {
  const fs::path& folder = recipe.options.kernels_from;
  const kernel::Backend& backend = *recipe.backend;
  const fs::path description = file_of(folder, recipe.name, ".json");
  const Metadata metadata = read_metadata(description);
  if (metadata.target != recipe.options.target) {
    throw Error(fmt::format("{}: it is for {}, not {}", description.string(), metadata.target, recipe.options.target));
  }
  Compiled compiled{
      .generated_with = {.numerics = recipe.options.exact ? kernel::Numerics::exact : kernel::Numerics::fast,
                         .strategy = metadata.looped ? kernel::Strategy::looped : kernel::Strategy::best},
      .build = {.name = recipe.name}};
  compiled.program = kernel::generate(recipe.region, backend.machine(), compiled.generated_with);
  if (metadata.program != digest(to_string(compiled.program))) {
    throw Error(
        fmt::format("{}: it was written with other numerics or by another version of Fusible", description.string()));
  }
  const std::string_view stage =
      (recipe.options.simulate ? backend.stages().front() : backend.stages().back()).extension;
  compiled.build.products.emplace(stage, read_file(file_of(folder, recipe.name, stage)));
  if (recipe.options.simulate) finish_build(backend, compiled.build);
  return compiled;
}

}  // namespace fusible
