// From the parse tree to the AST: declarations.
#include "syntax/parse.h"

#include <optional>
#include <utility>

#include <fmt/format.h>

#include "syntax/errors.h"
#include "syntax/syntax.h"

namespace fusible {
namespace {

using P = FuseParser;

class FileReader {
 public:
  explicit FileReader(const std::shared_ptr<const SourceFile>& source) : syntax_(source), file_{.source = source} {}

  ast::File read() && {
    syntax_.for_each_declaration(file_, [this](P::DeclarationContext* context) { add(context); });
    // Errors in a text of another version would only mislead.
    if (version_error_) return {.source = file_.source, .errors = {*version_error_}};
    return std::move(file_);
  }

 private:
  void add(P::DeclarationContext* context) {
    if (auto* it = context->version()) check_version(it);
    if (auto* it = context->importing()) file_.imports.push_back(to_name(syntax_, it->stop));
    if (auto* it = context->option()) file_.options.push_back(option(it));
    if (auto* it = context->definition()) {
      const bool is_op = syntax_.text(it->kind) == "op";
      add_definition(is_op ? Kind::op : Kind::pattern, it, nullptr, it->spellings());
    }
    if (auto* it = context->externOp()) add_definition(Kind::extern_op, it, it->results(), it->spellings());
    if (auto* it = context->externFn()) add_definition(Kind::extern_fn, it, it->results(), nullptr);
    if (auto* it = context->ruleDefinition()) file_.rules.push_back(rule(it));
    if (auto* it = context->pipeline()) file_.pipelines.push_back(pipeline(it));
    if (auto* it = context->test()) file_.tests.push_back(test(it));
    if (auto* it = context->graph()) file_.graphs.push_back(graph(it));
  }

  void check_version(P::VersionContext* context) {
    const ast::Expr number = to_number(syntax_, context->stop);
    if (number.value.number() == fuse_version) return;
    version_error_ = error_at(number.span, fmt::format("this file is of version {}, but this Fusible reads version {}",
                                                       number.span.text(), fuse_version));
  }

  [[nodiscard]] ast::Name name(P::NameContext* context) const {
    return context != nullptr ? to_name(syntax_, context->start) : ast::Name{};
  }
  [[nodiscard]] ast::Expr expr(P::ExpressionContext* context) const { return to_expr(syntax_, context); }
  [[nodiscard]] std::optional<ast::Expr> optional_expr(P::ExpressionContext* context) const {
    return context != nullptr ? std::optional(expr(context)) : std::nullopt;
  }
  [[nodiscard]] ast::Expr variable(P::NameContext* context) const {
    return {.kind = ast::Expr::Kind::name, .span = syntax_.span(context), .name = name(context)};
  }

  ast::Option option(P::OptionContext* context) const { return {name(context->name()), expr(context->expression())}; }

  [[nodiscard]] std::vector<ast::Expr> marks(const std::vector<P::MarkContext*>& contexts) const {
    std::vector<ast::Expr> all;
    for (auto* mark : contexts) all.push_back(to_call(syntax_, mark->name(), mark->arguments()));
    return all;
  }

  ast::Line line(P::LineContext* context) const {
    ast::Line line{.replaces = syntax_.text(context->arrow) == "->",
                   .value = expr(context->expression()),
                   .span = join(syntax_.span(context->start), syntax_.span(context->expression())),
                   .marks = marks(context->mark())};
    for (auto* target : context->target()) {
      line.targets.push_back(variable(target->name()));
      line.targets.back().type = to_type(syntax_, target->annotation());
      line.targets.back().span = syntax_.span(target);
    }
    return line;
  }

  std::vector<ast::Parameter> parameters(P::ParametersContext* context) const {
    std::vector<ast::Parameter> all;
    for (auto* parameter : context->parameter()) {
      all.push_back({.name = name(parameter->name()),
                     .modifier = parameter->modifier != nullptr ? to_name(syntax_, parameter->modifier) : ast::Name{},
                     .type = to_type(syntax_, parameter->annotation()),
                     .fallback = optional_expr(parameter->expression())});
    }
    return all;
  }

  ast::Spelling block(P::BlockContext* context) const {
    ast::Spelling spelling{.span = syntax_.span(context)};
    for (auto* each : context->line()) spelling.lines.push_back(line(each));
    for (auto* result : context->expression()) spelling.results.push_back(expr(result));
    for (auto* guard : context->guard()) spelling.guards.push_back(expr(guard->expression()));
    return spelling;
  }

  std::vector<ast::Spelling> spellings(P::SpellingsContext* context) const {
    std::vector<ast::Spelling> all;
    if (context->block() != nullptr) all.push_back(block(context->block()));
    if (context->guard() != nullptr) all.back().guards.push_back(expr(context->guard()->expression()));
    for (auto* each : context->spelling()) {
      ast::Spelling& spelling = all.emplace_back(each->block() != nullptr ? block(each->block()) : ast::Spelling{});
      for (auto* result : each->expression()) spelling.results.push_back(expr(result));
      if (each->guard() != nullptr) spelling.guards.push_back(expr(each->guard()->expression()));
      spelling.span = syntax_.span(each);
    }
    return all;
  }

  using Kind = ast::Definition::Kind;

