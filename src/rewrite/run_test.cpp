#include "rewrite/run_test.h"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "rewrite/pipeline.h"
#include "support/text.h"
#include "syntax/errors.h"

namespace fusible {
namespace {

std::size_t observed_count(const Report& report, const ast::Expectation& expected) {
  if (!expected.uses) return report.count(expected.name.text);
  std::size_t uses = 0;
  for (const Report::Applied& match : report.matches) uses += std::ranges::count(match.uses, expected.name.text);
  return uses;
}

Diagnostic what_matched(const Report& report) {
  std::map<std::string, int> counts;
  for (const Report::Applied& match : report.matches) ++counts[match.rule];
  std::vector<std::string> items;
  for (const auto& [rule, count] : counts) items.push_back(fmt::format("{}: {}", rule, count));
  return note_at({}, items.empty() ? "no rule matched" : "the matches were " + listed(items, "and"));
}

}  // namespace

std::vector<Diagnostic> run_test(const RuleSet& rules, const TestCase& test) {
  Findings findings;
  ReadGraph read = read_test(test, findings);
  if (!findings.errors.empty()) return findings.errors;
  try {
    if (!read.is_exact) normalize(read.graph, rules);
    const Report report = rewrite(std::move(read.graph), rules, read.options).report;
    for (const ast::Expectation& expected : test.source->expectations) {
      const std::size_t found = observed_count(report, expected);
      const auto wanted = static_cast<std::size_t>(expected.count.value.integer());
      if (found == wanted) continue;
      findings.error(expected.span,
                     fmt::format("expected {} of '{}', found {}",
                                 expected.uses ? counted(wanted, "use") : counted(wanted, "match", "matches"),
                                 expected.name.text, found),
                     {what_matched(report)});
    }
  } catch (const Error& error) {
    findings.add(error, test.source->name.span);
  }
  return findings.errors;
}

}  // namespace fusible
