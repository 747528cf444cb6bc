#include "runtime/folder.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "fusible/graph_text.h"
#include "runtime/interface.h"
#include "runtime/json.h"
#include "runtime/regions.h"
#include "runtime/stages.h"
#include "runtime/stored_graph.h"
#include "runtime/targets.h"
#include "runtime/variants.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/stopwatch.h"
#include "support/text.h"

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
                    .uses = uses};
  describe_interface(compiled.program, metadata);
  return metadata;
}

/// Takes the compiler's figures. Throws `Error` if an edit lost an entry point or outgrew the target.
void note_build(Metadata& metadata, const kernel::Backend& backend, const kernel::Build& build) {
  metadata.compiler = build.compiler;
  for (const auto& [extension, bytes] : build.products) metadata.digests[extension] = digest(bytes);
  if (backend.machine().is_cpu()) return;
  for (Metadata::Launch& launch : metadata.launches) {
    const auto found = build.usage.find(launch.entry);
    if (found == build.usage.end()) throw Error(fmt::format("it has no entry point {}", launch.entry));
    launch.usage = found->second;
    launch.usage.shared_bytes += launch.dynamic_shared_bytes;
    const std::string reason = runtime::excess(backend.machine(), launch.usage, launch.threads, !launch.maps.empty());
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
  for (const Metadata::Launch& launch : metadata.launches) {
    summary.threads = std::max(summary.threads, launch.threads);
    summary.shared_bytes = std::max(summary.shared_bytes, launch.usage.shared_bytes);
  }
  return summary;
}

KernelSummary write_kernel(const fs::path& folder, const Recipe& recipe, const Compiled& compiled, std::size_t uses) {
  Metadata metadata = describe(recipe, compiled, uses);
  note_build(metadata, *recipe.backend, compiled.build);
  auto files = recipe.backend->launcher(recipe.region, compiled.program, recipe.name);
  files[".fuse"] = to_text(recipe.region);
  files[".ir"] = to_string(compiled.program);
  for (const auto& [extension, text] : files) write_file(file_of(folder, recipe.name, extension), text);
  write_stages(folder, *recipe.backend, compiled.build, metadata);
  return summarise(metadata, compiled.build, compiled.seconds, compiled.cached);
}

bool can_resume_from(const kernel::Backend& backend, const fs::path& file) {
  const std::span<const kernel::Stage> stages = backend.stages();
  return std::ranges::count(stages.first(stages.size() - 1), extension_of(file), &kernel::Stage::extension) > 0;
}

void create_folder(const fs::path& folder) {
  std::error_code failure;
  fs::create_directories(folder, failure);
  if (failure) throw Error(fmt::format("{}: cannot create: {}", folder.string(), failure.message()));
}

/// The file and those beside it that differ only in their extension.
void copy_kernel(const fs::path& file, const fs::path& to) {
  create_folder(to);
  std::error_code ignored;
  const fs::path from = fs::absolute(file).parent_path();
  if (fs::equivalent(from, to, ignored)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(from, ignored)) {
    const bool belongs = entry.path().stem() == file.stem() && entry.is_regular_file(ignored);
    if (belongs) write_file(to / entry.path().filename(), read_file(entry));
  }
}

void check_is_for(const std::string& target, const Metadata& metadata, const fs::path& description) {
  if (metadata.target == target) return;
  throw Error(fmt::format("{}: it is for {}, not {}", description.string(), printable(metadata.target), target));
}

/// A kernel's name is the same on every target, so those of its launcher and metadata are too.
void check_replaces_no_other_target(const fs::path& folder, std::string_view name, const std::string& target) {
  const fs::path description = file_of(folder, name, ".json");
  std::string present;
  try {
    present = runtime::read_metadata(description).target;
  } catch (const Error&) {
    return;  // there is no usable kernel to lose
  }
  if (present == target) return;
  throw Error(fmt::format("{}: it is for {}, and compiling for {} would replace it; give each target its own folder",
                          description.string(), printable(present), target));
}

/// A file with none can be compiled too, given its target.
Metadata metadata_beside(const fs::path& file, const std::string& target) {
  const fs::path description = fs::path(file).replace_extension(".json");
  if (std::error_code ignored; !fs::exists(description, ignored)) {
    if (!target.empty()) return {.name = file.stem(), .target = target};
    throw Error(fmt::format("{}: there is no {} beside it, so it needs a --target", file.string(),
                            description.filename().string()));
  }
  Metadata metadata = runtime::read_metadata(description);
  if (!target.empty()) check_is_for(target, metadata, description);
  return metadata;
}

fs::path variant_folder(const fs::path& folder, std::size_t index) {
  return folder / "variants" / std::to_string(index);
}

/// `NAME.json` of the kernel for the recipe's region. A name is only a hint, since its hash may have changed.
fs::path find_description(const Recipe& recipe, const fs::path& from) {
  std::error_code ignored;
  if (extension_of(from) == ".json" && !fs::is_directory(from, ignored)) return from;
  if (fs::path named = file_of(from, recipe.name, ".json"); fs::exists(named, ignored)) return named;
  const std::vector<runtime::StoredKernel> kernels = runtime::read_stored_kernels(from);
  if (const auto* found = runtime::find_stored_kernel(kernels, recipe.region))
    return file_of(from, found->name, ".json");
  throw Error(fmt::format("{}: it has no kernel for the region {}", from.string(), quote(recipe.region.name, '\'')));
}

/// An edit that was not compiled would go unnoticed, and a damaged binary could crash the driver.
kernel::Build stored_build(const Recipe& recipe, const fs::path& description, const Metadata& metadata) {
  kernel::Build build{.name = description.stem(), .compiler = metadata.compiler};
  const std::string_view binary = recipe.backend->stages().back().extension;
  for (const auto& [extension, expected] : metadata.digests) {
    const fs::path file = file_of(description.parent_path(), build.name, extension);
    if (digest(build.products[extension] = read_file(file)) == expected) continue;
    throw Error(fmt::format("{}: it has changed since it was compiled; run 'fusible compile' on {}", file.string(),
                            extension == binary ? "its source" : "it"));
  }
  if (!build.products.contains(binary)) throw Error(fmt::format("the metadata of {} lists no binary", build.name));
  return build;
}

kernel::Build build_from_source(const Recipe& recipe, const fs::path& description, const Metadata& metadata) {
  const std::string_view source = recipe.backend->stages().front().extension;
  const fs::path file = fs::path(description).replace_extension(source);
  kernel::Build build{.name = description.stem(), .libraries = runtime::read_libraries(recipe.options.link)};
  build.products.emplace(source, read_file(file));
  try {
    if (!metadata.resumed_from.empty() && metadata.resumed_from != source) {
      throw Error("the binary was made from edited assembly, and --simulate runs only source");
    }
    runtime::finish_build(*recipe.backend, build);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", file.string(), error.what()));
  }
  return build;
}

Compiled read_kernel(const Recipe& recipe, const fs::path& from) {
  const fs::path description = find_description(recipe, from);
  const runtime::StoredKernel stored = runtime::read_stored_kernel(description);
  check_is_for(recipe.options.target, stored.metadata, description);
  Compiled compiled;
  try {
    if (recipe.options.exact && !stored.metadata.exact) throw Error("it was compiled without --numerics exact");
    compiled.program = runtime::read_interface(stored, recipe.region);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", description.string(), error.what()));
  }
  compiled.build = recipe.options.simulate ? build_from_source(recipe, description, stored.metadata)
                                           : stored_build(recipe, description, stored.metadata);
  return compiled;
}

}  // namespace

