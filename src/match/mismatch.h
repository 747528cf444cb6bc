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
  };

  Kind kind = Kind::other_value;
  TermId term;
  ValueId value;               // the value at fault, or the one whose attribute or type is
  std::string_view attribute;  // its name
  Datum expected;              // where the term alone does not say: what a name holds, or what an expression gave
  Datum found;
  FrameId frame;    // of a guard
  Verdict verdict;  // of a guard
};

std::string_view to_string(Mismatch::Kind kind);

/// Of two values, the one that is computed straight from the other; else none.
ValueId value_after(const Graph& graph, const Datum& a, const Datum& b);

/// Where in the rule files the mismatch is.
const Span& span_of(const Pattern& pattern, const Mismatch& mismatch);

/// One sentence, in the user's names: "expected the constant 2, found 4".
std::string describe(const Program& program, const Pattern& pattern, const Graph& graph, const Mismatch& mismatch);

/// A datum for a person to read: a value by its name, or by its number if it is a splat.
std::string describe(const Graph& graph, const Datum& datum);

}  // namespace fusible
