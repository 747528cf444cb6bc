#include "onnx/runtime_weights.h"

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "onnx/element_type.h"
#include "onnx/external_data.h"
#include "onnx/origin.h"
#include "onnx/tensor_proto.h"
#include "onnx/traversal.h"
#include "onnx/types.h"
#include "onnx/weight_folding.h"

namespace fusible::onnx {
namespace {

/// What the runtime holds as an initializer, which a `Constant` node's tensor becomes too.
struct Initializer {
  std::string name;
  pb::TensorProto* tensor = nullptr;
  bool is_supplied = false;  // external and in the main graph, so the options may hold its data, and no file
};

void find_initializers(pb::GraphProto& graph, bool is_main, std::vector<Initializer>& found) {
  const auto add = [&](const std::string& name, pb::TensorProto& tensor) {
    if (!name.empty()) found.push_back({name, &tensor, is_main && is_external(tensor)});
  };
  for (pb::TensorProto& tensor : *graph.mutable_initializer()) add(tensor.name(), tensor);
  std::vector<pb::GraphProto*> bodies;
  for (pb::NodeProto& node : *graph.mutable_node()) {
    const bool is_constant = operator_name(node.domain(), node.op_type()) == "onnx::Constant";
    for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
      if (is_constant && attribute.has_t() && node.output_size() == 1) add(node.output(0), *attribute.mutable_t());
      if (attribute.has_g()) bodies.push_back(attribute.mutable_g());
    }
  }
  for (pb::GraphProto* body : bodies) find_initializers(*body, /*is_main=*/false, found);
}

/// Those of the main graph come first.
std::vector<Initializer> initializers_of(pb::ModelProto& model) {
  std::vector<Initializer> found;
  find_initializers(*model.mutable_graph(), /*is_main=*/true, found);
  return found;
}

/// An empty tensor stands in for each one that the file holds, so that the probe costs no copy of the weights.
ModelInMemory probe_of(const ModelFile& file, const std::vector<Initializer>& initializers) {
  pb::ModelProto probe;
  probe.set_ir_version(std::max(file.model->ir_version(), first_ir_with_defaults));
  *probe.mutable_opset_import() = file.model->opset_import();
  pb::GraphProto& graph = *probe.mutable_graph();
  graph.set_name("probe");
  std::set<std::string> names;
  for (const Initializer& each : initializers) {
    const bool is_readable = dtype_of_code(each.tensor->data_type()) != DType::unknown;
    if (!(is_readable || each.is_supplied) || !names.insert(each.name).second) continue;
    pb::TensorProto& tensor = *graph.add_initializer();
    if (each.is_supplied) {
      tensor = *each.tensor;
    } else {
      tensor.set_data_type(each.tensor->data_type());
      tensor.add_dims(0);
    }
    tensor.set_name(each.name);
    pb::ValueInfoProto& output = *graph.add_output();
    output.set_name(each.name);
    output.mutable_type()->mutable_tensor_type()->set_elem_type(tensor.data_type());
  }
  std::filesystem::path folder = resolve_locations(probe, file);
  return {probe.SerializeAsString(), std::move(folder)};
}

}  // namespace

void adopt_runtime_weights(ModelFile& file, const ProbeLoader& load_probe) {
  const std::vector<Initializer> initializers = initializers_of(*file.model);
  if (initializers.empty()) return;
  const auto session = std::make_shared<const ProbeSession>(load_probe(probe_of(file, initializers)));
  file.replaced = session->replaced;
  for (const auto& [name, proto, is_supplied] : initializers) {
    if (!is_supplied && !file.replaced.contains(name)) continue;
    const TensorType type = declared_type(*proto);
    if (type.dtype == DType::unknown) continue;
    std::ignore = type.bytes();  // throws if the size overflows
    const auto read = [session, name, proto, dtype = type.dtype] {
      Tensor tensor(dtype, {proto->dims().begin(), proto->dims().end()});
      session->read(name, tensor);
      return tensor;
    };
    if (is_supplied) {
      file.supplied.emplace(proto, std::make_shared<const TensorLoader>(read));
    } else {
      const Tensor tensor = read();
      proto->Clear();
      proto->set_name(name);
      write_tensor(tensor, *proto);
    }
  }
}

void keep_runtime_weights(const OnnxModel& model, pb::ModelProto& saved) {
  if (!model.origin || model.origin->file->supplied.empty()) return;
  const ModelFile& file = *model.origin->file;
  pb::GraphProto& graph = *saved.mutable_graph();
  std::set<std::string> kept;
  for (const Initializer& each : initializers_of(saved)) {
    if (each.is_supplied) kept.insert(each.name);
  }
  std::set<std::string> inputs;
  for (const pb::ValueInfoProto& input : graph.input()) inputs.insert(input.name());
  UniqueNames names;
  names.reserve(graph);
  const std::set<std::string> unfolded = WeightFolding(model.graph, *model.origin, small_tensor_bytes).weights_left();
  for (const auto& [name, proto, is_supplied] : initializers_of(*file.model)) {
    if (!is_supplied) continue;
    if (!kept.contains(name)) {
      // The runtime refuses options that supply a tensor which no node reads.
      (*graph.add_initializer() = *proto).set_name(name);
      pb::NodeProto& reader = *graph.add_node();
      reader.set_op_type("Shape");
      reader.add_input(name);
      reader.add_output(names.make(name + "_unused"));
    } else if (file.replaced.contains(name) && unfolded.contains(name) && !inputs.contains(name)) {
      // The runtime would fold a rewrite's nodes with the file's values. It folds nothing that reads an input.
      pb::ValueInfoProto& input = *graph.add_input();
      input.set_name(name);
      write_type(declared_type(*proto), *input.mutable_type());
    }
  }
}

}  // namespace fusible::onnx
