#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/rule_flags.h"
#include "fusible/kernels.h"
#include "fusible/onnx.h"
#include "fusible/rewrite.h"

namespace fusible::cli {

/// A model with its sizes narrowed, and all that the flags say about rewriting it and about its kernels.
struct Job {
  RuleSet rules;
  OnnxModel model;
  RewriteOptions options;  // with the target's `check_region`
  KernelOptions kernels;
  SizeValues sizes;         // of the symbols that the flags fixed
  Report::Seconds seconds;  // of loading the rules and the model

  [[nodiscard]] RewriteResult rewrite() const { return fusible::rewrite(model.graph, rules, options); }
};

enum class Purpose : std::uint8_t { graph, kernels, onnxruntime };

/// MODEL, and the flags that every command on a model takes.
struct ModelFlags {
  std::string model;
  std::string inputs;      // `--inputs`, for a command that declares it
  bool evaluates = false;  // so each node needs a meaning, if only for these inputs
  RuleFlags rules;
  std::vector<std::string> dims;
  std::vector<std::string> assumptions;
  std::vector<std::string> settings;
  std::vector<std::string> disabled;
  std::string pipeline;
  std::string target;
  bool simulate = false;
  std::string numerics;  // these two are empty for what a dump recorded, or else the default
  std::string cores;

  bool operator==(const ModelFlags&) const = default;

  void declare(Flags& flags, bool needs_model = true);
  /// With no MODEL, the job's graph is empty.
  [[nodiscard]] Job load(Purpose purpose = Purpose::graph) const;
};

/// The two sides of a flag's `NAME=VALUE`. Throws `Error`, showing the `form` that the flag takes.
std::pair<std::string, std::string> split_setting(std::string_view flag, std::string_view text, std::string_view form);
/// A flag's whole number, which is not negative. Throws `Error`.
std::int64_t parse_count(std::string_view flag, std::string_view text);

}  // namespace fusible::cli
