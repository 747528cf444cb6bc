#include <algorithm>
#include <cstdint>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "graph/order.h"
#include "graph/primitives.h"
#include "lang/checker.h"
#include "lang/expr.h"
#include "syntax/errors.h"

namespace fusible {
namespace {

using Clause = ast::Clause::Kind;

constexpr std::size_t most_match_lines = 256;

/// The names that stand for tensors: not sizes, types or attributes.
void collect_operands(const Expr& expr, std::set<VariableId>& names) {
  if (const VariableId id = variable_of(expr)) names.insert(id);
  for (const Expr& child : children(expr)) collect_operands(child, names);
}

/// Whether building the op fails without this parameter, because its meaning computes with it.
bool needs(const Expr& expr, VariableId parameter) {
  const auto* call = std::get_if<Expr::Call>(&expr.form);
  if (call == nullptr || called_builtin(expr) != nullptr) return false;
  const auto arguments = children(expr).first(call->optional ? 1 : call->arguments.size());
  const bool is_arithmetic = called_primitive(expr) && called_primitive(expr) < Primitive::equal;
  return std::ranges::any_of(arguments, [&](const Expr& argument) {
    return (is_arithmetic && variable_of(argument) == parameter) || needs(argument, parameter);
  });
}

class RuleChecker {
 public:
  RuleChecker(const ast::Rule& source, const Visible& visible, Findings& findings)
      : source_(source),
        visible_(visible),
        findings_(findings),
        rule_{.name = source.name.text, .span = source.name.span, .extent = source.span},
        resolver_(visible, findings, rule_.variables) {}

  Rule check() && {
    if (source_.priority) check_priority(*source_.priority);
    const ast::Clause* match = only("a 'match'", {Clause::match});
    const ast::Clause* action = only("'fuse' or 'rewrite'", {Clause::fuse, Clause::fuse_grow, Clause::rewrite});
    if (match == nullptr) return std::move(rule_);
    check_match(*match);
    for (const ast::Clause& clause : source_.clauses) {
      if (clause.expr && clause.kind == Clause::through) check_through(clause.expr->name);
      if (clause.expr && clause.kind == Clause::where) add_guard(*clause.expr);
    }
    if (action != nullptr && action->kind == Clause::fuse_grow) check_growth(*action);
    if (action != nullptr && action->kind == Clause::rewrite) check_rewrite(*action);
    return std::move(rule_);
  }

 private:
  const ast::Clause* only(std::string_view what, std::initializer_list<Clause> kinds) {
    const ast::Clause* found = nullptr;
    for (const ast::Clause& clause : source_.clauses) {
      if (std::ranges::count(kinds, clause.kind) == 0) continue;
      if (found == nullptr) {
        found = &clause;
      } else if (clause.kind == Clause::match) {
        findings_.error(clause.keyword, "a rule has one 'match'", {help("put several lines in 'match { ... }'")});
      } else {
        findings_.error(clause.keyword, "a rule has one 'fuse' or 'rewrite'",
                        {note_at(found->keyword, "the first is here")});
      }
    }
    if (found == nullptr)
      findings_.error(rule_.span, fmt::format("rule '{}' needs {}", rule_.name, what), swallowed_keyword());
    return found;
  }

  /// After an operator that lacks its operand, `fuse` is read as that operand.
  [[nodiscard]] std::vector<Diagnostic> swallowed_keyword() const {
    if (has_slash_comment(source_.span.text())) return {comment_help()};
    if (source_.clauses.empty()) return {};
    const ast::Clause& last = source_.clauses.back();
    const ast::Expr* end = last.expr ? &*last.expr : last.lines.empty() ? nullptr : &last.lines.back().value;
    while (end != nullptr && end->kind == ast::Expr::Kind::operation) end = &end->operands.back();
    if (end == nullptr || !end->name.is("fuse")) return {};
    return {note_at(end->span, "this 'fuse' is read as a name, because something is missing before it")};
  }

  void check_priority(const ast::Expr& source) {
    const Datum value = constant_value({.program = visible_.program}, findings_, source);
    const auto* size = value.get_if<Size>();
    if (size != nullptr && std::in_range<std::int32_t>(size->offset())) {
      rule_.priority = static_cast<int>(size->offset());
    } else if (!value.is_none()) {
      findings_.error(source.span, "a priority is an integer of 32 bits");
    }
  }

  void check_through(const ast::Name& name) {
    rule_.through_cast = true;
    if (!name.is("cast"))
      findings_.error(name.span, fmt::format("a rule can look through 'cast', but not '{}'", name.text));
  }

