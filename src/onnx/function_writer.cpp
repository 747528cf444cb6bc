#include "onnx/function_writer.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>

#include <fmt/format.h>

#include "graph/builder.h"
#include "onnx/operators.h"
#include "onnx/types.h"

namespace fusible::onnx {
namespace {

class FunctionWriter final : public NodeWriter {
 public:
  FunctionWriter(const Node& region, const OnnxOrigin& origin, const WeightFolding& folding, NodeWriter& caller)
      : NodeWriter(caller.graph(), origin.opsets),
        region_(region),
        origin_(origin),
        folding_(folding),
        caller_(caller) {
    for (std::size_t place = 0; const Node& member : region.region->nodes) {
      for (const ValueId output : member.outputs) places_.emplace(output, place);
      ++place;
    }
  }

  RegionFunction run() && {
    pb::FunctionProto& function = result_.function;
    for (const ValueId output : region_.outputs) function.add_output(name(output));
    run_scheduled();
    take_nodes([&](pb::NodeProto&& node) { *function.add_node() = std::move(node); });
    function.set_domain(region_domain);
    function.add_attribute(replaced_nodes_attribute);
    for (const auto& [domain, version] : used_opsets()) {
      pb::OperatorSetIdProto& opset = *function.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(version);
    }
    return std::move(result_);
  }

 private:
  /// Null for a value from outside, unless it is a constant.
  [[nodiscard]] const Node* producer(ValueId value) const {
    if (const auto place = places_.find(value); place != places_.end()) return &region_.region->nodes[place->second];
    return is_constant(graph(), value) ? graph().producer(value) : nullptr;
  }

  [[nodiscard]] bool is_argument(ValueId value) const {
    const Node* node = producer(value);
    if (node == nullptr || node->primitive == Primitive::weight || folding_.folds(value)) return true;
    if (std::ranges::count(region_.outputs, value) > 0) return false;
    return !std::ranges::all_of(known_elements(graph(), value).value_or(Shape{}), &Size::is_constant);
  }

  std::string add_argument(std::string argument) {
    result_.function.add_input(fmt::format("input{}", result_.arguments.size()));
    result_.arguments.push_back(std::move(argument));
    return *result_.function.input().rbegin();
  }

  std::string choose_name(ValueId value) override {
    if (is_argument(value)) return add_argument(caller_.name(value));
    const auto output = std::ranges::find(region_.outputs, value);
    if (output != region_.outputs.end()) return fmt::format("output{}", output - region_.outputs.begin());
    return fresh_name(std::string(to_string(producer(value)->primitive)));
  }

  std::string fresh_name(const std::string& stem) override { return fmt::format("{}_{}", stem, serial_++); }

  std::string symbolic_sizes(const Shape& elements) override {
    std::string& name = sizes_[to_string(Datum(elements))];
    if (name.empty()) name = add_argument(caller_.sizes(elements));
    return name;
  }

  /// ONNX Runtime's tools put operators of their own in the default domain, and it crashes on those in a function.
  /// Those of our table are ONNX's, and asking it about them would only cost the time of its start-up.
  [[nodiscard]] bool can_stand_in_function(const pb::NodeProto& node) const {
    if (!plain_domain(node.domain()).empty()) return node.domain() != region_domain;
    if (find_translation(node.op_type()) != nullptr) return true;
    const int first = first_opset(node.op_type());
    return first != 0 && first <= opset();
  }

  /// The node of the file that computes a member's value from what is at hand here.
  [[nodiscard]] const Step* original(ValueId value) const {
    if (value.index >= origin_.definitions.size() || is_generated(graph(), value)) return nullptr;
    const std::optional<StepOutput> output = origin_.definitions[value.index];
    if (!output) return nullptr;
    const Step& step = origin_.steps[output->step];
    const auto is_at_hand = [&](ValueId input) {
      return !input || producer(graph().resolve(input)) != nullptr ||
             std::ranges::count(region_.inputs, graph().resolve(input)) > 0;
    };
    const auto was_replaced = [&](ValueId made) { return static_cast<bool>(graph()[made].replacement); };
    const bool fits = can_stand_in_function(*step.proto) && std::ranges::all_of(step.inputs, is_at_hand) &&
                      std::ranges::none_of(step.made, was_replaced);
    return fits ? &step : nullptr;
  }

  void write_original(const Step& step) {
    Names inputs;
    for (const ValueId input : step.inputs) inputs.push_back(input ? name(graph().resolve(input)) : "");
    Names outputs;
    for (const ValueId output : step.outputs) {
      const bool is_ours = places_.contains(output) && !folding_.folds(output) && original(output) == &step;
      outputs.push_back(is_ours ? name(output) : output ? fresh_name("unused") : "");
    }
    pb::NodeProto& node = append(*step.proto, inputs, outputs);
    node.clear_name();
    node.clear_doc_string();
    node.clear_metadata_props();
  }

  void define(ValueId value) override {
    if (is_argument(value)) return;
    if (const auto place = places_.find(value); place != places_.end()) set_place(place->second);
    if (const Step* step = original(value)) {
      if (written_steps_.insert(step).second) write_original(*step);
    } else if (written_nodes_.insert(producer(value)).second) {
      write(*producer(value));
    }
  }

  const Node& region_;
  const OnnxOrigin& origin_;
  const WeightFolding& folding_;
  NodeWriter& caller_;
  RegionFunction result_;
  std::map<ValueId, std::size_t> places_;  // of the members' values
  std::map<std::string, std::string> sizes_;
  std::set<const Step*> written_steps_;
  std::set<const Node*> written_nodes_;
  int serial_ = 0;
};

}  // namespace

NodeWriter::Names replaced_names(const Graph& graph, const Region& region) {
  NodeWriter::Names names;
  for (const Node& member : region.nodes) {
    std::string name = fusible::display_name(graph, member);
    if (!member.inputs.empty() && std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return names;
}

RegionFunction write_function(const Node& region, const OnnxOrigin& origin, const WeightFolding& folding,
                              NodeWriter& caller) {
  return FunctionWriter(region, origin, folding, caller).run();
}

}  // namespace fusible::onnx