std::vector<KernelSummary> write_kernels(const Graph& graph, const KernelOptions& options, const fs::path& folder,
                                         const FolderOptions& folder_options) {
  if (options.simulate) throw Error("--simulate is for running kernels: a folder holds those of the target itself");
  check_target(options.target);
  const std::vector<runtime::DistinctRegion> regions = runtime::distinct_regions(graph);
  std::vector<Recipe> recipes;
  for (const runtime::DistinctRegion& region : regions) {
    recipes.push_back(runtime::make_recipe(region.graph, options));
    check_replaces_no_other_target(folder, recipes.back().name, options.target);
  }
  std::vector<Compiled> compiled(regions.size());
  runtime::compile_each(regions, options, [&](std::size_t index) { compiled[index] = compile(recipes[index]); });

  create_folder(folder);
  std::vector<KernelSummary> summaries;
  std::map<NodeId, std::string> kernels;
  for (std::size_t index = 0; index < regions.size(); ++index) {
    summaries.push_back(write_kernel(folder, recipes[index], compiled[index], regions[index].nodes.size()));
    for (const NodeId node : regions[index].nodes) kernels.emplace(node, recipes[index].name);
  }
  runtime::write_stored_graph(graph, kernels, options, folder, folder_options);
  return summaries;
}

bool is_stage_file(const fs::path& file) {
  return std::ranges::any_of(all_targets(), [&](const std::string& target) {
    return can_resume_from(runtime::find_backend({.target = target}), file);
  });
}