  void check_growth(const ast::Clause& action) {
    rule_.growth = action.expr ? Growth::as_host : Growth::always;
    if (!action.expr || action.expr->name.is("host")) return;
    const ast::Name& name = action.expr->name;
    findings_.error(name.span, fmt::format("a region can grow as 'host', but not as '{}'", name.text));
  }

  void add_guard(const ast::Expr& source) {
    const Expr whole = resolver_.expr(source, Resolver::Role::attribute);
    for (const Expr* term : conjuncts(whole)) rule_.guards.push_back(*term);
  }

  void check_match(const ast::Clause& clause) {
    const std::size_t errors_before = findings_.errors.size();
    resolver_.mode = Resolver::Mode::match;
    resolver_.reserve(clause.lines);
    for (const ast::Line& line : clause.lines) rule_.match.push_back(resolver_.line(line));
    resolver_.mode = Resolver::Mode::build;
    if (clause.lines.empty() || clause.lines.size() > most_match_lines) {
      findings_.error(clause.keyword, fmt::format("a match has from 1 to {} lines", most_match_lines));
    }
    for (const ast::Line& line : clause.lines) {
      const ast::Expr& value = line.value.kind == ast::Expr::Kind::each ? line.value.operands.front() : line.value;
      if (value.kind != ast::Expr::Kind::call && value.kind != ast::Expr::Kind::operation) {
        findings_.error(value.span, "a line of a match needs an operator");
      }
    }
    for (const Line& line : rule_.match) {
      for_each_part(line.value, [this](const Expr& part) { check_no_list_operand(part); });
      if (findings_.errors.size() == errors_before) check_readers(line);
    }
    if (findings_.errors.size() == errors_before) check_links();
  }

  void check_no_list_operand(const Expr& expr) {
    const auto primitive = called_primitive(expr);
    if (!primitive || primitive == Primitive::concat || primitive == Primitive::add) return;
    for (const Expr& operand : children(expr).first(info(*primitive).operands.size())) {
      if (!std::holds_alternative<Expr::Each>(operand.form) || !is_list(operand)) continue;
      findings_.error(operand.span, fmt::format("'{}' takes a tensor, not a list", to_string(*primitive)),
                      {help("put the operator inside the brackets, or combine the list with 'concat' or 'sum_of'")});
    }
  }

  /// A list that no line reads is sought among the readers of a value.
  void check_readers(const Line& line) {
    const auto* each = std::get_if<Expr::Each>(&line.value.form);
    if (each == nullptr || each->is_chain()) return;
    std::set<VariableId> read;
    for (const Line& other : rule_.match) collect_operands(other.value, read);
    std::set<VariableId> names;
    collect_operands(each->body(), names);
    if (read.contains(variable_of(line.targets.front())) ||
        std::ranges::any_of(names, [&](VariableId id) { return !rule_.variables[id.index].is_item; })) {
      return;
    }
    findings_.error(line.value.span, "these items share no value, so they cannot be found together",
                    {help("a name that does not follow 'for' is the same in every item")});
  }

  /// The lines must form one connected piece with no cycle.
  void check_links() {
    const std::size_t count = rule_.match.size();
    std::vector<std::set<VariableId>> read(count);
    std::vector<std::set<VariableId>> named(count);
    std::vector<Edge> feeds;
    for (std::size_t i = 0; i < count; ++i) collect_operands(rule_.match[i].value, read[i]);
    for (std::size_t i = 0; i < count; ++i) {
      named[i] = read[i];
      for (const Expr& target : rule_.match[i].targets) {
        collect_operands(target, named[i]);
        for (std::size_t reader = 0; reader < count; ++reader) {
          if (read[reader].contains(variable_of(target))) feeds.emplace_back(i, reader);
        }
      }
    }
    if (const auto cycle = find_cycle(count, feeds); !cycle.empty()) {
      findings_.error(rule_.match[cycle.front()].span, "this line reads its own result",
                      {help("a name stands for one value throughout a match")});
    }
    std::set<VariableId> reached = named.front();
    const auto touches = [&](const std::set<VariableId>& names) {
      return std::ranges::any_of(names, [&](VariableId id) { return reached.contains(id); });
    };
    for (std::size_t before = 0; std::exchange(before, reached.size()) != reached.size();) {
      for (const auto& names : named) {
        if (touches(names)) reached.insert(names.begin(), names.end());
      }
    }
    if (const auto apart = std::find_if_not(named.begin() + 1, named.end(), touches); apart != named.end()) {
      findings_.error(rule_.match[static_cast<std::size_t>(apart - named.begin())].span,
                      "this line shares no value with the first, so the two cannot be found together");
    }
  }

