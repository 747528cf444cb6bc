#include "onnx/types.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include <fmt/format.h>
#include <onnx/defs/schema.h>

#include "eval/evaluate.h"
#include "graph/builder.h"
#include "onnx/element_type.h"
#include "onnx/inference.h"
#include "onnx/tensor_proto.h"
#include "onnx/traversal.h"

namespace fusible::onnx {
namespace {

using Dimension = pb::TensorShapeProto::Dimension;

/// Inference reads operands such as scales and pads, which are this small.
constexpr std::int64_t largest_known_operand = 16;

/// Some exporters give every open size one of these names, which therefore promise nothing.
bool is_anonymous(const std::string& name) {
  return name.empty() || name == "?" || name == "*" || name == "None" || name == "-1";
}

bool has_shape(const pb::TypeProto* type) { return type != nullptr && type->tensor_type().has_shape(); }

bool is_typed(const pb::TypeProto& type) {
  return type.has_tensor_type() ? type.tensor_type().elem_type() != 0
                                : type.value_case() != pb::TypeProto::VALUE_NOT_SET;
}

std::string text_of(const Size& size) { return size.as_symbol() != nullptr ? *size.as_symbol() : to_string(size); }

bool has_known_data(const Graph& graph, ValueId value) {
  const TensorType& type = graph.type(value);
  if (!is_constant(graph, value) || !type.is_known()) return false;
  if (type.count().constant().value_or(INT64_MAX) > largest_known_operand) return false;
  return std::ranges::all_of(known_elements(graph, value).value_or(Shape{}), &Size::is_constant);
}

}  // namespace

struct TypeReader::State {
  const pb::GraphProto& graph;
  Inference inference;
  std::unordered_map<std::string_view, const pb::TypeProto*> declared;
  std::map<std::string, pb::TypeProto, std::less<>> inferred;  // these too may be sequences and the like
  std::map<std::string, Size, std::less<>> sizes;              // by the text that a `dim_param` holds
  UniqueNames symbols;

  const pb::TypeProto* declared_type(std::string_view name) {
    if (declared.empty()) {
      for (const auto* list : {&graph.input(), &graph.value_info(), &graph.output()}) {
        for (const pb::ValueInfoProto& info : *list) declared.emplace(info.name(), &info.type());
      }
    }
    const auto found = declared.find(name);
    return found == declared.end() ? nullptr : found->second;
  }

  [[nodiscard]] std::optional<Size> known_size(const Dimension& dim) const {
    if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
    const auto found = sizes.find(dim.dim_param());
    return found == sizes.end() ? std::nullopt : std::optional(found->second);
  }

  Size declared_size(const Dimension& dim, std::string_view owner, int axis) {
    if (const auto size = known_size(dim)) return *size;
    if (is_anonymous(dim.dim_param())) return Size::symbol(symbols.make(fmt::format("{}_dim{}", owner, axis)));
    return sizes[dim.dim_param()] = Size::symbol(symbols.make(dim.dim_param()));
  }

  /// What inference found, completed by what the model declares. Either may be null.
  TensorType merge(const pb::TypeProto* found, const pb::TypeProto* stated, std::string_view owner) {
    TensorType type;
    if (const pb::TypeProto* typed = found != nullptr && is_typed(*found) ? found : stated) {
      type.dtype = dtype_of_code(typed->tensor_type().elem_type());
    }
    if (!has_shape(found) && !has_shape(stated)) return type;
    const auto& dims = (has_shape(found) ? found : stated)->tensor_type().shape().dim();
    const bool agree = has_shape(stated) && stated->tensor_type().shape().dim_size() == dims.size();
    Shape shape;
    for (int axis = 0; axis < dims.size(); ++axis) {
      const std::optional<Size> size = known_size(dims[axis]);
      const Dimension& said = agree ? stated->tensor_type().shape().dim(axis) : Dimension::default_instance();
      shape.push_back(size ? *size : declared_size(said, owner, axis));
    }
    type.shape = std::move(shape);
    return type;
  }

  /// False if nothing is known of its type.
  bool describe(const Operand& operand, const Graph& values, pb::GraphProto& into) {
    pb::ValueInfoProto& info = *into.add_input();
    info.set_name(operand.name);
    const TensorType& type = values.type(operand.value);
    if (type.dtype == DType::unknown) {
      const auto found = inferred.find(operand.name);
      const pb::TypeProto* known = found != inferred.end() ? &found->second : declared_type(operand.name);
      if (known != nullptr) *info.mutable_type() = *known;
      return is_typed(info.type());
    }
    write_type(type, *info.mutable_type());
    for (const Size& size : type.shape.value_or(Shape{})) sizes.emplace(text_of(size), size);
    if (has_known_data(values, operand.value)) {
      pb::TensorProto& data = *into.add_initializer();
      write_tensor(evaluate_node(values, *values.producer(operand.value), {}, {}).front(), data);
      data.set_name(operand.name);
    }
    return true;
  }

  /// Throws if ONNX holds the node invalid.
  void infer(const pb::NodeProto& node, std::span<const Operand> operands, const Graph& values) {
    if (!inference.verify(node)) return;
    pb::GraphProto alone;
    std::set<std::string_view> seen;
    for (const Operand& operand : operands) {
      if (operand.value && seen.insert(operand.name).second && !describe(operand, values, alone)) return;
    }
    *alone.add_node() = node;
    alone.mutable_node(0)->set_domain(plain_domain(node.domain()));
    inference.infer(alone);
    for (const pb::ValueInfoProto& info : alone.value_info()) {
      if (is_typed(info.type())) inferred.emplace(info.name(), info.type());
    }
  }
};

void write_type(const TensorType& type, pb::TypeProto& proto) {
  pb::TypeProto::Tensor& tensor = *proto.mutable_tensor_type();
  tensor.set_elem_type(code_of(type.dtype));
  if (!type.shape) return;
  pb::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const Size& size : *type.shape) {
    if (size.is_constant()) {
      shape.add_dim()->set_dim_value(size.offset());
    } else {
      shape.add_dim()->set_dim_param(text_of(size));
    }
  }
}

int first_opset(const std::string& op_type) {
  const int newest = pb::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  for (int version = 1; version <= newest; ++version) {
    if (pb::OpSchemaRegistry::Instance()->GetSchema(op_type, version, "") != nullptr) return version;
  }
  return 0;
}

TypeReader::TypeReader(const pb::GraphProto& graph, const Opsets& opsets)
    : state_(std::make_unique<State>(State{.graph = graph, .inference = Inference(opsets)})) {}

TypeReader::~TypeReader() = default;

TensorType TypeReader::input_type(const std::string& name) {
  return state_->merge(nullptr, state_->declared_type(name), name);
}

TypeReader::Results TypeReader::result_types(const pb::NodeProto& node, std::span<const Operand> operands,
                                             const Graph& graph) {
  Results results;
  try {
    state_->infer(node, operands, graph);
  } catch (const std::exception& error) {
    results.fault = error.what();
  }
  for (const std::string& name : node.output()) {
    const auto found = state_->inferred.find(name);
    results.types.push_back(state_->merge(found == state_->inferred.end() ? nullptr : &found->second,
                                          state_->declared_type(name), node.op_type()));
  }
  return results;
}

}  // namespace fusible::onnx
