#include "cli/console.h"
#include "cli/model_flags.h"
#include "fusible/explain.h"

namespace fusible::cli {
namespace {

class Suggest final : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {"suggest",
            Topic::rules,
            "Print the unfused chains that move most bytes, as rules with tests",
            {"pattern-debug suggest model.onnx --dim tokens=512 > more.fuse"}};
  }

  void declare(Flags& flags) override {
    flags.add({"--limit", &limit_, "N", "Print at most N rules; 0 for all (default 5)"});
    flags.add({"--json", &json_, "", "Print JSON"});
    model_.declare(flags);
  }

  Status run() override {
    const auto limit = static_cast<std::size_t>(parse_count("--limit", limit_));
    const Job job = model_.load();
    const Suggestions found =
        blaming(model_.model, [&] { return suggest(job.model.graph, job.rules, job.options, limit); });
    say(json_ ? to_json(found) : to_text(found));
    return Status::done;
  }

 private:
  ModelFlags model_;
  std::string limit_ = "5";
  bool json_ = false;
};

const Registered<Suggest> suggest_command;

}  // namespace
}  // namespace fusible::cli
