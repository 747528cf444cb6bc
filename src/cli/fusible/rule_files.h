#pragma once

#include <set>
#include <string>
#include <vector>

#include "cli/console.h"
#include "cli/rule_flags.h"
#include "lang/check.h"

namespace fusible::cli {

/// The files that `check` and `test` are given. Each is loaded by itself, after those of `-p`.
class RuleFiles {
 public:
  void declare(Flags& flags) {
    flags.add({.names = "RULES", .into = &files_, .help = "The .fuse files", .required = true});
    shared_.declare(flags);
  }

  [[nodiscard]] const std::vector<std::string>& files() const { return files_; }
  [[nodiscard]] int errors() const { return errors_; }
  [[nodiscard]] int warnings() const { return warnings_; }

  /// Prints the errors and warnings that no earlier file had. Gives null if there is an error.
  std::shared_ptr<const Program> load(const std::string& file) {
    std::vector<std::filesystem::path> paths(shared_.files.begin(), shared_.files.end());
    paths.emplace_back(file);
    const Analysis analysis = analyze(paths, {.standard_rules = !shared_.no_standard, .checks_graphs = true});
    errors_ += report(analysis.errors);
    warnings_ += report(analysis.program->warnings);
    return analysis.errors.empty() ? analysis.program : nullptr;
  }

 private:
  int report(const std::vector<Diagnostic>& diagnostics) {
    int count = 0;
    for (const Diagnostic& diagnostic : diagnostics) {
      if (!shown_.insert(render(diagnostic)).second) continue;
      complain(diagnostic);
      ++count;
    }
    return count;
  }

  std::vector<std::string> files_;
  RuleFlags shared_;
  std::set<std::string> shown_;
  int errors_ = 0;
  int warnings_ = 0;
};

}  // namespace fusible::cli
