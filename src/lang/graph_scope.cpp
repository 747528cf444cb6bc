#include "lang/graph_scope.h"

#include <utility>

#include <fmt/format.h>

#include "fusible/graph_text.h"
#include "graph/primitives.h"
#include "lang/arithmetic.h"
#include "lang/assume.h"
#include "lang/expr.h"
#include "lang/interpreter.h"
#include "support/text.h"
#include "syntax/errors.h"
#include "syntax/parse.h"

namespace fusible {
namespace {

void add_comparison(SizeFacts& facts, const Expr& term, const Scope& no_facts) {
  const auto comparison = called_primitive(term);
  if (!comparison || !is_comparison(*comparison)) throw Error("a fact is a comparison of sizes");
  const Size left = compute(children(term)[0], no_facts).size();
  const Size right = compute(children(term)[1], no_facts).size();
  if (compare(no_facts.graph, *comparison, left, right) == Truth::yes) return;
  const auto fact = equivalent_fact(*comparison, left, right);
  if (!fact) {
    fail_at(term.span, (left - right).is_constant() ? "this is false" : "this cannot be kept as a fact",
            {help("a fact bounds one size, as in 't <= 512', or gives it a divisor, as in 't % 8 == 0'")});
  }
  add_fact(facts, *fact);
}

/// Runs `use` on a scope that knows no rule file.
template <class Use>
auto in_bare_scope(Graph& graph, Use use) {
  const Program program;
  const Visible visible{.program = program};
  const Attributes options;
  Findings findings;
  GraphScope scope(visible, graph, options, findings);
  try {
    return use(scope);
  } catch (const GraphScope::Reported&) {
    throw Error(std::move(findings.errors));
  }
}

}  // namespace

GraphScope::GraphScope(const Visible& visible, Graph& graph, const Attributes& options, Findings& findings)
    : visible_(visible), graph_(graph), findings_(findings), scope_{visible.program, graph, options, {}} {}

void GraphScope::bind(const ast::Name& name, Datum datum) {
  if (name.is("_")) return;
  const auto [first, is_new] = values.emplace(name.text, Binding{datum, name.span});
  if (!is_new) {
    findings_.error(name.span, fmt::format("'{}' is bound already", name.text),
                    {note_at(first->second.span, "the first is here")});
  }
  const auto* value = datum.get_if<ValueId>();
  if (value != nullptr && graph_[*value].name.empty()) graph_.set_name(*value, name.text);
}

std::optional<Datum> GraphScope::look_up(const ast::Name& name, Resolver::Role role) {
  const bool wants_size = role != Resolver::Role::operand;
  if (wants_size && (attributes_name_sizes || symbols.contains(name.text))) {
    return Size::symbol(*symbols.insert(name.text).first);
  }
  if (const auto found = values.find(name.text); found != values.end()) {
    if (found->second.datum.is_none()) throw Reported();
    findings_.refer(name.span, found->second.span);
    return found->second.datum;
  }
  if (symbols.contains(name.text)) return Size::symbol(name.text);
  if (visible_.options.contains(name.text)) return std::nullopt;
  std::vector<std::string> known(symbols.begin(), symbols.end());
  for (const auto& [text, binding] : values) known.push_back(text);
  fail_at(name.span, unknown_name(wants_size ? "size" : "value", name.text,
                                  name.text.size() > 1 ? std::span(known) : std::span<std::string>()));
}

template <class Resolve>
auto GraphScope::resolved(Resolve resolve) {
  std::vector<VariableInfo> variables;
  Resolver resolver(visible_, findings_, variables);
  resolver.graph_names = [this](const ast::Name& name, Resolver::Role role) { return look_up(name, role); };
  const std::size_t errors_before = findings_.errors.size();
  auto made = resolve(resolver);
  if (findings_.errors.size() > errors_before) throw Reported();
  return made;
}

Expr GraphScope::resolve(const ast::Expr& source, Resolver::Role role) {
  return resolved([&](Resolver& resolver) { return resolver.expr(source, role); });
}

Datum GraphScope::datum(const ast::Expr& source, Resolver::Role role) {
  return Interpreter({scope_.program, graph_, scope_.options}, scope_.variables).value(resolve(source, role));
}

ValueId GraphScope::tensor(const ast::Expr& source) {
  const Datum found = source.kind == ast::Expr::Kind::name ? datum(source, Resolver::Role::operand) : Datum(false);
  if (found.is_none()) return {};
  if (found.get_if<ValueId>() == nullptr) fail_at(source.span, "expected the name of a tensor");
  return found.value();
}

TensorType GraphScope::type(const ast::Type& source) {
  // New names in a type are sizes, whatever else has that name.
  const auto declare = [this](const auto& self, const std::vector<ast::Expr>& sizes) -> void {
    for (const ast::Expr& size : sizes) {
      if (size.kind == ast::Expr::Kind::name && !size.name.is("_")) symbols.insert(size.name.text);
      const std::string& callee = size.name.text;
      const bool takes_sizes = callee == "min" || callee == "max" || callee == "broadcast" || callee == "ceil_div";
      if (size.kind != ast::Expr::Kind::call || takes_sizes) self(self, size.operands);
    }
  };
  if (source.dims) declare(declare, *source.dims);
  declare(declare, source.strides);
  const TypePattern pattern = resolved([&](Resolver& resolver) { return resolver.type(source); });
  const auto sizes = [&](const std::vector<Expr>& stated) {
    Shape shape;
    for (const Expr& size : stated) {
      const Datum held = compute(size, scope_);
      if (held.get_if<Size>() == nullptr || (held.size().constant().value_or(0) < 0 && &stated == &pattern.dims)) {
        fail_at(size.span, "a size is a name or an integer that is not negative");
      }
      shape.push_back(held.size());
    }
    return shape;
  };
  TensorType type;
  if (pattern.dtype) type.dtype = compute(*pattern.dtype, scope_).dtype();
  if (!pattern.has_shape || pattern.rest) return type;
  type.shape = sizes(pattern.dims);
  type.strides = sizes(pattern.strides);
  return type;
}

void GraphScope::assume(const ast::Expr& condition) {
  Graph without_facts = graph_;  // they would settle the condition, and hide what it says
  without_facts.facts = {};
  const Expr whole = resolve(condition, Resolver::Role::attribute);
  for (const Expr* term : conjuncts(whole)) {
    try {
      add_comparison(graph_.facts, *term, {scope_.program, without_facts, scope_.options, {}});
    } catch (const Error& error) {
      if (!error.diagnostics().empty()) throw;
      fail_at(term->span, error.what());
    }
  }
}

std::vector<std::string> assume(SizeFacts& facts, std::string condition) {
  const ast::Expr source = parse_expression(make_source("<condition>", std::move(condition)));
  Graph graph;
  graph.facts = facts;
  return in_bare_scope(graph, [&](GraphScope& scope) {
    scope.attributes_name_sizes = true;
    scope.assume(source);
    facts = graph.facts;
    return std::vector(scope.symbols.begin(), scope.symbols.end());
  });
}

Size parse_size(std::string text) {
  const ast::Expr source = parse_expression(make_source("<size>", std::move(text)));
  Graph graph;
  return in_bare_scope(graph, [&](GraphScope& scope) {
    scope.attributes_name_sizes = true;
    return scope.datum(source).size();
  });
}

TensorType parse_type(const std::string& text) {
  const ast::Expr source = parse_expression(make_source("<type>", "_: " + text));
  if (!source.type) throw Error(fmt::format("'{}' is no type", printable(text)));
  Graph graph;
  return in_bare_scope(graph, [&](GraphScope& scope) { return scope.type(*source.type); });
}

Datum parse_datum(std::string text) {
  try {
    Graph graph;
    return in_bare_scope(graph,
                         [&](GraphScope& scope) { return scope.datum(parse_expression(make_source("", text))); });
  } catch (const Error&) {
    return text;
  }
}

}  // namespace fusible
