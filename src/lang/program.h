#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fusible/context.h"
#include "fusible/rewrite.h"
#include "graph/as_written.h"

// Rule files after checking: every name is resolved and every call has its callee's arity.
namespace fusible {

using VariableId = Id<struct VariableTag>;
using DefinitionId = Id<struct DefinitionTag>;
using RuleId = Id<struct RuleTag>;

struct Expr;

/// A function on sizes, types, lists and the like, such as `shape`, `in` or indexing. See `builtins.h`.
struct Builtin;

/// `T[.., n] strides [1, t]`, `f8` or `[n]`: each part is optional.
struct TypePattern {
  enum class Class : std::uint8_t { any, floating, f8, integer };
  Span span;
  Class dtype_class = Class::any;
  std::shared_ptr<const Expr> dtype;  // a type's name or a variable
  bool has_shape = false;
  std::vector<Expr> dims;           // without the `..`
  std::optional<std::size_t> rest;  // where in `dims` the `..` stands
  std::vector<Expr> strides;        // empty if not stated
};

struct Expr {
  struct Omitted {};   // an argument that the call leaves out
  struct Wildcard {};  // `_`
  struct Literal {
    Datum value;  // also `none`, a type's name, and a negated number
  };
  struct Variable {
    VariableId id;
  };
  struct Option {
    std::string name;  // also "target.vendor" and "target.arch"
  };
  struct List {
    std::vector<Expr> items;
  };
  /// Operators are calls too: `a + b` calls `Primitive::add`, on tensors and on numbers alike.
  struct Call {
    std::variant<Primitive, DefinitionId, const Builtin*> callee;
    /// One for each parameter: a primitive's operands and then its attributes, or a definition's parameters.
    /// `concat`'s operand is a `List`.
    std::vector<Expr> arguments;
    bool optional = false;  // `f?(x, more)`
  };
  /// The list `[body for names in lists if filter]`, or the last step of `(body for ... from carried = start)`.
  struct Each {
    std::vector<Expr> parts;  // `Omitted` where left out

    [[nodiscard]] const Expr& body() const { return parts[0]; }
    [[nodiscard]] const Expr& filter() const { return parts[1]; }
    [[nodiscard]] const Expr& carried() const { return parts[2]; }
    [[nodiscard]] const Expr& start() const { return parts[3]; }
    [[nodiscard]] std::size_t size() const { return parts.size() / 2 - 2; }
    [[nodiscard]] const Expr& name(std::size_t index) const { return parts[4 + 2 * index]; }
    [[nodiscard]] const Expr& list(std::size_t index) const { return parts[5 + 2 * index]; }
    [[nodiscard]] bool is_chain() const { return !std::holds_alternative<Omitted>(start().form); }
  };

  std::variant<Omitted, Wildcard, Literal, Variable, Option, List, Call, Each> form;
  Span span;
  bool is_const = false;                    // `const c`
  std::shared_ptr<const TypePattern> type;  // `x: T[t, h]`
};

/// `a, b: f8 = call(...)`. Each target is a `Variable` or a `Wildcard`, and may have a type.
struct Line {
  std::vector<Expr> targets;
  Expr value;
  Span span;
};

struct VariableInfo {
  std::string name;
  Span span;             // where it first stands
  bool is_item = false;  // a `for` binds it, anew for each item
};

/// One way to write a definition. A lone expression has no lines.
struct Spelling {
  std::vector<VariableInfo> variables;  // `Definition::variables`, then its own
  std::vector<Line> lines;
  std::vector<Expr> results;  // one for each result, or one call that yields them all
  std::optional<Expr> guard;
  Span span;
};

struct Parameter {
  enum class Mode : std::uint8_t { in, out, inout };
  std::string name;
  Span span;
  Mode mode = Mode::in;
  bool is_const = false;
  bool is_variadic = false;  // `..parts`: a list of all further operands
  /// Of an extern: "float", "int", "bool", "string"... for an attribute, and empty for a tensor operand.
  std::string attribute_type;
  std::shared_ptr<const TypePattern> type;
  std::optional<Expr> fallback;  // the default
};

struct Definition {
  enum class Kind : std::uint8_t { op, pattern, extern_op, extern_fn };
  Kind kind = Kind::op;
  std::string name;
  Span span;    // of the name
  Span extent;  // of the whole declaration
  std::vector<Parameter> parameters;
  /// Variable i is parameter i. The names in the signature's types follow.
  std::vector<VariableInfo> variables;
  std::vector<TypePattern> result_types;  // an extern op's own results, after `->`
  std::size_t result_count = 1;           // of an extern op: its own, then its `out` and `inout` parameters
  /// Of an extern op, the meanings: the first whose guard holds opens it.
  std::vector<Spelling> spellings;
  HostFunction function;  // of an extern fn, if the host supplied it
};

/// `y, s -> value`
struct Replacement {
  std::vector<VariableId> targets;
  Expr value;
  Span span;
};

/// `fuse`, `fuse grow as host` and `fuse grow`.
enum class Growth : std::uint8_t { none, as_host, always };

struct Rule {
  std::string name;
  Span span;    // of the name
  Span extent;  // of the whole declaration
  bool is_standard = false;
  int priority = 0;
  std::vector<VariableInfo> variables;
  std::vector<Line> match;
  bool through_cast = false;
  std::vector<Expr> guards;  // the terms of the `where`, split at `and`
  Action action = Action::fuse;
  Growth growth = Growth::none;
  std::vector<std::variant<Line, Replacement>> rewrite;
};

struct Pass {
  std::string name;
  Span span;
  bool repeat = false;
  /// Over options and the target. Its variables are the graph's size symbols, by name.
  std::optional<Expr> when;
  std::vector<VariableInfo> variables;
  std::vector<RuleId> rules;
};

struct Pipeline {
  std::string name;
  std::vector<Pass> passes;  // the user's merged with the standard ones
};

struct OptionInfo {
  Datum fallback;
  Span span;
};

struct TestCase;  // a `test` block: see `test_case.h`
struct Request;   // see `check.h`

struct Program {
  std::vector<Definition> definitions;
  std::vector<Rule> rules;
  Pass normal_form;                 // the rules of `normal.fuse`, which no pipeline holds
  AsWritten kept_steps;             // see `find_kept_steps`
  std::vector<Pipeline> pipelines;  // the first runs unless another is asked for
  std::map<std::string, OptionInfo, std::less<>> options;
  std::vector<std::shared_ptr<const TestCase>> tests;
  /// What a graph may call: the externs, and the ops as the user's files see them.
  std::map<std::string, DefinitionId, std::less<>> callable;
  std::vector<std::shared_ptr<const SourceFile>> files;  // all that were read, the standard ones first
  std::vector<Diagnostic> warnings;
  std::shared_ptr<const Request> request;
  std::string digest;  // of the files' texts and the load options

  const Definition& operator[](DefinitionId id) const { return definitions[id.index]; }
  const Rule& operator[](RuleId id) const { return rules[id.index]; }
};

}  // namespace fusible
