// The exact text of every error and warning.
#include <gmock/gmock.h>

#include "golden.h"
#include "lang/check.h"
#include "rewrite/run_test.h"

namespace fusible {
namespace {

/// A place in a standard file is left out, so that editing those files breaks no test.
std::string rendered(std::vector<Diagnostic> diagnostics) {
  std::string text;
  for (Diagnostic& diagnostic : diagnostics) {
    for (Diagnostic& note : diagnostic.notes) {
      if (note.span.file && is_builtin(note.span)) note.span = {};
    }
    text += render(diagnostic);
  }
  return text;
}

using Mistakes = EachFile;

TEST_P(Mistakes, AreReportedAsExpected) {
  const std::filesystem::path file = GetParam();
  const Analysis analysis = analyze({&file, 1}, {.standard_rules = false, .checks_graphs = true});
  std::string text = rendered(analysis.errors) + rendered(analysis.program->warnings);
  if (analysis.errors.empty()) {
    const RuleSet rules(analysis.program);
    for (const auto& test : analysis.program->tests) text += rendered(run_test(rules, *test));
  }
  EXPECT_NE(text, "");
  expect_golden(file, text);
}

INSTANTIATE_TEST_SUITE_P(Files, Mistakes, testing::ValuesIn(files_in("lang/diagnostics")), file_stem);

}  // namespace
}  // namespace fusible
