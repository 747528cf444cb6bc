#include "cli/command.h"

int main(int argc, char** argv) {
  return fusible::cli::run_program(
      {.name = "pattern-debug",
       .summary = "Says why a rule did or did not fire, and proposes rules.",
       .examples = {"pattern-debug why model.onnx -p mine.fuse", "pattern-debug trace model.onnx --rule my_rule",
                    "pattern-debug suggest model.onnx"}},
      argc, argv);
}
