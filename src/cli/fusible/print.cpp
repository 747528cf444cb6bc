#include "cli/console.h"
#include "cli/model_flags.h"
#include "fusible/graph_text.h"

namespace fusible::cli {
namespace {

class Print final : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {"print",
            Topic::models,
            "Print the graph as rules see it",
            {"fusible print model.onnx", "fusible print model.onnx --rewritten --dim tokens=512"}};
  }

  void declare(Flags& flags) override {
    flags.add({"--rewritten", &rewritten_, "", "Print it after the pipeline, with its regions"});
    model_.declare(flags);
  }

  Status run() override {
    const Job job = model_.load();
    say(rewritten_ ? to_text(job.rewrite().graph) : to_text(job.model.graph));
    return Status::done;
  }

 private:
  ModelFlags model_;
  bool rewritten_ = false;
};

const Registered<Print> print_command;

}  // namespace
}  // namespace fusible::cli