KernelSummary resume_kernel(const fs::path& file, const ResumeOptions& options) {
  const Stopwatch stopwatch;
  kernel::Build build{.name = file.stem(), .libraries = runtime::read_libraries(options.link)};
  build.products[extension_of(file)] = read_file(file);
  Metadata metadata = metadata_beside(file, options.target);
  if (!options.folder.empty()) check_replaces_no_other_target(options.folder, build.name, metadata.target);
  const KernelOptions kernel_options{.target = metadata.target, .link = options.link};
  const kernel::Backend& backend = runtime::find_backend(kernel_options);
  bool cached = false;
  try {
    if (!can_resume_from(backend, file)) throw Error("it is no source or assembly for " + metadata.target);
    cached = runtime::finish_build(backend, build);
    note_build(metadata, backend, build);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", file.string(), error.what()));
  }
  metadata.resumed_from = extension_of(file);
  build.products.erase(extension_of(file));
  if (!options.folder.empty()) copy_kernel(file, options.folder);
  write_stages(options.folder.empty() ? file.parent_path() : options.folder, backend, build, metadata);
  return summarise(metadata, build, stopwatch.seconds(), cached);
}

std::vector<Compiled> runtime::read_variants(const Recipe& recipe) {
  const fs::path& from = recipe.options.kernels_from;
  std::vector<Compiled> variants;
  for (std::error_code ignored; fs::is_directory(variant_folder(from, variants.size()), ignored);) {
    variants.push_back(read_kernel(recipe, variant_folder(from, variants.size())));
  }
  if (variants.empty()) variants.push_back(read_kernel(recipe, from));
  return variants;
}

void runtime::write_variants(const Recipe& recipe, const fs::path& folder) {
  const std::span<const kernel::Stage> stages = recipe.backend->stages();
  for (std::size_t index = 0; Compiled& compiled : covering_variants(recipe)) {
    const fs::path own = variant_folder(folder, index++);
    // `Backend::image` may want the stage before the binary, for a processor that cannot run that.
    for (const kernel::Stage& stage : stages.first(stages.size() - 2)) {
      compiled.build.products.erase(std::string(stage.extension));
    }
    Metadata metadata = describe(recipe, compiled, 1);
    note_build(metadata, *recipe.backend, compiled.build);
    create_folder(own);
    for (const auto& [extension, bytes] : compiled.build.products)
      write_file(file_of(own, recipe.name, extension), bytes);
    write_file(file_of(own, recipe.name, ".fuse"), to_text(recipe.region));
    write_file(file_of(own, recipe.name, ".json"), to_json(metadata));
  }
}

}  // namespace fusible
