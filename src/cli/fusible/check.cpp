#include <fmt/format.h>

#include "cli/fusible/rule_files.h"
#include "support/text.h"

namespace fusible::cli {
namespace {

class CheckCommand : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {"check", Topic::rules, "Report all errors and warnings of rule files", {"fusible check mine.fuse"}};
  }

  void declare(Flags& flags) override {
    files_.declare(flags);
    flags.add({"--strict", &is_strict_, "", "Exit with 1 if there is a warning"});
  }

  Status run() override {
    for (const std::string& file : files_.files()) files_.load(file);
    if (files_.errors() > 0) return Status::bad_input;
    say(fmt::format("{} checked{}\n", counted(files_.files().size(), "file"),
                    files_.warnings() > 0 ? ", " + counted(files_.warnings(), "warning") : ""));
    return is_strict_ && files_.warnings() > 0 ? Status::check_failed : Status::done;
  }

 private:
  RuleFiles files_;
  bool is_strict_ = false;
};

const Registered<CheckCommand> check_command;

}  // namespace
}  // namespace fusible::cli
