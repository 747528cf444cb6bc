#include <iostream>

#include "cli/command.h"
#include "fusible/kernels.h"
#include "lsp/server.h"

namespace fusible::cli {
namespace {

class LspCommand : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {
        "lsp", Topic::rules, "Run the language server for an editor, on standard input and output", {"fusible lsp"}};
  }

  void declare(Flags& flags) override {
    flags.add({"--stdio", &uses_stdio_, "", "Changes nothing; some editors pass it"});
  }

  Status run() override {
    return lsp::serve(std::cin, std::cout, cache_summary().folder / "patterns") ? Status::done : Status::check_failed;
  }

 private:
  bool uses_stdio_ = false;
};

const Registered<LspCommand> lsp_command;

}  // namespace
}  // namespace fusible::cli
