#include "onnx/graph_writer.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <ranges>
#include <set>
#include <unordered_set>
#include <utility>

#include "onnx/attributes.h"
#include "onnx/changes.h"
#include "onnx/function_writer.h"
#include "onnx/kernel_operator.h"
#include "onnx/size_writer.h"
#include "onnx/tensor_proto.h"
#include "onnx/traversal.h"
#include "onnx/types.h"

namespace fusible::onnx {
namespace {

/// What the writers of the main graph and of its bodies share.
struct Writing {
  const Graph& graph;
  const OnnxOrigin& origin;
  const WeightFolding& folding;
  pb::ModelProto& model;
  Changes changes{graph, origin};
  UniqueNames names;
  UniqueNames function_names;
  std::map<std::pair<std::string, std::string>, std::string> functions;  // names, by rule and body
  std::map<ValueId, std::string> given_names;
  std::map<ValueId, std::size_t> places;
  std::map<std::size_t, std::pair<std::string, ValueId>> folded;  // by their identity

  void reserve_names() {
    names.reserve(origin.file->model->graph());
    names.reserve(model.graph());
    for (const pb::NodeProto& node : origin.inlined) names.reserve(node);
    for (const GraphOutput& output : graph.outputs()) names.reserve(output.name);
    for (const pb::FunctionProto& function : model.functions()) function_names.reserve(function.name());
  }

  [[nodiscard]] const std::string& original_name(StepOutput output) const {
    return origin.steps[output.step].proto->output(static_cast<int>(output.slot));
  }

  [[nodiscard]] std::vector<GraphOutput> outputs_of(std::size_t index) const {
    if (index == 0) return graph.outputs();
    const Scope& scope = origin.scopes[index];
    std::vector<GraphOutput> outputs;
    for (const auto& output : scope.proto->output())
      outputs.push_back({output.name(), graph.resolve(scope.outputs[outputs.size()])});
    return outputs;
  }

  /// Outputs keep their names, and a replacement takes the name and the place of what it replaced.
  void hand_on_names() {
    for (std::size_t scope = 0; scope < origin.scopes.size(); ++scope) {
      const std::vector<GraphOutput> outputs = outputs_of(scope);
      for (const GraphOutput& output : outputs) {
        if (graph[output.value].name == output.name) given_names.emplace(output.value, output.name);
      }
      for (const GraphOutput& output : outputs) given_names.emplace(output.value, output.name);
    }
    for (ValueId value{0}; value.index < origin.definitions.size(); ++value.index) {
      const std::optional<StepOutput> output = origin.definitions[value.index];
      if (output && !original_name(*output).empty() && !graph[value].replacement) {
        given_names.emplace(value, original_name(*output));
      }
    }
    for (ValueId value{0}; value.index < origin.definitions.size(); ++value.index) {
      const std::optional<StepOutput> output = origin.definitions[value.index];
      if (!output || original_name(*output).empty()) continue;
      given_names.emplace(graph.resolve(value), original_name(*output));
      places.emplace(graph.resolve(value), output->step);
    }
  }
};

/// Writes one scope. A computed value is written once, whichever nodes of the file were merged into it, and identities
/// are gone. Constants and shape arithmetic go by the file's names instead, so that they stay as they were written.
class GraphWriter final : public NodeWriter {
 public:
  /// `out` has the inputs and outputs already.
  GraphWriter(Writing& writing, std::size_t scope, pb::GraphProto& out)
      : NodeWriter(writing.graph, writing.origin.opsets),
        writing_(writing),
        origin_(writing.origin),
        changes_(writing.changes),
        index_(scope),
        scope_(origin_.scopes[scope]),
        original_(*scope_.proto),
        out_(out),
        sizes_(*this, origin_.size_axes),
        stored_(scope_.copied.begin(), scope_.copied.end()),
        written_steps_(origin_.steps.size()) {
    for (const auto& tensor : original_.initializer()) stored_.emplace(tensor.name());
    for (const auto& sparse : original_.sparse_initializer()) stored_.emplace(sparse.values().name());
  }

