#pragma once

#include <span>

#include "fusible/graph.h"

// The type rules that the table of primitives points to. Each has the contract of `PrimitiveInfo::infer`, and may take
// for granted that the operands are as many as the table says, of known type and rank.
namespace fusible::infer {

using Operands = std::span<const TensorType* const>;
using Rule = TensorType(Operands operands, Attributes& attributes, const SizeFacts& facts);

Rule arithmetic, float_function, logical, comparison, float_test, select, cast, bitcast;
Rule reduction, scan, float_scan, matmul;
Rule reshape, transpose, slice, concat, broadcast, pad, gather, unfold;
Rule take_along, put_along, scatter, slice_scatter, argsort;
Rule full, sizes, iota, stated;
Rule reduce_scatter, all_gather;

// What the rules share.

/// Throws if the attribute is absent.
const Datum& required(const Attributes& attributes, std::string_view name);
/// The attribute, which is first set to `fallback` if it is absent.
const Datum& defaulted(Attributes& attributes, std::string_view name, const Datum& fallback);
/// Makes the `axis` attribute count from the last, and gives its position from the first.
std::size_t normalise_axis(Attributes& attributes, const TensorType& type);
/// A list of sizes, simplified.
Shape simplified(const Datum& sizes, const SizeFacts& facts);
void check_not_negative(const Shape& shape, const SizeFacts& facts);
void check_same_dtype(const TensorType& a, const TensorType& b);
void check_indices(const TensorType& indices);
Shape broadcast_shapes(const Shape& a, const Shape& b, const SizeFacts& facts);

}  // namespace fusible::infer
