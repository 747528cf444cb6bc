#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "cli/command.h"
#include "cli/console.h"
#include "support/files.h"
#include "support/text.h"
#include "syntax/format.h"
#include "syntax/parse.h"

namespace fusible::cli {
namespace {

class FmtCommand : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {"fmt", Topic::rules, "Format rule files in place", {"fusible fmt mine.fuse", "fusible fmt --check *.fuse"}};
  }

  void declare(Flags& flags) override {
    flags.add({.names = "RULES",
               .into = &files_,
               .help = "The .fuse files; - formats standard input to standard output",
               .required = true});
    flags.add({"--check", &only_checks_, "", "Change nothing, and exit with 1 if a file is not formatted"});
  }

  Status run() override {
    Status worst = Status::done;
    for (const std::string& file : files_) {
      try {
        worst = std::max(worst, format(file));
      } catch (const Error& error) {
        complain(error);
        worst = Status::bad_input;
      }
    }
    return worst;
  }

 private:
  [[nodiscard]] Status format(const std::string& file) const {
    const bool is_piped = file == "-";
    const std::string before = read_text(is_piped ? "/dev/stdin" : file);
    const std::string after = formatted(is_piped ? "<stdin>" : file, before);
    if (is_piped && !only_checks_) {
      say(after);
    } else if (after != before) {
      if (!only_checks_) write_file(std::filesystem::canonical(file), after);
      say(fmt::format("{} {}\n", only_checks_ ? "would format" : "formatted", printable(file)));
    }
    return only_checks_ && after != before ? Status::check_failed : Status::done;
  }

  std::vector<std::string> files_;
  bool only_checks_ = false;
};

const Registered<FmtCommand> fmt_command;

}  // namespace
}  // namespace fusible::cli
