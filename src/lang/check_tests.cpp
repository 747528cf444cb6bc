#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "lang/checker.h"
#include "lang/test_case.h"
#include "syntax/errors.h"

namespace fusible {
namespace {

/// Reports the name unless one of the items has it.
template <class Named>
void expect_name(std::string_view kind, const ast::Name& name, const std::vector<Named>& items, const Visible& visible,
                 Findings& findings, std::vector<Diagnostic> notes = {}) {
  if (const auto found = std::ranges::find(items, name.text, &Named::name); found != items.end()) {
    if constexpr (!std::is_same_v<Named, Pipeline>) findings.refer(name.span, found->span);
    return;
  }
  std::vector<std::string> known;
  for (const Named& item : items) known.push_back(item.name);
  if (!visible.broken.contains(name.text))
    findings.error(name.span, unknown_name(kind, name.text, known), std::move(notes));
}

void check_expectation(const ast::Expectation& expected, const Visible& visible, Findings& findings) {
  const ast::Name& name = expected.name;
  if (expected.count.value.get_if<Size>() == nullptr) findings.error(expected.count.span, "a count is an integer");
  if (expected.uses) return expect_name("op", name, visible.program.definitions, visible, findings);
  std::vector<Diagnostic> notes;
  if (visible.definitions.contains(name.text))
    notes.push_back(help(fmt::format("count an op with 'expect uses {}'", name.text)));
  expect_name("rule", name, visible.program.rules, visible, findings, std::move(notes));
}

std::vector<VariableInfo> passes_and_rules(const Program& program) {
  std::vector<VariableInfo> all;
  for (const Rule& rule : program.rules) all.push_back({rule.name, rule.span});
  for (const Pipeline& pipeline : program.pipelines) {
    for (const Pass& pass : pipeline.passes) all.push_back({pass.name, pass.span});
  }
  return all;
}

RewriteOptions test_settings(const ast::Test& test, const Visible& visible, Findings& findings) {
  const Program& program = visible.program;
  RewriteOptions settings{.pipeline = test.pipeline.text};
  if (test.target.is_present()) settings.target = test.target.text;
  if (test.pipeline.is_present()) expect_name("pipeline", test.pipeline, program.pipelines, visible, findings);
  for (const ast::Name& name : test.disabled) {
    expect_name("pass or rule", name, passes_and_rules(program), visible, findings);
    settings.disabled.push_back(name.text);
  }
  for (const ast::Option& option : test.options) {
    if (!program.options.contains(option.name.text)) {
      findings.error(option.name.span, unknown_name("option", option.name.text,
                                                    std::vector(visible.options.begin(), visible.options.end())));
    }
    settings.options.set(option.name.text, constant_value(visible, findings, option.value));
  }
  return settings;
}

/// Building a graph runs definitions, so all must have been read and found sound.
bool can_run_definitions(const Checker& checker) {
  const auto has_error = [&](const ast::Definition& definition) {
    return std::ranges::any_of(checker.findings.errors, [&, whole = definition.span](const Diagnostic& error) {
      return error.span.file == whole.file && whole.begin <= error.span.begin && error.span.begin < whole.end;
    });
  };
  return std::ranges::all_of(checker.units, [&](const Unit& unit) {
    return unit.file->errors.empty() && unit.imports.size() == unit.file->imports.size() &&
           std::ranges::none_of(unit.file->definitions, has_error);
  });
}

}  // namespace

ReadGraph read_test(const TestCase& test, Findings& findings) {
  const ast::Test& source = *test.source;
  RewriteOptions settings = test_settings(source, *test.visible, findings);
  if (source.expectations.empty())
    findings.error(source.name.span, "this test expects nothing", {help("add 'expect RULE: COUNT'")});
  for (const ast::Expectation& expected : source.expectations) check_expectation(expected, *test.visible, findings);
  if (source.graphs.size() != 1) {
    findings.error(source.graphs.empty() ? source.name.span : source.graphs[1].keyword, "a test has one graph");
    return {};
  }
  ReadGraph read = read_graph(source.graphs.front(), *test.visible, findings, settings.options, source.assumptions);
  read.options = std::move(settings);
  return read;
}

void check_tests(Checker& checker) {
  for (std::size_t unit = 0; unit < checker.units.size(); ++unit) {
    const std::shared_ptr<const ast::File>& file = checker.units[unit].file;
    for (const ast::Test& test : file->tests) {
      checker.program.tests.push_back(std::make_shared<TestCase>(TestCase{{file, &test}, checker.visible[unit]}));
    }
  }
  if (!checker.options.checks_graphs || !can_run_definitions(checker)) return;
  for (const auto& test : checker.program.tests) read_test(*test, checker.findings);
  for (std::size_t unit = 0; unit < checker.units.size(); ++unit) {
    for (const ast::Graph& graph : checker.units[unit].file->graphs)
      read_graph(graph, *checker.visible[unit], checker.findings);
  }
}

}  // namespace fusible
