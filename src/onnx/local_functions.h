#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "onnx/origin.h"
#include "onnx/traversal.h"

namespace fusible::onnx {

/// Turns calls of a model's own functions into their nodes, so that rules see through them.
class LocalFunctions {
 public:
  /// Adds the opsets that only functions import to the origin's.
  explicit LocalFunctions(OnnxOrigin& origin);

  /// Null unless the node calls a function that can be inlined: one with no subgraph, and in the model's opsets.
  [[nodiscard]] const pb::FunctionProto* find(const pb::NodeProto& call) const;

  /// The body over the call's names, with its attributes filled in and other names unique. The origin owns the nodes.
  std::vector<const pb::NodeProto*> expand(const pb::NodeProto& call, const pb::FunctionProto& function);

 private:
  /// With the bodies of its own calls. Throws `Error` if those nest too deep, as they do if it is recursive.
  std::size_t expanded_size(const pb::FunctionProto& function, int depth);

  OnnxOrigin& origin_;
  std::map<std::string, const pb::FunctionProto*> functions_;
  std::map<std::pair<const pb::FunctionProto*, int>, std::size_t> sizes_;
  UniqueNames names_;
};

}  // namespace fusible::onnx