  void run() {
    set_place(origin_.steps.size());
    for (const auto& [output, value] : writing_.outputs_of(index_)) alias(output, operand(output, value));
    for (std::size_t index = 0; index < origin_.steps.size(); ++index) {
      const Step& step = origin_.steps[index];
      if (step.has_effects && step.scope == index_) schedule_step(step.call.value_or(index));
    }
    for (const NodeId id : graph().nodes()) {
      if (graph()[id].has_effects && id.index >= origin_.node_slots && changes_.scope_of(graph()[id]) == index_)
        schedule([this, id] { write_node(id); });
    }
    run_scheduled();
    take_nodes([&](pb::NodeProto&& node) { *out_.add_node() = std::move(node); });
    keep_what_is_named(out_);
    import_opsets(used_opsets());
  }

 private:
  /// An input of the graph or of the body, or a value that the body captures.
  [[nodiscard]] bool is_given(ValueId value) const {
    return !graph()[value].producer || graph()[value].producer == scope_.entry;
  }

  [[nodiscard]] bool goes_by_name(ValueId value) const {
    return is_generated(graph(), value) && !graph()[value].replacement && value.index < origin_.definitions.size();
  }

  [[nodiscard]] std::optional<StepOutput> definition(ValueId value) const {
    const std::optional<StepOutput> output = changes_.definition(value);
    return output && !writing_.folding.folds(value) ? std::optional(changes_.outermost(*output)) : std::nullopt;
  }

  /// Folded weights are initializers of the main graph, which bodies capture.
  std::string folded_name(ValueId value) {
    auto& [name, first] = writing_.folded[writing_.folding.identity(value)];
    if (name.empty()) {
      name = fresh_name(writing_.folding.stem(value) + "_folded");
      first = value;
    }
    return name;
  }

  std::string choose_name(ValueId value) override {
    const Value& held = graph()[value];
    if (is_given(value)) return held.name;
    if (writing_.folding.folds(value)) return folded_name(value);
    if (!goes_by_name(value)) {
      if (const auto given = writing_.given_names.find(value); given != writing_.given_names.end())
        return given->second;
    } else if (const std::optional<StepOutput> output = definition(value)) {
      return writing_.original_name(*output);
    } else if (is_stored(value)) {
      return held.name;
    }
    const Primitive primitive = graph()[held.producer].primitive;
    return fresh_name(held.name.empty() ? std::string(to_string(primitive)) : held.name);
  }

  [[nodiscard]] bool is_stored(ValueId value) const {
    return is_generated(graph(), value) && value.index < origin_.definitions.size() &&
           stored_.contains(graph()[value].name);
  }

  std::string fresh_name(const std::string& stem) override { return writing_.names.make(stem); }

  std::string symbolic_sizes(const Shape& elements) override { return sizes_.list(elements); }

  /// The name to read for what the file called `written`.
  std::string operand(const std::string& written, ValueId value) {
    if (!value) return "";
    if (goes_by_name(value)) {
      if (stored_.contains(written)) return written;
      const std::optional<StepOutput> writer = changes_.unchanged_writer(scope_, written);
      if (writer && origin_.steps[writer->step].outputs[writer->slot] == value) {
        schedule_step(changes_.outermost(*writer).step);
        return written;
      }
    }
    return name(graph().resolve(value));
  }

  /// Outputs and subgraphs need a value under a fixed name.
  void alias(const std::string& wanted, const std::string& actual) {
    if (wanted != actual && aliases_.insert(wanted).second) append("", "Identity", {actual}, {wanted});
  }

  void define(ValueId value) override {
    if (is_given(value) || is_stored(value) || writing_.folding.folds(value)) return;
    if (const std::optional<StepOutput> output = definition(value)) {
      write_step(output->step);
    } else {
      write_node(graph()[value].producer);
    }
  }

  void schedule_step(std::size_t step) {
    schedule([this, step] { write_step(step); });
  }

