#include "onnx/export.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <set>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "onnx/changes.h"
#include "onnx/element_type.h"
#include "onnx/graph_writer.h"
#include "onnx/tensor_proto.h"
#include "onnx/types.h"
#include "support/text.h"

namespace fusible::onnx {
namespace {

constexpr std::int64_t first_ir_with_functions = 8;

/// Opsets 23 and 24 each brought a type, and an IR version with it.
std::int64_t ir_version_of(int opset) { return std::max(10, opset - 12); }

void describe(const std::string& name, const TensorType& type, pb::ValueInfoProto& info) {
  if (!type.is_known()) throw Error(fmt::format("ONNX needs the type and rank of {}", quote(name)));
  info.set_name(name);
  write_type(type, *info.mutable_type());
}

/// A file with the graph's inputs and outputs, and no nodes.
OnnxOrigin blank_origin(const Graph& graph) {
  int opset = usual_opset;
  for (ValueId value{0}; value.index < graph.value_slots(); ++value.index) {
    opset = std::max(opset, first_opset(graph.type(value).dtype));
  }
  const auto file = std::make_shared<ModelFile>();
  file->model->set_ir_version(ir_version_of(opset));
  file->model->set_producer_name("fusible");
  file->model->add_opset_import()->set_version(opset);
  pb::GraphProto& proto = *file->model->mutable_graph();
  proto.set_name(graph.name.empty() ? "graph" : graph.name);
  for (const GraphInput& input : graph.inputs()) {
    describe(graph[input.value].name, graph.type(input.value), *proto.add_input());
    if (!input.fallback || !*input.fallback) continue;
    write_tensor((*input.fallback)(), *proto.add_initializer());
    proto.mutable_initializer()->rbegin()->set_name(graph[input.value].name);
  }
  for (const GraphOutput& output : graph.outputs())
    describe(output.name, graph.type(output.value), *proto.add_output());
  return {.file = file, .opsets = {{"", opset}}, .scopes = {{.proto = &proto}}};
}

/// All but what `write_graph` adds.
void copy_frame(const pb::ModelProto& from, pb::ModelProto& into) {
  into.set_ir_version(from.ir_version());
  if (from.has_producer_name()) into.set_producer_name(from.producer_name());
  if (from.has_producer_version()) into.set_producer_version(from.producer_version());
  if (from.has_domain()) into.set_domain(from.domain());
  if (from.has_model_version()) into.set_model_version(from.model_version());
  if (from.has_doc_string()) into.set_doc_string(from.doc_string());
  *into.mutable_opset_import() = from.opset_import();
  *into.mutable_metadata_props() = from.metadata_props();
  *into.mutable_training_info() = from.training_info();
  *into.mutable_functions() = from.functions();
  *into.mutable_configuration() = from.configuration();
  pb::GraphProto& graph = *into.mutable_graph();
  graph.set_name(from.graph().name());
  if (from.graph().has_doc_string()) graph.set_doc_string(from.graph().doc_string());
  *graph.mutable_input() = from.graph().input();
  *graph.mutable_output() = from.graph().output();
  *graph.mutable_metadata_props() = from.graph().metadata_props();
}

/// Once a size is fixed, the model is right for that size alone.
void state_fixed_sizes(const Graph& graph, pb::GraphProto& proto) {
  for (const GraphInput& input : graph.inputs()) {
    const auto info = std::ranges::find(*proto.mutable_input(), graph[input.value].name, &pb::ValueInfoProto::name);
    if (info == proto.mutable_input()->end() || !graph.type(input.value).shape) continue;
    auto& dims = *info->mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (const auto fixed = graph.type(input.value).dim(axis).constant()) dims[axis].set_dim_value(*fixed);
    }
  }
}

void export_model(const Graph& graph, const OnnxOrigin& origin, pb::ModelProto& into, DataWriter* data) {
  // Writing a rewritten model anew could spell its shape arithmetic another way each time.
  if (origin.opsets.contains(region_domain) && graph.node_slots() == origin.node_slots &&
      wiring_of(graph) == origin.wiring) {
    into = *origin.file->model;
    state_fixed_sizes(graph, *into.mutable_graph());
    return;
  }
  copy_frame(*origin.file->model, into);
  state_fixed_sizes(graph, *into.mutable_graph());
  const auto is_region = [&](NodeId node) { return graph[node].primitive == Primitive::region; };
  const pb::GraphProto& original = origin.file->model->graph();
  if (std::ranges::any_of(graph.nodes(), is_region)) raise_ir_version(first_ir_with_functions, original, into);
  const bool is_split = has_external_data(*origin.file);
  const WeightFolding folding(graph, origin, is_split && data == nullptr ? small_tensor_bytes : INT64_MAX);
  if (into.ir_version() < first_ir_with_defaults && folding.folds_any())
    raise_ir_version(first_ir_with_defaults, original, into);
  write_graph(graph, origin, folding, is_split ? data : nullptr, into);
}

}  // namespace

void raise_ir_version(std::int64_t version, const pb::GraphProto& original, pb::ModelProto& model) {
  if (model.ir_version() < first_ir_with_defaults) {
    std::set<std::string_view> stored;
    for (const auto& tensor : original.initializer()) stored.insert(tensor.name());
    auto& inputs = *model.mutable_graph()->mutable_input();
    const auto is_given = [&](const pb::ValueInfoProto* input) { return !stored.contains(input->name()); };
    const auto kept = std::stable_partition(inputs.pointer_begin(), inputs.pointer_end(), is_given);
    inputs.erase(inputs.begin() + (kept - inputs.pointer_begin()), inputs.end());
  }
  model.set_ir_version(std::max(model.ir_version(), version));
}

void export_model(const OnnxModel& model, pb::ModelProto& into, DataWriter* data) {
  if (model.origin) {
    export_model(model.graph, *model.origin, into, data);
  } else {
    export_model(model.graph, blank_origin(model.graph), into, data);
  }
}

}  // namespace fusible::onnx
