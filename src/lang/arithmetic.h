#pragma once

#include <optional>
#include <span>

#include "fusible/graph.h"

// Operators on what is known while a graph is built: numbers, sizes, lists, types and strings.
namespace fusible {

bool is_number(const Datum& datum);  // a float, a size or a boolean

Truth truth_of(bool holds);
Truth negation(Truth truth);
Truth conjunction(Truth a, Truth b);
Truth disjunction(Truth a, Truth b);

/// The number that a splat or a one-element constant holds. Any other datum stays as it is.
Datum as_number(const Graph& graph, const Datum& datum);

/// The elements of a small constant as a flat list, or its number if its rank is 0.
std::optional<Datum> contents(const Graph& graph, ValueId value);

/// Things of different kinds are unequal. Throws `Error` if they have no order and one is asked for.
Truth compare(const Graph& graph, Primitive comparison, const Datum& a, const Datum& b);
/// A list within the list, such as the class `f8`, stands for its members too.
Truth contains(const Graph& graph, const Datum& list, const Datum& item);

/// A pointwise primitive other than a comparison. Nothing if the result hangs on a symbol and is no size.
std::optional<Datum> fold(const SizeFacts& facts, Primitive primitive, std::span<const Datum> operands);

/// Throws `Error` if a list of this length is too long to be meant.
std::size_t checked_length(std::int64_t length);

}  // namespace fusible