  std::string result_name(StepOutput output) {
    const ValueId value = origin_.steps[output.step].outputs[output.slot];
    const std::string& written = writing_.original_name(output);
    if (!value || (written.empty() && (graph()[value].use_count() == 0 || definition(value) != output))) return "";
    if (goes_by_name(value) && changes_.outermost(output) == output) return written;
    return definition(value) == output ? name(value) : fresh_name(written + "_unused");
  }

  void write_step(std::size_t index) {
    if (written_steps_[index]) return;
    written_steps_[index] = true;
    set_place(index);
    const Step& step = origin_.steps[index];
    Names inputs;
    auto value = step.inputs.begin();
    for (const std::string& written : step.proto->input()) inputs.push_back(operand(written, *value++));
    pb::NodeProto changed;
    const pb::NodeProto& node = step.bodies.empty() ? * step.proto : changed = with_written_bodies(step);
    const std::vector<std::string> needed = captured_names(node);
    for (const std::string& written : captured_names(*step.proto)) {
      if (std::ranges::binary_search(needed, written)) alias(written, operand(written, *value));
      ++value;
    }
    Names outputs;
    for (std::size_t slot = 0; slot < step.outputs.size(); ++slot) outputs.push_back(result_name({index, slot}));
    append(node, inputs, outputs);
  }

  /// A body that no rule changed stays as it came.
  pb::NodeProto with_written_bodies(const Step& step) {
    pb::NodeProto node = *step.proto;
    for (const std::size_t scope : step.bodies) {
      if (!changes_.has_changed(scope)) continue;
      pb::GraphProto& body = *node.mutable_attribute(origin_.scopes[scope].attribute)->mutable_g();
      body.clear_node();
      body.clear_initializer();
      body.clear_sparse_initializer();
      body.clear_quantization_annotation();
      body.clear_value_info();
      GraphWriter(writing_, scope, body).run();
    }
    return node;
  }

  void write_node(NodeId id) {
    if (!written_nodes_.insert(id).second) return;
    const Node& node = graph()[id];
    for (const ValueId output : node.outputs) {
      if (const auto place = writing_.places.find(output); place != writing_.places.end()) set_place(place->second);
    }
    if (node.primitive == Primitive::region) {
      write_region(node);
    } else if (node.primitive == Primitive::weight) {
      write_weight(node);
    } else if (node.op == kernel_operator::name) {
      write_opaque(node).set_name(fresh_name(fusible::display_name(graph(), node)));
      for (const ValueId output : node.outputs) new_types_.emplace(name(output), output);  // even if it is not read
    } else {
      write(node);
    }
    if (node.primitive == Primitive::opaque) state_types(node);
  }

  /// For the results of an operator that a runtime's inference may not know.
  void state_types(const Node& node) {
    for (const ValueId output : node.outputs) {
      if (graph().type(output).is_known() && graph()[output].use_count() > 0) new_types_.emplace(name(output), output);
    }
  }

  /// In a weight-free graph it becomes an input.
  void write_weight(const Node& node) {
    const ValueId value = node.outputs.front();
    if (node.weight && *node.weight) {
      pb::TensorProto& tensor = *out_.add_initializer();
      write_tensor((*node.weight)(), tensor);
      tensor.set_name(name(value));
    } else {
      pb::ValueInfoProto& input = *out_.add_input();
      write_type(graph().type(value), *input.mutable_type());
      input.set_name(name(value));
    }
  }

  void write_region(Node node) {
    std::erase_if(node.outputs, [&](ValueId output) { return writing_.folding.folds(output); });
    const std::string& rule = node.region->rule;
    auto [function, arguments] = write_function(node, origin_, writing_.folding, *this);
    const auto is_foreign = [](const pb::NodeProto& member) { return !plain_domain(member.domain()).empty(); };
    if (std::ranges::any_of(function.node(), is_foreign)) state_types(node);
    std::string& function_name = writing_.functions[{rule, function.SerializeAsString()}];
    if (function_name.empty()) {
      function_name = writing_.function_names.make(rule);
      function.set_name(function_name);
      for (const auto& opset : function.opset_import()) import_opsets({{opset.domain(), opset.version()}});
      *writing_.model.add_functions() = std::move(function);
    }
    Names outputs;
    for (const ValueId output : node.outputs) outputs.push_back(name(output));
    pb::NodeProto& call = append(region_domain, function_name, arguments, outputs);
    call.set_name(fresh_name(rule));
    write_attributes({{replaced_nodes_attribute, replaced_names(graph(), *node.region)}}, call);
  }

