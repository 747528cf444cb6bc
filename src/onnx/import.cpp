#include "onnx/import.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <span>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <fmt/format.h>

#include "fusible/graph_builder.h"
#include "onnx/attributes.h"
#include "onnx/bodies.h"
#include "onnx/changes.h"
#include "onnx/local_functions.h"
#include "onnx/node_reader.h"
#include "onnx/open_sizes.h"
#include "onnx/origin.h"
#include "onnx/reading.h"
#include "onnx/regroup.h"
#include "onnx/stored_tensors.h"
#include "onnx/traversal.h"
#include "onnx/types.h"
#include "rewrite/graph_builder.h"
#include "support/text.h"

namespace fusible::onnx {
namespace {

// A loop's body is read again for each widening of what it carries, and so are the bodies in it.
constexpr int most_body_readings = 4;
constexpr int deepest_body = 5;

std::shared_ptr<OnnxOrigin> origin_of(const SharedFile& file) {
  auto origin = std::make_shared<OnnxOrigin>();
  origin->file = file;
  for (const auto& opset : file->model->opset_import())
    origin->opsets[std::string(plain_domain(opset.domain()))] = opset.version();
  if (origin->opsets.empty()) throw Error("the model imports no opset: it is cut short or damaged");
  origin->scopes.push_back({.proto = &file->model->graph()});
  return origin;
}

class Importer {
 public:
  Importer(const SharedFile& file, const RuleSet& rules, OpenSizes& sizes, const KnownInputs& known)
      : known_(known),
        file_(file),
        proto_(file->model->graph()),
        origin_(origin_of(file)),
        functions_(*origin_),
        sizes_(sizes),
        program_(rules.program()),
        host_(rules),
        main_{.types = TypeReader(proto_, origin_->opsets, sizes)},
        builder_(&primitives(host_)) {}

  Reading run() && {
    graph().name = proto_.name();
    add_inputs_and_initializers();
    add_nodes(proto_);
    if (proto_.output().empty()) throw Error("the graph has no outputs");
    for (const auto& output : proto_.output()) graph().add_output(output.name(), value_named(output.name()));
    Graph finished = host_.finish();
    settle_origin(finished);
    return {.graph = std::move(finished), .origin = std::move(origin_)};
  }

 private:
  /// The scope that is being read.
  struct Frame {
    TypeReader types;
    std::size_t scope = 0;
    int depth = 0;
    std::string label;     // in the names of its sizes
    std::string location;  // for messages
    std::unordered_map<std::string, ValueId> values;
  };

  Graph& graph() { return host_.graph(); }

  [[nodiscard]] ValueId value_named(const std::string& name) const {
    const auto found = frame_->values.find(name);
    if (found == frame_->values.end()) throw Error(fmt::format("{} is read, but nothing defines it", quote(name)));
    return found->second;
  }

  void bind(const std::string& name, ValueId value) {
    if (name.empty()) return;
    if (!frame_->values.emplace(name, value).second) throw Error(fmt::format("{} is defined twice", quote(name)));
    if (graph()[value].name.empty()) graph().set_name(value, name);
  }

  void add_input(const std::string& name, const pb::TensorProto* fallback) try {
    TensorType type = main_.types.input_type(name);
    if (type.is_known()) std::ignore = type.bytes();  // throws if the size overflows
    if (fallback != nullptr) stored_type(*fallback, *file_);
    const ValueId input =
        graph().add_input(name, std::move(type), fallback != nullptr ? loader_of(*fallback, file_) : nullptr);
    bind(name, known_.contains(name) ? builder_->constant(known_.at(name)) : input);
  } catch (const Error& error) {
    throw Error(fmt::format("input {}: {}", quote(name), error.what()));
  }

  void add_inputs_and_initializers() {
    std::unordered_map<std::string_view, const pb::TensorProto*> stored;
    for (const auto& tensor : proto_.initializer()) stored.emplace(tensor.name(), &tensor);
    std::unordered_set<const pb::TensorProto*> defaults;
    for (const auto& input : proto_.input()) {
      const auto found = stored.find(input.name());
      if (found == stored.end()) {
        add_input(input.name(), nullptr);
      } else if (file_->model->ir_version() >= first_ir_with_defaults) {
        add_input(input.name(), found->second);
        defaults.insert(found->second);
      }
    }
    add_initializers(proto_, defaults);
  }

