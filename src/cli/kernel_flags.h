#pragma once

#include <string>
#include <vector>

#include "cli/model_flags.h"

namespace fusible::cli {

/// What a command that compiles kernels takes besides `ModelFlags`.
struct KernelFlags {
  std::vector<std::string> link;
  std::string folder;
  bool tune = false;

  /// Only a command that runs kernels can take them from a folder.
  void declare(Flags& flags, bool runs_kernels = true);
  /// Loads the job, which shows its compiles on a terminal, and says so if it falls back to the CPU.
  [[nodiscard]] Job load(const ModelFlags& model) const;
};

/// For `KernelOptions::progress`: a line on standard error for each kernel, or on a terminal one that is redrawn.
void show_progress(std::size_t done, std::size_t total, std::string_view name);

}  // namespace fusible::cli
