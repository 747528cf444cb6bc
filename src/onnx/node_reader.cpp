#include "onnx/node_reader.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "lang/host_ops.h"
#include "onnx/operators.h"
#include "onnx/stored_tensors.h"
#include "onnx/traversal.h"
#include "support/text.h"

namespace fusible::onnx {
namespace {

using Values = std::optional<std::vector<ValueId>>;

/// Before it, operators broadcast in a way of their own.
constexpr std::int64_t oldest_read_opset = 7;

bool is_standard(const pb::NodeProto& node) { return plain_domain(node.domain()).empty(); }

bool has_effects(const pb::NodeProto& node) {
  const std::string& op = node.op_type();
  const bool is_random = op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial" || op == "Dropout";
  return node.output().empty() || (is_standard(node) && is_random);
}

bool is_old_softmax(const pb::NodeProto& node, std::int64_t opset) {
  return is_standard(node) && opset < 13 && (node.op_type().ends_with("Softmax") || node.op_type() == "Hardmax");
}

Datum old_softmax_axis(const Source& source) {
  return source.attributes["axis"].is_none() ? 1 : source.attributes["axis"];
}

/// Meanings follow the operators as of opset 13. Until then the softmaxes flattened the axes from `axis` on. Before
/// opset 7, a slope went by channel and a batch norm trained by default, and before 6, Selu had other defaults.
/// Before opset 14, a batch norm trained if it had further outputs.
bool means_the_same_today(const pb::NodeProto& node, const Source& source, std::int64_t opset, const Graph& graph) {
  if (source.op == "onnx::BatchNormalization") return opset >= (node.output_size() > 1 ? 14 : 7);
  if (source.op == "onnx::PRelu") return opset >= 7;
  if (source.op == "onnx::Selu") return opset >= 6;
  if (!is_old_softmax(node, opset)) return true;
  if (source.inputs.empty() || !source.inputs.front()) return false;
  const TensorType& type = graph.type(source.inputs.front());
  return type.shape && (old_softmax_axis(source) == -1 || old_softmax_axis(source) == type.rank() - 1);
}

bool has_doubtful_operand(const NodeReader& reader, const Source& source) {
  return std::ranges::any_of(source.inputs, [&](ValueId input) { return reader.types.is_doubtful(input); });
}

/// Whether the node would be read as something else if its operand had more or fewer leading axes.
bool depends_on_rank(const pb::NodeProto& node, const Source& source, const Graph& graph) {
  static const std::set<std::string_view> on_whole_shape{"Flatten", "Reshape", "Shape", "Size", "Slice", "Squeeze"};
  if (on_whole_shape.contains(node.op_type())) return true;
  const bool reduces = node.op_type().starts_with("Reduce");
  const Datum& attribute = source.attributes[reduces ? "axes" : "axis"];
  Shape axes = attribute.is_none() ? Shape{} : attribute.sizes();
  if (reduces && source.inputs.size() > 1 && source.inputs[1])
    axes = known_elements(graph, source.inputs[1]).value_or(axes);
  return (reduces && axes.empty()) || std::ranges::any_of(axes, [](const Size& axis) { return axis.offset() >= 0; });
}

/// A meaning can read no stored floats, and these decide the result's shape. So it gets them as an attribute.
void spell_out_scales(const Graph& graph, HostOp& resize) {
  constexpr std::size_t operand = 2;
  if (resize.inputs.size() <= operand || !resize.inputs[operand] || !resize.inputs[0]) return;
  const Node* stored = graph.producer(resize.inputs[operand]);
  const TensorType& x = graph.type(resize.inputs[0]);
  if (stored == nullptr || !stored->weight || !*stored->weight || !x.shape) return;
  if (graph.facts.less_equal(graph.type(resize.inputs[operand]).count(), x.rank()) != Truth::yes) return;
  resize.attributes.set("scales", (*stored->weight)().elements());
  resize.inputs[operand] = {};
}

Values by_meaning(const NodeReader& reader, const pb::NodeProto& node, const Source& source, std::int64_t opset) {
  if (!reader.program.callable.contains(source.op) || node.output().empty() || has_subgraph(node)) return std::nullopt;
  HostOp op{.name = source.op, .inputs = source.inputs, .attributes = source.attributes};
  op.results.resize(static_cast<std::size_t>(node.output_size()));
  if (is_old_softmax(node, opset)) op.attributes.set("axis", old_softmax_axis(source));
  if (source.op == "onnx::Resize") spell_out_scales(reader.builder.graph(), op);
  return try_open(reader.program, reader.builder, op);
}

Values by_table(const NodeReader& reader, const pb::NodeProto& node, const Source& source, std::int64_t opset) {
  const Translation* translate = find_translation(node.op_type());
  if (translate == nullptr) return std::nullopt;
  const std::size_t mark = reader.builder.added().size();
  Call call(reader.builder, source.inputs, source.attributes, opset, static_cast<std::size_t>(node.output_size()));
  try {
    std::vector<ValueId> values = (*translate)(call);
    if (!call.has_unread_attribute() && values.size() == call.result_count()) return values;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it stays opaque, and ONNX judges whether it is valid
  }
  reader.builder.roll_back(mark);
  return std::nullopt;
}

std::vector<ValueId> as_opaque(const NodeReader& reader, const pb::NodeProto& node, const Source& source) {
  const std::vector<std::string> captured = captured_names(node);
  std::vector<TypeReader::Operand> operands;
  for (const std::string& name : node.input()) operands.push_back({name, source.inputs[operands.size()]});
  for (const std::string& name : captured) operands.push_back({name, source.inputs[operands.size()]});
  auto [types, fault] = reader.types.result_types(node, operands, reader.builder.graph());
  const bool is_familiar = find_translation(node.op_type()) != nullptr || reader.program.callable.contains(source.op);
  if (!fault.empty() && is_familiar && !has_doubtful_operand(reader, source)) {
    throw Error(printable(fault.substr(0, fault.find('\n'))));
  }
  std::vector<ValueId> inputs = source.inputs;
  inputs.insert(inputs.end(), reader.body_outputs.begin(), reader.body_outputs.end());
  const HostOp op{.name = source.op,
                  .inputs = std::move(inputs),
                  .attributes = source.attributes,
                  .results = std::move(types),
                  .has_effects = has_effects(node)};
  std::vector<ValueId> values = add_unopened(reader.program, reader.builder, op);
  values.resize(op.results.size());
  for (std::size_t slot = 0; slot < values.size(); ++slot) {
    if (values[slot]) reader.types.complete(node.output(static_cast<int>(slot)), values[slot], reader.builder.graph());
  }
  return values;
}

std::vector<ValueId> read_operator(const NodeReader& reader, const pb::NodeProto& node, const Source& source) {
  const Graph& graph = reader.builder.graph();
  const std::int64_t opset = reader.origin.opsets.find(plain_domain(node.domain()))->second;
  if (!means_the_same_today(node, source, opset, graph)) {
    Source dated = source;
    dated.attributes.set(opset_attribute, opset);
    return as_opaque(reader, node, dated);
  }
  if (is_standard(node) &&
      (opset < oldest_read_opset || (has_doubtful_operand(reader, source) && depends_on_rank(node, source, graph)))) {
    return as_opaque(reader, node, source);
  }
  Values values = by_meaning(reader, node, source, opset);
  if (!values && is_standard(node)) values = by_table(reader, node, source, opset);
  return values ? *std::move(values) : as_opaque(reader, node, source);
}

}  // namespace

std::vector<ValueId> NodeReader::read(const pb::NodeProto& node, const Source& source) const {
  if (const ValueId constant = add_constant_node(node, origin.file, builder)) return {constant};
  std::vector<ValueId> values = read_operator(*this, node, source);
  if (has_doubtful_operand(*this, source)) {
    for (const ValueId value : values) {
      if (value) types.doubt(value);
    }
  }
  return values;
}

}  // namespace fusible::onnx
