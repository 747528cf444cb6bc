#include "onnx/node_writer.h"

#include <algorithm>

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "onnx/attributes.h"
#include "onnx/element_type.h"
#include "onnx/lowering.h"
#include "onnx/tensor_proto.h"
#include "onnx/traversal.h"
#include "onnx/types.h"
#include "support/text.h"

namespace fusible::onnx {
namespace {

/// From here on ONNX has the operators that primitives become, so the time of loading its schemas is spared.
constexpr int first_complete_opset = 12;

/// In these domains every result but the first is optional, and a runtime may not compute one that is only named.
bool has_optional_results(std::string_view domain) { return domain.empty() || domain == "com.microsoft"; }

void drop_trailing_absent(NodeWriter::Names& names) {
  while (!names.empty() && names.back().empty()) names.pop_back();
}

}  // namespace

NodeWriter::NodeWriter(const Graph& graph, const Opsets& known) : graph_(graph), known_(known) {}

NodeWriter::~NodeWriter() = default;

std::int64_t NodeWriter::opset(std::string_view domain) const {
  const auto version = known_.find(domain);
  if (version != known_.end()) return version->second;
  return domain.empty() ? usual_opset : 1;
}

void NodeWriter::require_opset(int version, std::string_view feature) const {
  if (opset() >= version) return;
  throw Error(fmt::format("{} needs opset {}, but the model has opset {}", printable(feature), version, opset()));
}

std::string NodeWriter::name(ValueId value) {
  if (!value) return "";
  if (const auto found = names_.find(value.index); found != names_.end()) return found->second;
  schedule([this, value] { define(value); });
  return names_[value.index] = choose_name(value);
}

std::string NodeWriter::add(std::string_view op_type, const Names& inputs, const Attributes& attributes) {
  return add(op_type, inputs, attributes, 1).front();
}

NodeWriter::Names NodeWriter::add(std::string_view op_type, const Names& inputs, const Attributes& attributes,
                                  std::size_t result_count) {
  if (opset() < first_complete_opset) require_opset(first_opset(std::string(op_type)), op_type);
  Names results(result_count);
  for (std::string& result : results) result = fresh_name(std::string(op_type));
  write_attributes(attributes, append("", op_type, inputs, results));
  return results;
}

std::string NodeWriter::constant(const Tensor& tensor) {
  require_opset(first_opset(tensor.dtype()), to_string(tensor.dtype()));
  std::string result = add("Constant", {});
  pb::AttributeProto& value = *nodes_.back().second->add_attribute();
  value.set_name("value");
  value.set_type(pb::AttributeProto::TENSOR);
  write_tensor(tensor, *value.mutable_t());
  return result;
}

std::string NodeWriter::sizes(const Shape& elements) {
  if (!std::ranges::all_of(elements, &Size::is_constant)) return symbolic_sizes(elements);
  Tensor tensor(DType::i64, {static_cast<std::int64_t>(elements.size())});
  for (std::int64_t i = 0; const Size& element : elements) tensor.set_integer(i++, element.offset());
  return constant(tensor);
}

void NodeWriter::schedule(std::function<void()> task) { scheduled_.emplace_back(place_, std::move(task)); }

void NodeWriter::run_scheduled() {
  for (; !scheduled_.empty(); scheduled_.pop_front()) {
    place_ = scheduled_.front().first;
    scheduled_.front().second();
  }
}

pb::NodeProto& NodeWriter::append(std::string_view domain, std::string_view op_type, const Names& inputs,
                                  const Names& outputs) {
  auto node = std::make_unique<pb::NodeProto>();
  if (!domain.empty()) node->set_domain(domain);
  node->set_op_type(op_type);
  return append(std::move(node), inputs, outputs);
}

pb::NodeProto& NodeWriter::append(const pb::NodeProto& original, const Names& inputs, const Names& outputs) {
  return append(std::make_unique<pb::NodeProto>(original), inputs, outputs);
}

pb::NodeProto& NodeWriter::append(std::unique_ptr<pb::NodeProto> node, const Names& inputs, const Names& outputs) {
  node->mutable_input()->Assign(inputs.begin(), inputs.end());
  node->mutable_output()->Assign(outputs.begin(), outputs.end());
  const std::string_view domain = plain_domain(node->domain());
  used_.emplace(domain, opset(domain));
  return *nodes_.emplace_back(place_, std::move(node)).second;
}

void NodeWriter::write(const Node& node) {
  if (node.primitive == Primitive::opaque) {
    write_opaque(node);
    return;
  }
  const std::size_t before = nodes_.size();
  const std::string result = lower(node, *this);
  if (nodes_.size() == before || nodes_.back().second->output(0) != result) add("Identity", {result});
  nodes_.back().second->set_output(0, name(node.outputs.front()));
}

pb::NodeProto& NodeWriter::write_opaque(const Node& node) {
  const std::size_t split = node.op.rfind("::");
  if (split == std::string::npos) throw Error(fmt::format("{} has no domain, as in my::op", quote(node.op)));
  const std::string op_type = node.op.substr(split + 2);
  std::string_view domain = plain_domain(std::string_view(node.op).substr(0, split));
  if (domain == default_domain) {
    domain = "";
    require_opset(first_opset(op_type), node.op);
  }
  Names inputs;
  for (const ValueId input : node.inputs) inputs.push_back(name(input));
  Names outputs;
  for (const ValueId output : node.outputs) {
    const bool is_spare = !outputs.empty() && graph_[output].use_count() == 0 && graph_.is_live(output);
    outputs.push_back(is_spare && has_optional_results(domain) ? "" : name(output));
  }
  drop_trailing_absent(inputs);
  drop_trailing_absent(outputs);
  Attributes attributes = node.attributes;
  if (const Datum own = attributes[opset_attribute]; domain.empty() && !own.is_none()) {
    if (own != opset())
      throw Error(fmt::format("{} of opset {} means something else in opset {}", node.op, to_string(own), opset()));
    attributes.set(opset_attribute, {});
  }
  pb::NodeProto& written = append(domain, op_type, inputs, outputs);
  write_attributes(attributes, written);
  return written;
}

void NodeWriter::take_nodes(const std::function<void(pb::NodeProto&&)>& take) {
  std::ranges::stable_sort(nodes_, {}, [](const auto& placed) { return placed.first; });
  std::vector<const pb::NodeProto*> placed;
  placed.reserve(nodes_.size());
  for (const auto& [place, node] : nodes_) placed.push_back(node.get());
  for (const std::size_t index : node_order(placed)) take(std::move(*nodes_[index].second));
  nodes_.clear();
}

bool is_generated(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  return producer != nullptr && info(producer->primitive).family == Family::generator;
}

}  // namespace fusible::onnx
