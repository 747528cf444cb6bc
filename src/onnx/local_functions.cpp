#include "onnx/local_functions.h"

#include <algorithm>
#include <cstddef>
#include <set>

#include <fmt/format.h>

#include "fusible/diagnostic.h"

namespace fusible::onnx {
namespace {

/// Functions that call each other twice grow exponentially.
constexpr std::size_t max_inlined_nodes = 2'000'000;
constexpr int max_call_depth = 32;

std::string key(std::string_view domain, std::string_view name, std::string_view overload) {
  return fmt::format("{}:{}", operator_name(domain, name), overload);
}

/// Whether each output is a name of its own, which a node writes.
bool writes_its_outputs(const pb::FunctionProto& function) {
  std::set<std::string_view> written;
  for (const pb::NodeProto& node : function.node()) written.insert(node.output().begin(), node.output().end());
  return std::ranges::all_of(function.output(), [&](const std::string& name) { return written.erase(name) == 1; });
}

const pb::AttributeProto* find_attribute(const google::protobuf::RepeatedPtrField<pb::AttributeProto>& attributes,
                                         const std::string& name) {
  const auto found = std::ranges::find(attributes, name, &pb::AttributeProto::name);
  return found == attributes.end() ? nullptr : &*found;
}

void fill_attributes(const pb::NodeProto& original, const pb::NodeProto& call, const pb::FunctionProto& function,
                     pb::NodeProto& node) {
  node.clear_attribute();
  for (const pb::AttributeProto& attribute : original.attribute()) {
    const pb::AttributeProto* given = &attribute;
    if (const std::string& name = attribute.ref_attr_name(); !name.empty()) {
      given = find_attribute(call.attribute(), name);
      if (given == nullptr) given = find_attribute(function.attribute_proto(), name);
    }
    if (given == nullptr) continue;
    pb::AttributeProto& filled = *node.add_attribute() = *given;
    filled.set_name(attribute.name());
  }
}

}  // namespace

LocalFunctions::LocalFunctions(OnnxOrigin& origin) : origin_(origin) {
  const pb::ModelProto& model = *origin.file->model;
  for (const pb::FunctionProto& function : model.functions()) {
    bool fits = std::ranges::none_of(function.node(), has_subgraph) && writes_its_outputs(function);
    for (const pb::OperatorSetIdProto& opset : function.opset_import()) {
      fits &= origin.opsets.emplace(plain_domain(opset.domain()), opset.version()).first->second == opset.version();
    }
    if (fits) functions_.emplace(key(function.domain(), function.name(), function.overload()), &function);
  }
  if (!functions_.empty()) names_.reserve(model.graph());
}

const pb::FunctionProto* LocalFunctions::find(const pb::NodeProto& call) const {
  if (functions_.empty() || has_subgraph(call)) return nullptr;
  const auto found = functions_.find(key(call.domain(), call.op_type(), call.overload()));
  return found == functions_.end() ? nullptr : found->second;
}

std::size_t LocalFunctions::expanded_size(const pb::FunctionProto& function, int depth) {
  if (depth > max_call_depth) throw Error(fmt::format("calls of functions nest more than {} deep", max_call_depth));
  if (const auto known = sizes_.find({&function, depth}); known != sizes_.end()) return known->second;
  std::size_t size = 0;
  for (const pb::NodeProto& node : function.node()) {
    const pb::FunctionProto* inner = find(node);
    size = std::min(size + 1 + (inner != nullptr ? expanded_size(*inner, depth + 1) : 0), max_inlined_nodes + 1);
  }
  return sizes_[{&function, depth}] = size;
}

std::vector<const pb::NodeProto*> LocalFunctions::expand(const pb::NodeProto& call, const pb::FunctionProto& function) {
  if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
    throw Error("it has more inputs or outputs than its function");
  }
  if (origin_.inlined.size() + expanded_size(function, 1) > max_inlined_nodes) {
    throw Error(fmt::format("the model's functions expand to over {} nodes", max_inlined_nodes));
  }
  std::map<std::string, std::string> renamed = {{"", ""}};
  for (int i = 0; i < function.input_size(); ++i)
    renamed[function.input(i)] = i < call.input_size() ? call.input(i) : "";
  for (int i = 0; i < call.output_size(); ++i) {
    if (!call.output(i).empty()) renamed[function.output(i)] = call.output(i);
  }
  const auto unique = [&](const std::string& name) { return names_.make(display_name(call) + "/" + name); };
  const auto rename = [&](std::string& name) {
    if (!renamed.contains(name)) renamed[name] = unique(name);
    name = renamed[name];
  };
  std::vector<const pb::NodeProto*> body;
  for (const pb::NodeProto& original : function.node()) {
    pb::NodeProto& node = origin_.inlined.emplace_back(original);
    std::ranges::for_each(*node.mutable_input(), rename);
    std::ranges::for_each(*node.mutable_output(), rename);
    if (!node.name().empty()) node.set_name(unique(node.name()));
    fill_attributes(original, call, function, node);
    body.push_back(&node);
  }
  return body;
}

}  // namespace fusible::onnx
