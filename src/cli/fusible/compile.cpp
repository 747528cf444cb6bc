#include <fmt/format.h>

#include "cli/console.h"
#include "cli/kernel_flags.h"
#include "cli/table.h"

namespace fusible::cli {
namespace {

std::string kernels_table(const std::vector<KernelSummary>& kernels) {
  if (kernels.empty()) return "No rule fused anything, so there is no kernel to compile.\n";
  std::vector<Row> rows;
  for (const KernelSummary& kernel : kernels) {
    rows.push_back({kernel.name, kernel.target, std::to_string(kernel.uses), std::to_string(kernel.launches),
                    std::to_string(kernel.threads), kernel.registers > 0 ? std::to_string(kernel.registers) : "-",
                    bytes_text(kernel.shared_bytes), bytes_text(kernel.spilled_bytes),
                    kernel.cached ? "cached" : fmt::format("{:.3f} s", kernel.seconds)});
  }
  return table({"kernel", "target", "uses", "launches", "threads", "registers", "shared", "spilled", "compile"},
               "<<>>>>>>>", rows);
}

class Compile final : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {"compile",
            Topic::models,
            "Write each kernel's source, assembly, binary, metadata and C launcher",
            {"fusible compile model.onnx --target sm_90 -o kernels",
             "fusible compile kernels/NAME.cu --link helpers.cu   # after editing it"}};
  }

  void declare(Flags& flags) override {
    flags.add({"-o,--output", &output_, "DIR", "The folder to write. An edited stage file stays in its own"});
    model_.declare(flags);
    kernels_.declare(flags, /*runs_kernels=*/false);
  }

  Status run() override {
    if (is_stage_file(model_.model)) {
      const ResumeOptions options{model_.target, {kernels_.link.begin(), kernels_.link.end()}, output_};
      say(kernels_table({resume_kernel(model_.model, options)}));
      return Status::done;
    }
    if (output_.empty()) throw Error("compile needs -o DIR, the folder for the kernels");
    Job job = kernels_.load(model_);
    job.kernels.progress = show_progress;
    say(kernels_table(write_kernels(job.rewrite().graph, job.kernels, output_)));
    return Status::done;
  }

 private:
  ModelFlags model_;
  KernelFlags kernels_;
  std::string output_;
};

const Registered<Compile> compile_command;

}  // namespace
}  // namespace fusible::cli
