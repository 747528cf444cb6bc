#include "cli/outputs.h"

#include <system_error>

#include <fmt/format.h>

#include "lang/program.h"
#include "support/files.h"

namespace fusible::cli {

void check_spares(const std::string& output, const std::filesystem::path& input, std::string_view content) {
  std::error_code absent;
  if (std::filesystem::is_regular_file(output, absent) && std::filesystem::equivalent(output, input, absent)) {
    throw Error(fmt::format("{}: the file holds {}, which would be lost", output, content));
  }
}

void check_replaces_no_input(const std::string& output, const Job& job, const std::string& model) {
  if (std::error_code absent; !std::filesystem::exists(output, absent)) return;
  check_spares(output, model, "the model");
  for (const auto& file : job.rules.program().files) check_spares(output, file->path, "rules or tests");
  for (const auto& file : external_data_files(job.model)) check_spares(output, file, "the model's external data");
}

void check_are_apart(const std::filesystem::path& model, const std::filesystem::path& report) {
  if (is_stream(report)) return;
  const std::string ours = weakly_canonical(absolute(model));
  const std::string other = weakly_canonical(absolute(report));
  if (other == ours || (other.starts_with(ours + ".") && other.ends_with(".data"))) {
    throw Error(fmt::format("{}: the report would replace what -o writes", report.string()));
  }
}

}  // namespace fusible::cli
