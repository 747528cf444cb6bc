#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "fusible/onnx.h"
#include "onnx/export.h"

// The options of an ONNX Runtime session may replace a model's weights, or supply its external data. They cannot be
// read back, so the runtime is asked through a probe: a model with no nodes, whose outputs are the weights.
namespace fusible::onnx {

struct ModelFile;

/// A session of the probe, made with those options.
struct ProbeSession {
  std::set<std::string> replaced;  // by `AddInitializer`
  /// Throws unless the output has the element type and the shape of `into`.
  std::function<void(const std::string& name, Tensor& into)> read;
};
using ProbeLoader = std::function<ProbeSession(const ModelInMemory& probe)>;

/// Reads the model with the weights that the runtime will have. `bytes`, if given, stand for the file's.
OnnxModel load_for_runtime(const RuleSet& rules, const std::filesystem::path& file,
                           std::optional<std::string_view> bytes, const ProbeLoader& load_probe);

/// Overwrites the weights in the file that are replaced. The main graph's external ones are read from the runtime.
void adopt_runtime_weights(ModelFile& file, const ProbeLoader& load_probe);

/// Makes `saved`, the export of `model`, load with those options and use what they supply.
void keep_runtime_weights(const OnnxModel& model, pb::ModelProto& saved);

}  // namespace fusible::onnx
