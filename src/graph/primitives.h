#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

enum class Family : std::uint8_t { pointwise, reduction, view, generator, indexed, scan, matmul, collective, foreign };

struct AttributeInfo {
  std::string_view name;
  std::optional<Datum> fallback;  // the default, which a pattern that omits the attribute asks for
  bool is_axis = false;           // an axis or a list of them, which compare after normalising
};

/// A row of the one table of primitives.
struct PrimitiveInfo {
  Primitive primitive;
  std::string_view name;
  Family family;
  std::vector<std::string_view> operands;  // their names; `concat` has one, which is a list
  std::size_t required_operands;
  std::vector<AttributeInfo> attributes;  // in the order in which a call may give them by position
  bool commutative = false;
  /// The meaning of a pointwise primitive, where it has one on floats or on integers. A truth is 0 or 1.
  double (*on_floats)(const double* operands) = nullptr;
  std::int64_t (*on_integers)(const std::int64_t* operands) = nullptr;
  /// Checks the operands, brings the attributes to the normal form and gives the result's type. Throws `Error`.
  TensorType (*infer)(std::span<const TensorType* const> operands, Attributes& attributes, const SizeFacts& facts);
};

const PrimitiveInfo& info(Primitive primitive);
std::span<const PrimitiveInfo> all_primitives();
/// Null for `weight`, `opaque` and `region` too, which text cannot call.
const PrimitiveInfo* find_primitive(std::string_view name);

bool is_comparison(Primitive primitive);
/// The binary operator of a reduction or scan, such as `add` for `sum`. `logcumsumexp` has none, and gives itself.
Primitive joining_primitive(Primitive primitive);
/// Likewise for the `combine` of a `put_along`. Nothing if it replaces.
std::optional<Primitive> combining_primitive(const Attributes& attributes);
/// Whether a node must never be duplicated into two regions: a matmul, a collective, an opaque operator or a region.
bool runs_once(Primitive primitive);

/// The value that a call must pass to rebuild this attribute. It differs from the stored one for a backward slice's
/// `stop`: stored, -1 means before the first element, but in a call it means the last element.
const Datum& argument_for(const Node& node, std::string_view attribute);

}  // namespace fusible
