#include "onnx/attributes.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include "fusible/diagnostic.h"
#include "onnx/element_type.h"
#include "onnx/tensor_proto.h"
#include "support/text.h"

namespace fusible::onnx {
namespace {

using Kind = pb::AttributeProto;

Datum only_element(const Tensor& tensor) {
  if (tensor.dtype() == DType::boolean) return tensor.integer_at(0) != 0;
  return is_float(tensor.dtype()) ? Datum(tensor.at(0)) : Datum(tensor.integer_at(0));
}

Datum read_attribute(const pb::AttributeProto& attribute, const std::filesystem::path& model_file) {
  switch (attribute.type()) {
    case Kind::INT:
      return attribute.i();
    case Kind::FLOAT:
      return static_cast<double>(attribute.f());
    case Kind::STRING:
      return attribute.s();
    case Kind::INTS:
      return Datum::List(attribute.ints().begin(), attribute.ints().end());
    case Kind::FLOATS:
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    case Kind::STRINGS:
      return Datum::List(attribute.strings().begin(), attribute.strings().end());
    case Kind::TENSOR:
      if (const TensorType type = checked_type(attribute.t(), model_file); type.is_known() && type.count() == 1) {
        return Datum::List{type.dtype, only_element(read_tensor(attribute.t(), model_file))};
      }
      [[fallthrough]];
    default:
      return Datum::List{DType::unknown};
  }
}

std::int64_t integer_of(const Datum& datum) {
  if (const DType* dtype = datum.get_if<DType>()) return code_of(*dtype);
  return datum.get_if<bool>() != nullptr ? static_cast<std::int64_t>(datum.boolean()) : datum.integer();
}

template <class T>
bool holds_any(const Datum::List& items) {
  return std::ranges::any_of(items, [](const Datum& item) { return item.get_if<T>() != nullptr; });
}

void write_list(const Datum::List& items, pb::AttributeProto& attribute) {
  if (holds_any<DType>(items)) throw Error("a rewrite cannot copy a tensor or a subgraph");
  if (holds_any<std::string>(items)) {
    attribute.set_type(Kind::STRINGS);
    for (const Datum& item : items) attribute.add_strings(item.string());
  } else if (holds_any<double>(items)) {
    attribute.set_type(Kind::FLOATS);
    for (const Datum& item : items) attribute.add_floats(static_cast<float>(item.number()));
  } else {
    attribute.set_type(Kind::INTS);
    for (const Datum& item : items) attribute.add_ints(integer_of(item));
  }
}

void write_attribute(const Datum& datum, pb::AttributeProto& attribute) {
  if (const auto* items = datum.get_if<Datum::List>()) {
    write_list(*items, attribute);
  } else if (const auto* text = datum.get_if<std::string>()) {
    attribute.set_type(Kind::STRING);
    attribute.set_s(*text);
  } else if (const auto* number = datum.get_if<double>()) {
    attribute.set_type(Kind::FLOAT);
    attribute.set_f(static_cast<float>(*number));
  } else {
    attribute.set_type(Kind::INT);
    attribute.set_i(integer_of(datum));
  }
}

}  // namespace

Attributes read_attributes(const pb::NodeProto& node, const std::filesystem::path& model_file) {
  Attributes attributes;
  for (const auto& attribute : node.attribute())
    attributes.set(attribute.name(), read_attribute(attribute, model_file));
  return attributes;
}

void write_attributes(const Attributes& attributes, pb::NodeProto& node) {
  for (const auto& [name, datum] : attributes) {
    if (datum.is_none()) continue;
    pb::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    try {
      write_attribute(datum, attribute);
    } catch (const Error& error) {
      throw Error(fmt::format("attribute {} of {}: {}", quote(name), printable(node.op_type()), error.what()));
    }
  }
}

}  // namespace fusible::onnx
