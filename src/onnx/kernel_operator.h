#pragma once

#include <cstdint>
#include <string_view>

#include "fusible/graph.h"

// A region as a node that ONNX Runtime runs through the custom-operator library in src/onnxruntime.
namespace fusible::onnx {

namespace kernel_operator {

/// A runtime that lacks the library names the domain in its error, so the domain names the library.
constexpr const char* domain = "libfusible_onnxruntime";
constexpr const char* op_type = "Region";
constexpr std::string_view name = "libfusible_onnxruntime::Region";

/// It is an attribute, since a custom operator is not told the opset of its domain.
constexpr std::int64_t format = 1;

constexpr const char* format_attribute = "format";
constexpr const char* region_attribute = "region";      // a `.fuse` graph with the node's inputs and outputs
constexpr const char* numerics_attribute = "numerics";  // "fast" or "exact"

}  // namespace kernel_operator

/// Puts that operator in place of each region. Equal regions get equal text. A region stays if it has a type that
/// custom operators cannot take, or if it reads only weights: the runtime then works it out once, when it loads the
/// model.
Graph with_kernel_operators(Graph graph, bool is_exact);

}  // namespace fusible::onnx
