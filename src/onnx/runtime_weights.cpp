#include "onnx/runtime_weights.h"

#include <algorithm>
#include <functional>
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
  /// Set for a sparse one, whose `tensor` has only the values. Puts a dense tensor with no data in its place.
  std::function<pb::TensorProto*()> make_dense = nullptr;
};

void describe_as_dense(const pb::SparseTensorProto& sparse, pb::TensorProto& dense) {
  dense.set_data_type(sparse.values().data_type());
  *dense.mutable_dims() = sparse.dims();
}

pb::TensorProto* make_dense(pb::GraphProto& graph, const pb::SparseTensorProto& sparse) {
  pb::TensorProto* dense = graph.add_initializer();
  describe_as_dense(sparse, *dense);
  auto& all = *graph.mutable_sparse_initializer();
  all.erase(std::ranges::find_if(all, [&](const pb::SparseTensorProto& each) { return &each == &sparse; }));
  return dense;
}

/// Makes a `Constant` node's attribute the tensor `value`, unless it has strings. A sparse one loses its data.
pb::TensorProto* make_tensor(pb::AttributeProto& attribute) {
  pb::TensorProto tensor;
  switch (attribute.type()) {
    case pb::AttributeProto::FLOAT:
      tensor.set_data_type(pb::TensorProto::FLOAT);
      tensor.add_float_data(attribute.f());
      break;
    case pb::AttributeProto::FLOATS:
      tensor.set_data_type(pb::TensorProto::FLOAT);
      tensor.add_dims(attribute.floats_size());
      *tensor.mutable_float_data() = attribute.floats();
      break;
    case pb::AttributeProto::INT:
      tensor.set_data_type(pb::TensorProto::INT64);
      tensor.add_int64_data(attribute.i());
      break;
    case pb::AttributeProto::INTS:
      tensor.set_data_type(pb::TensorProto::INT64);
      tensor.add_dims(attribute.ints_size());
      *tensor.mutable_int64_data() = attribute.ints();
      break;
    case pb::AttributeProto::SPARSE_TENSOR:
      describe_as_dense(attribute.sparse_tensor(), tensor);
      break;
    default:
      return attribute.has_t() ? attribute.mutable_t() : nullptr;
  }
  attribute.Clear();
  attribute.set_name("value");
  attribute.set_type(pb::AttributeProto::TENSOR);
  *attribute.mutable_t() = std::move(tensor);
  return attribute.mutable_t();
}

void find_initializers(pb::GraphProto& graph, bool is_main, std::vector<Initializer>& found) {
  const auto add = [&](const std::string& name, pb::TensorProto& tensor) {
    if (!name.empty()) found.push_back({name, &tensor, is_main && is_external(tensor)});
  };
  const auto add_sparse = [&](const std::string& name, pb::SparseTensorProto& sparse, auto densify) {
    if (!name.empty()) found.push_back({.name = name, .tensor = sparse.mutable_values(), .make_dense = densify});
  };
  for (pb::TensorProto& tensor : *graph.mutable_initializer()) add(tensor.name(), tensor);
  for (pb::SparseTensorProto& sparse : *graph.mutable_sparse_initializer())
    add_sparse(sparse.values().name(), sparse, [&graph, &sparse] { return make_dense(graph, sparse); });
  std::vector<pb::GraphProto*> bodies;
  for (pb::NodeProto& node : *graph.mutable_node()) {
    const bool is_constant = operator_name(node.domain(), node.op_type()) == "onnx::Constant" &&
                             node.output_size() == 1 && node.attribute_size() == 1;
    for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
      if (is_constant && attribute.type() == pb::AttributeProto::SPARSE_TENSOR) {
        add_sparse(node.output(0), *attribute.mutable_sparse_tensor(), [&attribute] { return make_tensor(attribute); });
      } else if (pb::TensorProto* tensor = is_constant ? make_tensor(attribute) : nullptr) {
        add(node.output(0), *tensor);
      }
      if (attribute.has_g()) bodies.push_back(attribute.mutable_g());
    }
  }
  for (pb::GraphProto* body : bodies) find_initializers(*body, /*is_main=*/false, found);
}

/// Those of the main graph come first. A `Constant` node that lists numbers is given a tensor instead.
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
  for (const auto& [name, stored, is_supplied, densify] : initializers) {
    if (!is_supplied && !file.replaced.contains(name)) continue;
    if (declared_type(*stored).dtype == DType::unknown) continue;
    pb::TensorProto* proto = densify ? densify() : stored;
    const TensorType type = declared_type(*proto);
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
  // `keep_runtime_weights` may make a weight an input's default, which an older model cannot have.
  if (!file.supplied.empty()) raise_ir_version(first_ir_with_defaults, file.model->graph(), *file.model);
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
  for (const auto& [name, proto, is_supplied, densify] : initializers_of(*file.model)) {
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