  void add_initializers(const pb::GraphProto& proto, const std::unordered_set<const pb::TensorProto*>& except = {}) {
    for (const auto& tensor : proto.initializer()) {
      if (!except.contains(&tensor)) bind(tensor.name(), add_stored(tensor, file_, *builder_));
    }
    for (const auto& sparse : proto.sparse_initializer())
      bind(sparse.values().name(), add_stored(sparse, file_, *builder_));
  }

  void add_nodes(const pb::GraphProto& proto) {
    const std::vector<const pb::NodeProto*> nodes(proto.node().pointer_begin(), proto.node().pointer_end());
    for (const std::size_t index : node_order(nodes)) {
      if (frame_ == &main_) tag_ = index;
      add_node(*nodes[index]);
    }
  }

  void add_node(const pb::NodeProto& node) try {
    const pb::FunctionProto* function = function_of(node);
    if (function == nullptr) {
      add_operator(node);
    } else if (node.domain() == region_domain && origin_->opsets.at(node.domain()) == region_format) {
      add_region(node, *function);
    } else {
      add_call(node, *function);
    }
  } catch (const Error& error) {
    throw Error(fmt::format("node {} ({}): {}", quote(display_name(node)), printable(node.op_type()), error.what()));
  }

  /// A rule file that declares the operator has the last word on it.
  [[nodiscard]] const pb::FunctionProto* function_of(const pb::NodeProto& node) const {
    if (!origin_->opsets.contains(plain_domain(node.domain()))) {
      throw Error(fmt::format("the model imports no opset for the domain {}", quote(node.domain())));
    }
    const pb::FunctionProto* function = functions_.find(node);
    return function != nullptr && program_.callable.contains(operator_name(node.domain(), node.op_type())) ? nullptr
                                                                                                           : function;
  }

  [[nodiscard]] std::vector<ValueId> values_named(const google::protobuf::RepeatedPtrField<std::string>& names) const {
    std::vector<ValueId> values;
    for (const std::string& name : names) values.push_back(name.empty() ? ValueId{} : value_named(name));
    return values;
  }

  [[nodiscard]] Source source_of(const pb::NodeProto& node) const {
    return {.op = operator_name(node.domain(), node.op_type()),
            .name = display_name(node),
            .tag = tag_,
            .location = frame_->location,
            .inputs = values_named(node.input()),
            .attributes = node.op_type() == "Constant" ? Attributes() : read_attributes(node, file_->path)};
  }

  void add_operator(const pb::NodeProto& node) {
    Source source = source_of(node);
    for (const std::string& name : captured_names(node)) source.inputs.push_back(value_named(name));
    Step step{.proto = &node, .inputs = source.inputs};
    NodeReader reader{.program = program_, .origin = *origin_, .types = frame_->types, .builder = *builder_};
    step.bodies = add_bodies(node, source);
    for (const std::size_t body : step.bodies)
      std::ranges::copy(origin_->scopes[body].outputs, std::back_inserter(reader.body_outputs));
    const std::size_t first_value = graph().value_slots();
    builder_->begin_source(source);
    step.outputs = reader.read(node, source);
    builder_->end_source(step.outputs);
    for (int slot = 0; slot < node.output_size(); ++slot)
      bind(node.output(slot), step.outputs[static_cast<std::size_t>(slot)]);
    add_step(std::move(step), first_value);
  }

  /// How much had been read at some time.
  struct Mark {
    std::size_t values = 0;
    std::size_t nodes = 0;
    std::size_t steps = 0;
    std::size_t scopes = 0;
  };

  void roll_back(const Mark& mark) {
    for (auto index = static_cast<std::uint32_t>(graph().node_slots()); index-- > mark.nodes;) graph().remove({index});
    // No size may be read off a value that is gone.
    for (ValueId value{static_cast<std::uint32_t>(mark.values)}; value.index < graph().value_slots(); ++value.index)
      graph().set_type(value, {});
    origin_->steps.resize(mark.steps);
    first_values_.resize(mark.steps);
    origin_->scopes.resize(mark.scopes);
  }

