#pragma once

#include "onnx/node_writer.h"
#include "onnx/origin.h"
#include "onnx/weight_folding.h"

namespace fusible::onnx {

/// The attribute of a call that lists the nodes which it stands for.
constexpr const char* replaced_nodes_attribute = "replaces";
NodeWriter::Names replaced_names(const Graph& graph, const Region& region);

struct RegionFunction {
  /// It has no name yet. Nothing in it tells one region from another of the same form.
  pb::FunctionProto function;
  NodeWriter::Names arguments;  // in the caller's names
};

/// Constants go inside. Weights, folded ones too, and symbolic sizes come from `caller`, as further inputs.
RegionFunction write_function(const Node& region, const OnnxOrigin& origin, const WeightFolding& folding,
                              NodeWriter& caller);

}  // namespace fusible::onnx
