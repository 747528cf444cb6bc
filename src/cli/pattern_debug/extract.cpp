#include <ranges>

#include "cli/console.h"
#include "cli/model_flags.h"
#include "fusible/explain.h"

namespace fusible::cli {
namespace {

std::vector<std::string> split_at_commas(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (const auto name : std::views::split(list, ',')) names.emplace_back(name.begin(), name.end());
  }
  return names;
}

class Extract final : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {"extract",
            Topic::rules,
            "Print a part of a model as a rule with a test",
            {"pattern-debug extract model.onnx --from gate,up --to mul_7 --name my_gate > mine.fuse"}};
  }

  void declare(Flags& flags) override {
    flags.add({"--from", &options_.from, "A,B", "The values or nodes after which the part begins"});
    flags.add({"--to", &options_.to, "C,D", "The values or nodes with which it ends", true});
    flags.add({"--name", &options_.name, "NAME", "The rule's name"});
    model_.declare(flags);
  }

  Status run() override {
    options_.from = split_at_commas(options_.from);
    options_.to = split_at_commas(options_.to);
    const Job job = model_.load();
    say(blaming(model_.model, [&] { return extract(job.model.graph, job.rules, options_); }));
    return Status::done;
  }

 private:
  ModelFlags model_;
  ExtractOptions options_;
};

const Registered<Extract> extract_command;

}  // namespace
}  // namespace fusible::cli