  /// Gives their scopes. A branch that is never taken need not be valid, so a body that cannot be read passes through.
  std::vector<std::size_t> add_bodies(const pb::NodeProto& node, const Source& source) {
    std::vector<std::size_t> bodies;
    if (frame_->depth == deepest_body || !has_bodies(node, origin_->opsets.find(plain_domain(node.domain()))->second))
      return bodies;
    Frame* const outer = frame_;
    Builder* const outer_builder = builder_;
    for (int attribute = 0; attribute < node.attribute_size(); ++attribute) {
      if (!node.attribute(attribute).has_g()) continue;
      const Mark mark{graph().value_slots(), graph().node_slots(), origin_->steps.size(), origin_->scopes.size()};
      try {
        add_body(node, attribute, source, mark);
        bodies.push_back(mark.scopes);
      } catch (const Error&) {
        roll_back(mark);
      }
      frame_ = outer;
      builder_ = outer_builder;
    }
    return bodies;
  }

  void add_body(const pb::NodeProto& node, int attribute, const Source& source, const Mark& mark) {
    const std::string& role = node.attribute(attribute).name();
    const pb::GraphProto& proto = node.attribute(attribute).g();
    const Frame& outer = *frame_;
    const std::string label = fmt::format("{}{}{}.{}", outer.label, outer.depth > 0 ? "." : "", node.output(0), role);
    BodyEntry entry(node, proto, source, label, graph(), outer.types, sizes_);
    Scope scope{.proto = &proto, .attribute = attribute};
    for (const std::string& name : free_names(proto)) {
      if (is_copied_into_bodies(graph(), value_named(name))) {
        scope.copied.push_back(name);
      } else {
        entry.capture(name, value_named(name));
      }
    }
    for (int reading = 0; reading < most_body_readings; ++reading) {
      Builder builder(graph());
      builder.keep_as_written(program_.kept_steps);
      Frame frame{.types = TypeReader(proto, origin_->opsets, sizes_, label),
                  .scope = mark.scopes,
                  .depth = outer.depth + 1,
                  .label = label,
                  .location = fmt::format("in the {} of {}", role, quote(source.name))};
      builder_ = &builder;
      frame_ = &frame;
      origin_->scopes.push_back(scope);
      add_entry(entry, {.op = source.op + "." + role, .name = source.name + "." + role, .tag = tag_});
      for (const std::string& name : scope.copied) bind(name, copy_of(outer.values.at(name)));
      add_initializers(proto);
      add_nodes(proto);
      Scope& read = origin_->scopes[mark.scopes];
      for (const auto& output : proto.output()) read.outputs.push_back(value_named(output.name()));
      read.first_value = mark.values;
      read.end_value = graph().value_slots();
      if (!entry.widen(read.outputs, frame.types)) return;
      roll_back(mark);
    }
    throw Error("the shapes that it carries do not settle");
  }

  void add_entry(const BodyEntry& entry, Source source) {
    if (entry.values().empty()) return;
    std::vector<TensorType> types;
    for (const BodyEntry::Value& value : entry.values()) types.push_back(value.type);
    std::string op = source.op;
    source.inputs = entry.operands();
    builder_->begin_source(std::move(source));
    const std::vector<ValueId> results = builder_->add_opaque(std::move(op), entry.operands(), {}, std::move(types));
    builder_->end_source(results);
    origin_->scopes[frame_->scope].entry = graph()[results.front()].producer;
    for (auto result = results.begin(); const BodyEntry::Value& value : entry.values()) {
      bind(value.name, *result);
      if (value.is_doubtful) frame_->types.doubt(*result);
      frame_->types.complete(value.name, *result++, graph());
    }
  }

  ValueId copy_of(ValueId constant) {
    const Node node = *graph().producer(constant);
    return node.primitive == Primitive::weight ? builder_->weight(graph().type(constant), node.weight)
                                               : builder_->add(node.primitive, {}, node.attributes);
  }

  void inline_body(const pb::NodeProto& call, const pb::FunctionProto& function) {
    for (const pb::NodeProto* node : functions_.expand(call, function)) {
      if (const pb::FunctionProto* inner = function_of(*node)) {
        inline_body(*node, *inner);
      } else {
        add_operator(*node);
      }
    }
  }

  [[nodiscard]] Step step_of_call(const pb::NodeProto& call) const {
    return {.proto = &call, .inputs = values_named(call.input()), .outputs = values_named(call.output())};
  }

  void add_call(const pb::NodeProto& call, const pb::FunctionProto& function) {
    const std::size_t first_step = origin_->steps.size();
    inline_body(call, function);
    for (Step& step : std::span(origin_->steps).subspan(first_step)) step.call = origin_->steps.size();
    add_step(step_of_call(call), graph().value_slots());
  }

