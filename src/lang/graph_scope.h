#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "lang/interpret.h"
#include "lang/resolver.h"

namespace fusible {

/// The names of a graph's text while it is read: its values, and its size symbols, which need no declaration.
/// What is wrong with an expression is thrown as `Error`.
class GraphScope {
 public:
  /// Thrown in place of an error that only follows from one that has been reported.
  struct Reported {};

  GraphScope(const Visible& visible, Graph& graph, const Attributes& options, Findings& findings);
  GraphScope(const GraphScope&) = delete;
  GraphScope& operator=(const GraphScope&) = delete;

  struct Binding {
    Datum datum;  // none if its line has an error
    Span span;
  };
  std::map<std::string, Binding, std::less<>> values;
  std::set<std::string, std::less<>> symbols;
  bool attributes_name_sizes = false;  // and never values or options

  void bind(const ast::Name& name, Datum datum);

  Expr resolve(const ast::Expr& source, Resolver::Role role = Resolver::Role::operand);
  /// The value of an expression that builds nothing.
  Datum datum(const ast::Expr& source, Resolver::Role role = Resolver::Role::attribute);
  /// A value by its name. `none` gives an absent one.
  ValueId tensor(const ast::Expr& source);
  /// What the text leaves out is unknown.
  TensorType type(const ast::Type& source);
  /// Adds a condition on sizes to the graph's facts.
  void assume(const ast::Expr& condition);

  [[nodiscard]] const Scope& scope() const { return scope_; }

 private:
  std::optional<Datum> look_up(const ast::Name& name, Resolver::Role role);
  template <class Resolve>
  auto resolved(Resolve resolve);

  const Visible& visible_;
  Graph& graph_;
  Findings& findings_;
  Scope scope_;
};

/// These read what `to_string` wrote. They throw `Error`.
Size parse_size(std::string text);
TensorType parse_type(const std::string& text);

}  // namespace fusible
