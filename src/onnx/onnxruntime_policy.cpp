#include "onnx/onnxruntime_policy.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/primitives.h"
#include "lang/program.h"
#include "lang/region_policy.h"

namespace fusible::onnx {
namespace {

constexpr std::string_view has_faster_softmax = "ONNX Runtime's own softmax is faster";
constexpr std::string_view merges_quantisers =
    "ONNX Runtime merges quantisers with their neighbours, to compute on integers";

const std::map<std::string_view, std::string_view> operators_left_to_onnxruntime{
    {"onnx::Softmax", has_faster_softmax},
    {"onnx::LogSoftmax", has_faster_softmax},
    {"onnx::QuantizeLinear", merges_quantisers},
    {"onnx::DequantizeLinear", merges_quantisers},
    {"onnx::DynamicQuantizeLinear", merges_quantisers},
};

std::string_view host_operator(const Graph& graph, const Node& node) {
  return node.source ? std::string_view(graph[node.source].op) : "";
}

/// Whether an image comes from a convolution through a few pointwise steps, such as a batch norm and a residual add.
bool follows_convolution(const Graph& graph, ValueId value, int steps = 8) {
  const Node* node = graph.producer(value);
  if (node == nullptr || !graph.type(value).is_known() || graph.type(value).rank() != 4) return false;
  if (host_operator(graph, *node) == "onnx::Conv") return true;
  return steps > 0 && info(node->primitive).family == Family::pointwise &&
         std::ranges::any_of(node->inputs, [&](ValueId input) { return follows_convolution(graph, input, steps - 1); });
}

std::optional<std::string> why_onnxruntime_is_faster(const Graph& graph, const Node& region) {
  for (const Node& member : region.region->nodes) {
    if (member.primitive == Primitive::matmul) return "ONNX Runtime's own matmul is faster";
    const auto left = operators_left_to_onnxruntime.find(host_operator(graph, member));
    if (left != operators_left_to_onnxruntime.end()) return std::string(left->second);
  }
  if (std::ranges::any_of(region.inputs, [&](ValueId input) { return follows_convolution(graph, input); })) {
    return "ONNX Runtime merges it into the convolution before it, whose blocked layout a kernel cannot read";
  }
  return std::nullopt;
}

}  // namespace

void defer_to_onnxruntime(RewriteOptions& options, const RuleSet& rules) {
  RegionCheck& check = options.check_region.target<PolicyCheck>()->check;
  check = [rules, target_check = std::move(check)](const Graph& graph, const Node& region) {
    const auto is_users = [&](const Rule& rule) { return rule.name == region.region->rule && !rule.is_standard; };
    std::optional<std::string> reason;
    if (std::ranges::none_of(rules.program().rules, is_users)) reason = why_onnxruntime_is_faster(graph, region);
    return reason ? reason : target_check(graph, region);
  };
}

}  // namespace fusible::onnx