  VariableId replaced(const ast::Expr& target) {
    const VariableId id = resolver_.find(target.name.text);
    const bool is_result = std::ranges::any_of(
        rule_.match, [&](const Line& line) { return std::ranges::count(line.targets, id, variable_of) > 0; });
    if (!id) {
      resolver_.report_unbound(target.name);
      return id;
    }
    findings_.refer(target.name.span, rule_.variables[id.index].span);
    if (target.type)
      findings_.error(target.type->span, "a replacement has the type of what it replaces, so it states none");
    if (!is_result) {
      findings_.error(target.span, fmt::format("'{}' is no result of a line of the match, so it cannot be replaced",
                                               target.name.text));
    } else if (!replaced_.insert(id).second) {
      findings_.error(target.span, fmt::format("'{}' is replaced twice", target.name.text));
    }
    return id;
  }

  Replacement replacement(const ast::Line& line) {
    Replacement made{.value = resolver_.expr(line.value), .span = line.span};
    for (const ast::Expr& target : line.targets) {
      if (!target.name.is("_")) {
        made.targets.push_back(replaced(target));
      } else if (&target != &line.targets.back()) {
        made.targets.emplace_back();
        findings_.error(target.span, "'_' cannot be replaced",
                        {help("name the results in a line, then replace one by one")});
      }
    }
    return made;
  }

  /// An op that the match used is rebuilt as it was matched. Any other needs what its meaning computes with.
  void check_arguments(const Expr& expr) {
    const DefinitionId id = called_definition(expr);
    if (!id || visible_.program[id].kind == Definition::Kind::extern_op || visible_.program[id].spellings.empty())
      return;
    bool is_matched = false;
    for (const Line& line : rule_.match) {
      for_each_part(line, [&](const Expr& part) { is_matched = is_matched || called_definition(part) == id; });
    }
    const Definition& op = visible_.program[id];
    const Spelling& meaning = op.spellings.front();
    for (std::uint32_t i = 0; i < op.parameters.size() && !is_matched && !meaning.guard; ++i) {
      const auto needs_it = [&](const Expr& part) { return needs(part, {i}); };
      if (is_omitted(children(expr)[i]) && !op.parameters[i].fallback &&
          (std::ranges::any_of(meaning.results, needs_it) ||
           std::ranges::any_of(meaning.lines, needs_it, &Line::value))) {
        findings_.error(expr.span, fmt::format("'{}' needs its argument '{}'", op.name, op.parameters[i].name));
      }
    }
  }

  void check_rewrite(const ast::Clause& clause) {
    rule_.action = Action::rewrite;
    const std::size_t errors_before = findings_.errors.size();
    const auto check_calls = [this](const Expr& part) { check_arguments(part); };
    for (const ast::Line& line : clause.lines) {
      if (line.replaces) {
        for_each_part(std::get<Replacement>(rule_.rewrite.emplace_back(replacement(line))).value, check_calls);
      } else {
        for_each_part(std::get<Line>(rule_.rewrite.emplace_back(resolver_.line(line))), check_calls);
      }
    }
    if (replaced_.empty() && findings_.errors.size() == errors_before) {
      findings_.error(clause.keyword, "this rewrite replaces nothing",
                      {help("replace a matched value with 'y -> ...'")});
    }
  }

  const ast::Rule& source_;
  const Visible& visible_;
  Findings& findings_;
  Rule rule_;
  Resolver resolver_;
  std::set<VariableId> replaced_;
};

}  // namespace

void check_rules(Checker& checker) {
  std::vector<Rule>& rules = checker.program.rules;
  checker.program.normal_form = {.name = "normal_form", .repeat = true};
  std::map<std::string, std::size_t, std::less<>> places;
  for (std::size_t index = 0; index < checker.units.size(); ++index) {
    const Unit& unit = checker.units[index];
    if (unit.is_standard && !unit.is_normal_form && !checker.options.standard_rules) continue;
    for (const ast::Rule& source : unit.file->rules) {
      Rule rule = RuleChecker(source, *checker.visible[index], checker.findings).check();
      rule.is_standard = unit.is_standard;
      const auto [place, is_new] = places.emplace(rule.name, rules.size());
      if (is_new) {
        if (unit.is_normal_form)
          checker.program.normal_form.rules.push_back({static_cast<std::uint32_t>(rules.size())});
        rules.push_back(std::move(rule));
      } else if (Rule& earlier = rules[place->second]; earlier.is_standard && !rule.is_standard) {
        earlier = std::move(rule);
      } else {
        checker.findings.error(rule.span, fmt::format("rule '{}' is defined twice", rule.name),
                               {note_at(earlier.span, "the first is here")});
      }
    }
  }
}

}  // namespace fusible