  void import_opsets(const Opsets& used) {
    for (const auto& [domain, version] : used) {
      const auto has_domain = [&](const pb::OperatorSetIdProto& opset) {
        return plain_domain(opset.domain()) == domain;
      };
      if (std::ranges::any_of(writing_.model.opset_import(), has_domain)) continue;
      pb::OperatorSetIdProto& opset = *writing_.model.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(version);
    }
  }

  /// The model may name a value, such as an output of a body, without its type.
  void complete_type(pb::ValueInfoProto& info) {
    const auto found = new_types_.extract(info.name());
    if (found && info.type().tensor_type().elem_type() == 0)
      write_type(graph().type(found.mapped()), *info.mutable_type());
  }

  /// Copies the initializers, types and annotations of the names that are still there.
  void keep_what_is_named(pb::GraphProto& out) {
    std::unordered_set<std::string> named;
    for (const pb::NodeProto& node : out.node()) {
      named.insert(node.input().begin(), node.input().end());
      named.insert(node.output().begin(), node.output().end());
      for (std::string& name : captured_names(node)) named.insert(std::move(name));
    }
    for (const auto& input : out.input()) named.insert(input.name());
    for (auto& output : *out.mutable_output()) {
      named.insert(output.name());
      complete_type(output);
    }
    for (const auto& tensor : original_.initializer()) {
      if (named.contains(tensor.name())) *out.add_initializer() = tensor;
    }
    for (const auto& sparse : original_.sparse_initializer()) {
      if (named.contains(sparse.values().name())) *out.add_sparse_initializer() = sparse;
    }
    for (const auto& annotation : original_.quantization_annotation()) {
      if (named.contains(annotation.tensor_name())) *out.add_quantization_annotation() = annotation;
    }
    for (const auto& info : original_.value_info()) {
      if (named.contains(info.name())) complete_type(*out.add_value_info() = info);
    }
    for (const auto& [name, value] : new_types_) {
      pb::ValueInfoProto& info = *out.add_value_info();
      info.set_name(name);
      write_type(graph().type(value), *info.mutable_type());
    }
  }

  Writing& writing_;
  const OnnxOrigin& origin_;
  const Changes& changes_;
  std::size_t index_;
  const Scope& scope_;
  const pb::GraphProto& original_;
  pb::GraphProto& out_;
  SizeWriter sizes_;
  std::unordered_set<std::string_view> stored_;  // the initializers, and the constants that a body captures
  std::set<std::string> aliases_;
  std::vector<bool> written_steps_;
  std::set<NodeId> written_nodes_;
  std::map<std::string, ValueId> new_types_;
};

}  // namespace

void write_graph(const Graph& graph, const OnnxOrigin& origin, const WeightFolding& folding, DataWriter* data,
                 pb::ModelProto& model) {
  Writing writing{.graph = graph, .origin = origin, .folding = folding, .model = model};
  writing.reserve_names();
  writing.hand_on_names();
  GraphWriter(writing, 0, *model.mutable_graph()).run();
  for (const auto& [name, value] : std::views::values(writing.folded)) {
    const Tensor tensor = folding.compute(value);
    pb::TensorProto& proto = *model.mutable_graph()->add_initializer();
    proto.set_name(name);
    if (data != nullptr && std::ssize(tensor.bytes()) > small_tensor_bytes) {
      data->store(tensor, proto);
    } else {
      write_tensor(tensor, proto);
    }
  }
}

}  // namespace fusible::onnx
