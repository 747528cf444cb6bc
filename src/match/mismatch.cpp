#include "match/mismatch.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/format.h>

#include "support/text.h"

namespace fusible {
namespace {

/// The shortest number that rounds to the splat in its type: 1e-06, not 9.99999997e-07.
std::string describe_splat(const Graph& graph, ValueId value, const Datum& splat) {
  if (const auto* number = splat.get_if<double>()) {
    for (int digits = 1; digits < 17; ++digits) {
      const double shorter = std::strtod(fmt::format("{:.{}g}", *number, digits).c_str(), nullptr);
      if (equals_literal(graph, value, shorter)) return fmt::format("{}", shorter);
    }
  }
  return to_string(splat);
}

std::string name_of(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer(value);
  const std::string& name = graph[value].name;
  return fmt::format("'{}'", printable(name.empty() && producer != nullptr ? display_name(graph, *producer) : name));
}

/// What made the value: "sub", "the constant 4", "the input 'x'".
std::string origin_of(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (node == nullptr) return "the input " + name_of(graph, value);
  switch (node->primitive) {
    case Primitive::full:
      return "the constant " + describe(graph, value);
    case Primitive::weight:
      return "the weight " + name_of(graph, value);
    case Primitive::opaque:
      return printable(node->op);
    case Primitive::region:
      return fmt::format("a region of rule '{}'", node->region->rule);
    default:
      return std::string(to_string(node->primitive));
  }
}

std::string wanted(const Program& program, const Pattern& pattern, const Term& term) {
  if (term.kind == Term::Kind::primitive) return std::string(to_string(term.primitive));
  if (term.kind == Term::Kind::result && pattern[term.call].definition)
    return program[pattern[term.call].definition].name;
  return term.literal != nullptr ? to_string(*term.literal) : std::string(term.span->text());
}

std::string step_between(const Graph& graph, const Datum& a, const Datum& b) {
  const ValueId step = value_after(graph, a, b);
  return step ? fmt::format(", with an extra {} in between", origin_of(graph, step)) : "";
}

std::string describe_guard(const Verdict& verdict) {
  if (verdict.truth == Truth::no) return "the guard is false: " + printable(verdict.detail);
  const std::string remedy =
      verdict.remedy.empty() ? "" : fmt::format("; {} would settle it", printable(verdict.remedy));
  return fmt::format("the guard is unknown: {}{}", printable(verdict.detail), remedy);
}

}  // namespace

ValueId value_after(const Graph& graph, const Datum& a, const Datum& b) {
  const auto reads = [&](const Datum& later, const Datum& earlier) {
    const Node* node = later.get_if<ValueId>() != nullptr ? graph.producer(later.value()) : nullptr;
    return node != nullptr && std::ranges::any_of(node->inputs, [&](ValueId input) { return earlier == input; });
  };
  return reads(a, b) ? a.value() : reads(b, a) ? b.value() : ValueId{};
}

std::string_view to_string(Mismatch::Kind kind) {
  constexpr std::array<std::string_view, 14> names{
      "operator", "operator", "extra_node", "missing_node", "constant",      "not_constant", "attribute",
      "axis",     "type",     "shape",      "layout",       "repeated_name", "missing_root", "guard"};
  return names.at(static_cast<std::size_t>(kind));
}

const Span& span_of(const Pattern& pattern, const Mismatch& mismatch) {
  return mismatch.kind == Mismatch::Kind::guard ? mismatch.verdict.span : *pattern[mismatch.term].span;
}

std::string describe(const Graph& graph, const Datum& datum) {
  const auto* value = datum.get_if<ValueId>();
  if (value == nullptr) return to_string(datum);
  const Datum* splat = splat_value(graph, *value);
  return splat != nullptr ? describe_splat(graph, *value, *splat) : name_of(graph, *value);
}

std::string describe(const Program& program, const Pattern& pattern, const Graph& graph, const Mismatch& mismatch) {
  using Kind = Mismatch::Kind;
  if (mismatch.kind == Kind::guard) return describe_guard(mismatch.verdict);
  const Term& term = pattern[mismatch.term];
  const std::string expected =
      mismatch.expected.is_none() ? wanted(program, pattern, term) : describe(graph, mismatch.expected);
  const std::string found = describe(graph, mismatch.found);
  switch (mismatch.kind) {
    case Kind::extra_node:
      return fmt::format("expected {}, found an extra {} in between", expected, origin_of(graph, mismatch.value));
    case Kind::missing_node:
      return fmt::format("expected {}, but the graph has no such step", expected);
    case Kind::constant:
      return fmt::format("expected the constant {}, found {}", expected,
                         splat_value(graph, mismatch.value) != nullptr ? describe(graph, mismatch.value)
                                                                       : origin_of(graph, mismatch.value));
    case Kind::not_constant:
      return fmt::format("expected a constant, found {}", origin_of(graph, mismatch.value));
    case Kind::attribute:
    case Kind::axis:
      return fmt::format("expected {0}={1}, found {0}={2}", mismatch.attribute, expected, found);
    case Kind::type:
    case Kind::shape:
    case Kind::layout: {
      const std::string where =
          mismatch.expected.is_none() ? "" : fmt::format(" with {} = {}", mismatch.attribute, expected);
      return fmt::format("expected the {} of {} to be {}{}, found {}", to_string(mismatch.kind),
                         name_of(graph, mismatch.value), term.type->pattern->span.text(), where,
                         to_string(graph.type(mismatch.value)));
    }
    case Kind::repeated_name:
      return fmt::format("'{}' is bound to two values: {} and {}{}", term.name.empty() ? term.span->text() : term.name,
                         expected, found, step_between(graph, mismatch.expected, mismatch.found));
    case Kind::missing_root:
      return "no reader of the matched values fits this line";
    default:
      return fmt::format("expected {}, found {}", expected,
                         mismatch.value ? origin_of(graph, mismatch.value) : std::string("nothing"));
  }
}

}  // namespace fusible
