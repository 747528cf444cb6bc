#include "cli/command.h"

int main(int argc, char** argv) {
  return fusible::cli::run_program(
      {.name = "fusible",
       .summary = "Finds fusions in a model by rules written as text, and generates kernels for them.",
       .examples = {"fusible rewrite model.onnx -o fused.onnx", "fusible verify model.onnx -p mine.fuse",
                    "fusible compile model.onnx --target sm_90 -o kernels"}},
      argc, argv);
}
