#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lang/interpret.h"
#include "match/pattern.h"

namespace fusible {

/// A place where the graph differs from a pattern.
struct Mismatch {
  enum class Kind : std::uint8_t {
    other_operator,  // another operator on the same operands
    other_value,     // something else altogether
    extra_node,      // the graph has a step that the pattern lacks
    missing_node,    // the pattern has a step that the graph lacks
    constant,
    not_constant,
    attribute,
    axis,
    type,
    shape,
    layout,
    repeated_name,
    missing_root,
    guard,
    operand_order,
    operand_count,
  };

  Kind kind = Kind::other_value;
  TermId term;
  ValueId value;               // the value at fault, or the one whose attribute or type is
  NodeId reader;               // the node of the match that reads it
  std::string_view attribute;  // its name
  Datum expected;              // where the term alone does not say: what a name holds, or what an expression gave
  Datum found;
  FrameId frame;    // of a guard
  Verdict verdict;  // of a guard
};

std::string_view to_string(Mismatch::Kind kind);

/// A mismatch in words.
struct Difference {
  std::string expected;  // "2", "mul", "[n]"
  std::string found;     // likewise, and with no name from the graph: places that differ alike have the same
  std::string message;   // one sentence, in the user's names: "expected the constant 2, found 4"
};

Difference describe(const Program& program, const Pattern& pattern, const Graph& graph, const Mismatch& mismatch);

/// Where in the rule files the mismatch is.
const Span& span_of(const Pattern& pattern, const Mismatch& mismatch);

/// For a name that met two values, where one node computes one from the other, as with `x` and `abs(x)`: the later
/// value. Else none.
ValueId step_between(const Graph& graph, const Mismatch& mismatch);

/// A datum for a person to read: a value by its name, or by its number if it is a splat.
std::string describe(const Graph& graph, const Datum& datum);

}  // namespace fusible