  /// The body has a builder of its own, so that no node of it is merged with one outside.
  void add_region(const pb::NodeProto& call, const pb::FunctionProto& function) {
    const std::size_t first_step = origin_->steps.size();
    const std::size_t first_value = graph().value_slots();
    Builder body(graph());
    Builder* const outer = std::exchange(builder_, &body);
    inline_body(call, function);
    builder_ = outer;
    origin_->steps.resize(first_step);
    first_values_.resize(first_step);
    Source source = source_of(call);
    source.outputs = values_named(call.output());
    regroup(graph(), body.added(), call.op_type(), std::move(source));
    add_step(step_of_call(call), first_value);
  }

  void add_step(Step step, std::size_t first_value) {
    for (ValueId made{static_cast<std::uint32_t>(first_value)}; made.index < graph().value_slots(); ++made.index) {
      step.made.push_back(made);
    }
    step.has_effects = step.outputs.empty() || std::ranges::any_of(step.made, [&](ValueId value) {
                         return graph().producer(value) != nullptr && graph().producer(value)->has_effects;
                       });
    step.scope = frame_->scope;
    origin_->steps.push_back(std::move(step));
    first_values_.push_back(first_value);
  }

  /// Brings the steps up to date with the normal form, and indexes them.
  void settle_origin(const Graph& finished) {
    origin_->node_slots = finished.node_slots();
    origin_->wiring = wiring_of(finished);
    origin_->definitions.resize(finished.value_slots());
    for (Scope& scope : origin_->scopes) {
      for (ValueId& value : scope.outputs) value = finished.resolve(value);
    }
    for (std::size_t index = 0; index < origin_->steps.size(); ++index) {
      Step& step = origin_->steps[index];
      for (auto* values : {&step.inputs, &step.outputs, &step.made}) {
        for (ValueId& value : *values) value = value ? finished.resolve(value) : value;
      }
      std::erase_if(step.made, [&](ValueId value) {
        return value.index < first_values_[index] || !finished.is_live(value) || is_constant(finished, value);
      });
      for (std::size_t slot = 0; slot < step.outputs.size(); ++slot) {
        const StepOutput output{.step = index, .slot = slot};
        const ValueId value = step.outputs[slot];
        const std::string& name = step.proto->output(static_cast<int>(slot));
        if (!name.empty()) origin_->scopes[step.scope].writers.emplace(name, output);
        const bool is_new = value && value.index >= first_values_[index] && !origin_->definitions[value.index];
        if (is_new && (!name.empty() || finished.producer(value)->primitive == Primitive::opaque)) {
          origin_->definitions[value.index] = output;
        }
      }
    }
  }

  const KnownInputs& known_;
  SharedFile file_;
  const pb::GraphProto& proto_;
  std::shared_ptr<OnnxOrigin> origin_;
  LocalFunctions functions_;
  OpenSizes& sizes_;
  const Program& program_;
  GraphBuilder host_;
  Frame main_;
  Frame* frame_ = &main_;
  Builder* builder_;
  std::vector<std::size_t> first_values_;  // by step: the values before it were there already
  std::size_t tag_ = 0;                    // the position in the file of the node being read, or of its caller
};

Reading read_model(const SharedFile& file, const RuleSet& rules, SameName same, const KnownInputs& known) {
  OpenSizes sizes(/*trusts_input_names=*/same == SameName::always);
  const auto read = [&] { return Importer(file, rules, sizes, known).run(); };
  Reading apart = read();
  if (sizes.join(apart.graph, OpenSizes::Evidence::required)) apart = read();
  if (same == SameName::if_required || !sizes.join(apart.graph, OpenSizes::Evidence::broadcast)) return apart;
  try {
    Reading joined = read();
    joined.origin->size_axes = measured_axes(apart, joined);
    if (are_alike(apart, joined)) return joined;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the model is valid only because one of the sizes is 1
  }
  return apart;
}

}  // namespace

OnnxModel import_model(const std::shared_ptr<const ModelFile>& file, const RuleSet& rules, SameName same,
                       const KnownInputs& known) {
  Reading reading = read_model(file, rules, same, known);
  return {.graph = std::move(reading.graph), .origin = std::move(reading.origin)};
}

OnnxModel import_again(const OnnxModel& model, const RuleSet& rules, SameName same, const KnownInputs& known) {
  return import_model(model.origin->file, rules, same, known);
}

}  // namespace fusible::onnx