  void add_definition(Kind kind, antlr4::ParserRuleContext* context, P::ResultsContext* results,
                      P::SpellingsContext* body) {
    ast::Definition definition{.kind = kind,
                               .name = name(context->getRuleContext<P::NameContext>(0)),
                               .extends = body != nullptr && body->extend != nullptr,
                               .parameters = parameters(context->getRuleContext<P::ParametersContext>(0)),
                               .span = syntax_.span(context)};
    if (results != nullptr) {
      for (auto* type : results->type()) definition.results.push_back(to_type(syntax_, type));
    }
    if (body != nullptr) definition.spellings = spellings(body);
    file_.definitions.push_back(std::move(definition));
  }

  std::vector<ast::Line> lines(P::LinesContext* several, P::LineContext* one) const {
    std::vector<ast::Line> all;
    if (one != nullptr) all.push_back(line(one));
    if (several == nullptr) return all;
    for (auto* each : several->line()) all.push_back(line(each));
    return all;
  }

  ast::Clause clause(P::ClauseContext* context) const {
    using enum ast::Clause::Kind;
    const Span keyword = syntax_.span(context->start);
    if (auto* it = context->through()) return {.kind = through, .keyword = keyword, .expr = variable(it->name())};
    if (auto* it = context->guard()) return {.kind = where, .keyword = keyword, .expr = expr(it->expression())};
    if (auto* it = context->fuse()) {
      if (it->name() != nullptr) return {.kind = fuse_grow, .keyword = keyword, .expr = variable(it->name())};
      return {.kind = it->grow != nullptr ? fuse_grow : fuse, .keyword = keyword};
    }
    if (auto* it = context->rewrite())
      return {.kind = rewrite, .keyword = keyword, .lines = lines(it->lines(), it->line())};
    P::MatchingContext* matching = context->matching();
    ast::Clause clause{.kind = match, .keyword = keyword, .lines = lines(matching->lines(), matching->line())};
    if (auto* unnamed = matching->expression()) {
      clause.lines.push_back({.value = expr(unnamed), .span = syntax_.span(unnamed)});
    }
    return clause;
  }

  ast::Rule rule(P::RuleDefinitionContext* context) const {
    ast::Rule rule{
        .name = name(context->name()), .priority = optional_expr(context->expression()), .span = syntax_.span(context)};
    for (auto* each : context->clause()) rule.clauses.push_back(clause(each));
    return rule;
  }

  ast::Pass pass(P::PassContext* context) const {
    const std::vector<P::NameContext*> names = context->name();
    ast::Pass pass{.name = name(names.front())};
    for (std::size_t i = 1; i < names.size(); ++i) pass.rules.push_back(name(names[i]));
    for (auto* option : context->passOption()) {
      const std::string_view word = syntax_.text(option->word);
      if (word == "repeat") pass.repeat = true;
      if (word == "when") pass.conditions.push_back(expr(option->expression()));
      if (word == "before") pass.before = name(option->name());
      if (word == "after") pass.after = name(option->name());
    }
    return pass;
  }

  ast::Pipeline pipeline(P::PipelineContext* context) const {
    ast::Pipeline pipeline{.name = name(context->name())};
    for (auto* each : context->pass()) pipeline.passes.push_back(pass(each));
    return pipeline;
  }

  ast::Statement statement(P::StatementContext* context) const {
    ast::Statement statement;
    if (auto* region = context->region()) {
      statement.line.value = to_call(syntax_, region->name(), region->arguments());
      statement.line.span = statement.line.value.span;
      statement.line.marks = marks(region->mark());
      statement.region = body(region->statement(), region->output());
    } else {
      statement.line = line(context->line());
    }
    return statement;
  }

  [[nodiscard]] ast::Body body(const std::vector<P::StatementContext*>& statements,
                               const std::vector<P::OutputContext*>& outputs) const {
    ast::Body body;
    body.statements.reserve(statements.size());
    for (auto* each : statements) body.statements.push_back(statement(each));
    for (auto* output : outputs) body.outputs.push_back({expr(output->expression()), name(output->name())});
    return body;
  }

  ast::Graph graph(P::GraphContext* context) const {
    std::vector<ast::Expr> facts;
    for (auto* guard : context->guard()) facts.push_back(expr(guard->expression()));
    return {.name = name(context->name()),
            .inputs = parameters(context->parameters()),
            .facts = std::move(facts),
            .marks = marks(context->mark()),
            .body = body(context->statement(), context->output()),
            .keyword = syntax_.span(context->start)};
  }

  void add_clause(ast::Test& test, P::TestClauseContext* context) const {
    const std::string_view word = syntax_.text(context->start);
    if (word == "graph") test.graphs.push_back(graph(context->graph()));
    if (word == "option") test.options.push_back(option(context->option()));
    if (word == "assume") test.assumptions.push_back(expr(context->expression()));
    if (word == "target") test.target = to_name(syntax_, context->stop);
    if (word == "pipeline") test.pipeline = to_name(syntax_, context->stop);
    if (word == "disable") test.disabled.push_back(to_name(syntax_, context->stop));
    if (word != "expect") return;
    for (auto* each : context->expect()->expectation()) {
      test.expectations.push_back({.uses = each->uses != nullptr,
                                   .name = name(each->name()),
                                   .count = to_number(syntax_, each->stop),
                                   .span = syntax_.span(each)});
    }
  }

  ast::Test test(P::TestContext* context) const {
    ast::Test test{.name = to_name(syntax_, context->STRING()->getSymbol())};
    for (auto* each : context->testClause()) add_clause(test, each);
    return test;
  }

  Syntax syntax_;
  ast::File file_;
  std::optional<Diagnostic> version_error_;
};

}  // namespace

ast::File parse(const std::shared_ptr<const SourceFile>& source) { return FileReader(source).read(); }

}  // namespace fusible
