#include "lang/graph_nodes.h"

#include <algorithm>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "graph/shapes.h"
#include "lang/arithmetic.h"
#include "lang/expr.h"
#include "lang/frame.h"
#include "lang/operands.h"
#include "support/text.h"
#include "syntax/errors.h"

namespace fusible {
namespace {

void flatten(const Datum& datum, Datum::List& elements) {
  if (datum.get_if<Datum::List>() == nullptr) return elements.push_back(datum);
  for (const Datum& item : datum.list()) flatten(item, elements);
}

/// The operands, if each is a tensor of known type, or a number that can take the type of the last such tensor.
std::optional<std::vector<ValueId>> exact_operands(std::span<const Expr> operands, bool takes_numbers,
                                                   Builder& builder) {
  std::vector<Datum> given;
  DType dtype = DType::unknown;
  for (const Expr& operand : operands) {
    if (is_omitted(operand)) break;
    const auto* literal = std::get_if<Expr::Literal>(&operand.form);
    if (literal == nullptr) return std::nullopt;
    const auto* value = given.emplace_back(literal->value).get_if<ValueId>();
    if (value != nullptr ? !builder.graph().type(*value).is_known() : !takes_numbers) return std::nullopt;
    if (value != nullptr) dtype = builder.graph().type(*value).dtype;
  }
  std::vector<ValueId> inputs;
  for (const Datum& operand : given) {
    const bool fits = is_float(dtype) || (is_integer(dtype) && operand.get_if<Size>() != nullptr);
    if (operand.get_if<ValueId>() == nullptr && !fits) return std::nullopt;
    inputs.push_back(to_tensor(builder, operand, dtype));
  }
  return inputs;
}

}  // namespace

std::shared_ptr<const TensorLoader> read_weight(const ast::Expr& source, const TensorType& type, GraphScope& names) {
  const bool is_call = source.kind == ast::Expr::Kind::call && source.name.text == "weight";
  if (is_call && source.operands.empty()) return nullptr;
  Datum::List elements;
  flatten(names.datum(is_call ? source.operands.front() : source), elements);
  if (!type.is_known() || !constant_extents(type.dims()) || type.count() != std::ssize(elements)) {
    fail_at(source.span,
            fmt::format("this is {}, but the type is {}", counted(elements.size(), "element"), to_string(type)));
  }
  Tensor tensor(type.dtype, *constant_extents(type.dims()));
  for (std::int64_t i = 0; const Datum& element : elements) {
    element.get_if<Size>() != nullptr ? tensor.set_integer(i++, element.integer()) : tensor.set(i++, element.number());
  }
  return std::make_shared<const TensorLoader>([tensor] { return tensor; });
}

void complete_by_type(Expr& call, const TensorType& stated) {
  const auto primitive = called_primitive(call);
  if (!primitive) return;
  const PrimitiveInfo& row = info(*primitive);
  for (std::size_t i = 0; i < row.attributes.size(); ++i) {
    Expr& argument = std::get<Expr::Call>(call.form).arguments[row.operands.size() + i];
    const std::string_view name = row.attributes[i].name;
    if (!is_omitted(argument)) continue;
    if ((name == "to" || name == "dtype") && stated.dtype != DType::unknown)
      argument.form = Expr::Literal{stated.dtype};
    if (name == "shape" && stated.shape) argument.form = Expr::Literal{*stated.shape};
  }
}

std::optional<std::pair<Node, TensorType>> exact_node(const Expr& expr, const Scope& scope, Builder& builder) {
  const auto primitive = called_primitive(expr);
  if (!primitive) return std::nullopt;
  const PrimitiveInfo& row = info(*primitive);
  const auto arguments = children(expr);
  const bool is_list = primitive == Primitive::concat && std::holds_alternative<Expr::List>(arguments[0].form);
  auto inputs = exact_operands(is_list ? children(arguments[0]) : arguments.first(row.operands.size()),
                               row.family == Family::pointwise, builder);
  if (!inputs || inputs->size() < row.required_operands) return std::nullopt;

  Attributes stated;
  for (std::size_t i = 0; i < row.attributes.size(); ++i) {
    Datum given = compute(arguments[row.operands.size() + i], scope);
    if (!given.is_none()) stated.set(row.attributes[i].name, std::move(given));
  }
  Node node{.primitive = *primitive, .inputs = std::move(*inputs), .attributes = stated};
  std::vector<const TensorType*> operands;
  for (const ValueId input : node.inputs) operands.push_back(&scope.graph.type(input));
  TensorType type = row.infer(operands, node.attributes, scope.graph.facts);
  // Clamping a symbolic bound a second time would change its form, though not its value.
  for (const auto& [name, given] : stated) {
    const auto* size = given.get_if<Size>();
    const auto* normal = node.attributes[name].get_if<Size>();
    if (size != nullptr && normal != nullptr && !normal->is_constant() &&
        scope.graph.facts.equal(*size, *normal) != Truth::no) {
      node.attributes.set(name, given);
    }
  }
  return std::pair(std::move(node), std::move(type));
}

std::vector<Datum> add_extern(const Definition& op, std::span<const Datum> arguments, const Scope& scope,
                              Builder& builder, const std::string& name) {
  Frame frame({scope.program, scope.graph, scope.options, &builder}, op, {arguments.begin(), arguments.end()});
  if (const auto misfit = frame.bind()) throw Error(*misfit);
  auto [inputs, attributes] = frame.operands();
  builder.begin_source({.op = op.name, .name = name, .inputs = std::move(inputs), .attributes = std::move(attributes)});
  const auto opened = frame.open();
  const std::vector<ValueId> values = opened ? *opened : frame.add_opaque();
  builder.end_source(values);
  std::vector<Datum> results;
  for (const ValueId value : values) results.push_back(value ? Datum(value) : Datum());
  return results;
}

void apply_type(Graph& graph, ValueId value, const TensorType& stated, bool keeps_form, const Span& span) {
  TensorType type = graph.type(value);
  if (!may_agree(graph.facts, type, stated)) {
    fail_at(span, fmt::format("the value is {}, not {}", to_string(type), span.text()));
  }
  if (type.dtype == DType::unknown) type.dtype = stated.dtype;
  if (stated.shape && (keeps_form || !type.shape)) type.shape = stated.shape;
  if (!stated.strides.empty()) type.strides = stated.strides;
  graph.set_type(value, std::move(type));
}

void enclose(Graph& graph, Node node, std::string rule, std::size_t first_node) {
  Region region{.rule = std::move(rule)};
  for (NodeId id{static_cast<std::uint32_t>(first_node)}; id.index < graph.node_slots(); ++id.index) {
    if (!graph.is_live(id)) continue;
    if (graph[id].region) throw Error("a region may not hold another");
    region.nodes.push_back(graph[id]);
    graph.remove(id);
  }
  std::set<ValueId> known(node.inputs.begin(), node.inputs.end());
  std::set<ValueId> yielded;
  for (const Node& member : region.nodes) {
    const auto is_known = [&](ValueId value) { return !value || known.contains(value) || yielded.contains(value); };
    if (!std::ranges::all_of(member.inputs, is_known))
      throw Error("a line of this region folds into a value outside it");
    yielded.insert(member.outputs.begin(), member.outputs.end());
  }
  for (const ValueId result : node.outputs) {
    if (yielded.erase(result) == 0) throw Error("a region returns values that it computes, each once");
  }
  if (node.outputs.empty()) throw Error("a region needs a result");
  node.region = std::make_shared<const Region>(std::move(region));
  graph.insert(std::move(node));
}

}  // namespace fusible
