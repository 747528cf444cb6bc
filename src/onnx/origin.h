#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <onnx/onnx_pb.h>

#include "fusible/datum.h"
#include "fusible/graph.h"
#include "onnx/operator_name.h"
#include "onnx/proto.h"

namespace fusible::onnx {

/// Before this version every initializer had to be an input too, and was a constant all the same.
constexpr std::int64_t first_ir_with_defaults = 4;

/// A node of the file, and what its names meant once the graph was loaded.
struct Step {
  const pb::NodeProto* proto = nullptr;
  std::vector<ValueId> inputs;  // its own, then those that its subgraphs capture
  std::vector<ValueId> outputs;
  /// The live values that were made for it, constants aside: `outputs` unless they were there, and those in between.
  std::vector<ValueId> made;
  /// If it is from the body of a local function, the step of the main graph that calls it. That step comes later.
  std::optional<std::size_t> call;
  bool has_effects = false;
  std::size_t scope = 0;
  std::vector<std::size_t> bodies;  // the scopes of those of its subgraphs that were read. Their steps come earlier
};

struct StepOutput {
  std::size_t step = 0;
  std::size_t slot = 0;
  bool operator==(const StepOutput&) const = default;
};

/// The main graph, or a body in it: see bodies.h. Two of them may use one name for different values.
struct Scope {
  const pb::GraphProto* proto = nullptr;
  std::unordered_map<std::string_view, StepOutput> writers;  // of each name that is no input or initializer
  // The rest is for a body.
  int attribute = 0;                // its position among those of its operator
  NodeId entry;                     // none if it reads only constants
  std::vector<std::string> copied;  // the constants that it captures
  std::vector<ValueId> outputs;
  std::size_t first_value = 0;  // its values and those of its own bodies, as it was loaded
  std::size_t end_value = 0;
};

struct InputAxis {
  ValueId input;
  int axis = 0;
};
using SizeAxes = std::map<std::string, InputAxis>;  // by symbol

/// The file, which the loaders of its weights share.
struct ModelFile {
  std::filesystem::path path;
  google::protobuf::Arena arena;
  pb::ModelProto* model = google::protobuf::Arena::Create<pb::ModelProto>(&arena);
  // For a session of ONNX Runtime: see runtime_weights.h.
  std::map<const pb::TensorProto*, std::shared_ptr<const TensorLoader>> supplied;
  std::set<std::string> replaced;
};

}  // namespace fusible::onnx

namespace fusible {

struct OnnxOrigin {
  std::shared_ptr<const onnx::ModelFile> file;
  onnx::Opsets opsets;                    // the model's and its functions'
  std::deque<::onnx::NodeProto> inlined;  // the bodies of calls, renamed
  std::vector<onnx::Step> steps;          // in order
  std::vector<onnx::Scope> scopes;        // the main graph first, and a body before its own
  /// By value: the first step that made it. Values past the end came from a rewrite.
  std::vector<std::optional<onnx::StepOutput>> definitions;
  std::size_t node_slots = 0;   // later nodes came from a rewrite
  std::vector<ValueId> wiring;  // of the graph as it was loaded
  onnx::SizeAxes size_axes;     // the axis that the model itself measures, of those that have the size
};

}  // namespace fusible
