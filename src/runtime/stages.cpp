#include "runtime/stages.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include <fmt/format.h>

#include "runtime/cache.h"
#include "support/files.h"
#include "support/hash.h"

namespace fusible {
namespace {

std::atomic<std::size_t> compiled_count;
std::atomic<std::size_t> cached_count;

/// The source stands for the region, its constants, the options and the generator's version.
std::string cache_key(const kernel::Backend& backend, const kernel::Build& build) {
  const auto& [stage, text] = *build.products.begin();
  std::string all = fmt::format("{} {} {} {} {}", digest(build.compiler), build.name, stage, digest(text),
                                backend.stages().back().extension);
  for (const auto& [name, bytes] : build.libraries) all += fmt::format(" {} {}", digest(name), digest(bytes));
  return digest(all);
}

/// Whether source or assembly has a directive that reads another file.
bool includes_a_file(std::string_view text) {
  for (const std::string_view directive : {"include", "incbin", "embed"}) {
    for (std::size_t at = text.find(directive, 1); at != std::string_view::npos; at = text.find(directive, at + 1)) {
      const std::size_t mark = text.find_last_not_of(" \t", at - 1);
      if (mark != std::string_view::npos && (text[mark] == '#' || text[mark] == '.')) return true;
    }
  }
  return false;
}

/// The key cannot see an included file change.
bool is_cacheable(const kernel::Build& build) {
  for (const auto& [name, bytes] : build.libraries) {
    if (includes_a_file(bytes)) return false;
  }
  return !includes_a_file(build.products.begin()->second);
}

void run_stages(std::span<const kernel::Stage> stages, kernel::Build& build) {
  const auto is_made = [&](const kernel::Stage& stage) { return build.products.contains(stage.extension); };
  for (std::size_t index = 1; index < stages.size(); ++index) {
    if (std::ranges::none_of(stages.subspan(index), is_made)) stages[index].make(build);
  }
}

}  // namespace

CompileCounts compile_counts() { return {.compiled = compiled_count, .cached = cached_count}; }

namespace runtime {

std::vector<kernel::Library> read_libraries(std::span<const std::filesystem::path> files) {
  std::vector<kernel::Library> libraries;
  for (const std::filesystem::path& file : files) libraries.push_back({file.filename(), read_file(file)});
  return libraries;
}

bool finish_build(const kernel::Backend& backend, kernel::Build& build) {
  build.compiler = backend.compiler();
  const std::string key = cache_key(backend, build);
  const bool uses_cache = is_cacheable(build);
  if (uses_cache && read_cached(key, build)) {
    ++cached_count;
    return true;
  }
  run_stages(backend.stages(), build);
  ++compiled_count;
  if (uses_cache) write_cached(key, build);
  return false;
}

kernel::Usage peak_usage(const kernel::Build& build) {
  kernel::Usage peak;
  for (const auto& [entry, usage] : build.usage) {
    peak.registers = std::max(peak.registers, usage.registers);
    peak.shared_bytes = std::max(peak.shared_bytes, usage.shared_bytes);
    peak.spilled_bytes = std::max(peak.spilled_bytes, usage.spilled_bytes);
  }
  return peak;
}

std::string excess(const kernel::Machine& machine, const kernel::Usage& usage, int threads, bool has_tensor_maps) {
  if (machine.is_cpu()) return "";
  if (const int room = has_tensor_maps ? machine.dynamic_shared_bytes : machine.shared_bytes;
      usage.shared_bytes > room) {
    return fmt::format("a block needs {} bytes of shared memory, and the target has {}", usage.shared_bytes, room);
  }
  if (const int registers = usage.registers * threads; registers > machine.block_registers) {
    return fmt::format("a block needs {} registers, and the target has {}", registers, machine.block_registers);
  }
  return "";
}

}  // namespace runtime
}  // namespace fusible
