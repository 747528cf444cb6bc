#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "fusible/kernels.h"
#include "support/text.h"

// What the commands print.
namespace fusible {
namespace {

using Row = std::vector<std::string>;

/// The first `text_columns` are aligned to the left, and the figures after them to the right.
std::string table(const std::vector<Row>& rows, std::size_t text_columns) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      text += column < text_columns ? fmt::format("{:<{}}  ", row[column], widths[column])
                                    : fmt::format("{:>{}}  ", row[column], widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

template <class Count>
std::string bytes_text(Count bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto scaled = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB"}) {
    if (scaled < 1024) return fmt::format("{:.1f} {}", scaled, unit);
    scaled /= 1024;
  }
  return fmt::format("{:.1f} GiB", scaled);
}

constexpr const char* no_kernels = "no kernels: no rule fused anything\n";

}  // namespace

std::string to_text(const DeviceSurvey& survey) {
  std::vector<Row> devices{
      {"vendor", "name", "arch", "target", "index", "wave", "processors", "shared", "memory", "free"}};
  for (const DeviceInfo& device : survey.devices) {
    devices.push_back({device.vendor, printable(device.name), printable(device.arch),
                       device.target.empty() ? "none" : device.target, std::to_string(device.index),
                       std::to_string(device.wave_size), std::to_string(device.processors),
                       device.shared_bytes > 0 ? bytes_text(device.shared_bytes) : "-", bytes_text(device.total_bytes),
                       bytes_text(device.free_bytes)});
  }
  std::vector<Row> components{{"component", "version"}};
  for (const auto& [name, version, problem] : survey.components) {
    components.push_back({name, printable(problem.empty() ? version : "unavailable: " + problem)});
  }
  return fmt::format("{}\n{}\ndefault target: {}{}\n", table(devices, 4), table(components, 2), survey.default_target,
                     survey.default_target == "cpu" ? " (no GPU found)" : "");
}

std::string to_text(std::span<const KernelSummary> kernels) {
  if (kernels.empty()) return no_kernels;
  std::vector<Row> rows{
      {"kernel", "target", "uses", "launches", "threads", "registers", "shared", "spilled", "compile"}};
  for (const KernelSummary& kernel : kernels) {
    rows.push_back({kernel.name, kernel.target, std::to_string(kernel.uses), std::to_string(kernel.launches),
                    std::to_string(kernel.threads), kernel.registers > 0 ? std::to_string(kernel.registers) : "-",
                    bytes_text(kernel.shared_bytes), bytes_text(kernel.spilled_bytes),
                    kernel.cached ? "cached" : fmt::format("{:.3f} s", kernel.seconds)});
  }
  return table(rows, 2);
}

std::string to_text(const Benchmark& benchmark) {
  if (benchmark.kernels.empty()) return no_kernels;
  Row heading{printable(benchmark.device.name)};
  for (const auto& [symbol, value] : benchmark.sizes)
    heading.push_back(fmt::format("{} = {}", printable(symbol), value));
  std::vector<Row> rows{{"kernel", "uses", "moved", "time (us)", "GB/s", "copy (us)", "time / copy"}};
  for (const KernelTiming& kernel : benchmark.kernels) {
    const bool ran = kernel.microseconds > 0 && kernel.copy_microseconds > 0;
    rows.push_back({kernel.name, std::to_string(kernel.uses), bytes_text(kernel.bytes),
                    fmt::format("{:.2f}", kernel.microseconds),
                    ran ? fmt::format("{:.1f}", 1e-3 * static_cast<double>(kernel.bytes) / kernel.microseconds) : "-",
                    fmt::format("{:.2f}", kernel.copy_microseconds),
                    ran ? fmt::format("{:.3f}", kernel.microseconds / kernel.copy_microseconds) : "-"});
  }
  return fmt::format("{}\n{}", fmt::join(heading, ", "), table(rows, 1));
}

std::string to_text(const CacheSummary& cache) {
  return fmt::format("{}: {}, {} of {}\n", printable(cache.folder.string()), counted(cache.entries, "entry", "entries"),
                     bytes_text(cache.bytes), bytes_text(cache.limit_bytes));
}

}  // namespace fusible
