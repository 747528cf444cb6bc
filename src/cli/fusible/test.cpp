#include <filesystem>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "cli/fusible/rule_files.h"
#include "rewrite/run_test.h"
#include "support/text.h"

namespace fusible::cli {
namespace {

class TestCommand : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {"test",
            Topic::rules,
            "Run the `test` blocks of rule files and of what they import",
            {"fusible test mine.fuse", "fusible test mine.fuse --only sigmoid"}};
  }

  void declare(Flags& flags) override {
    files_.declare(flags);
    flags.add({"--only", &only_, "TEXT", "Run the tests whose names hold this text"});
  }

  Status run() override {
    for (const std::string& file : files_.files()) {
      const auto program = files_.load(file);
      if (!program) continue;
      const RuleSet rules(program);
      for (const auto& test : program->tests) run_once(rules, *test);
    }
    if (files_.errors() > 0) return Status::bad_input;
    if (done_.empty() && !only_.empty()) throw Error(fmt::format("no test has {} in its name", quote(only_)));
    say(fmt::format("{} passed, {} failed\n", done_.size() - failed_, failed_));
    return failed_ > 0 ? Status::check_failed : Status::done;
  }

 private:
  void run_once(const RuleSet& rules, const TestCase& test) {
    const ast::Name& name = test.source->name;
    if (name.text.find(only_) == std::string::npos) return;
    if (!done_.emplace(std::filesystem::weakly_canonical(name.span.file->path), name.span.begin).second) return;
    const std::vector<Diagnostic> failures = run_test(rules, test);
    say(fmt::format("{} {}\n", failures.empty() ? paint("ok  ", Colour::green) : paint("FAIL", Colour::red),
                    printable(name.text)));
    for (const Diagnostic& failure : failures) complain(failure);
    failed_ += failures.empty() ? 0 : 1;
  }

  RuleFiles files_;
  std::string only_;
  std::set<std::pair<std::filesystem::path, std::uint32_t>> done_;
  std::size_t failed_ = 0;
};

const Registered<TestCommand> test_command;

}  // namespace
}  // namespace fusible::cli
