#include "cli/rule_flags.h"

#include <filesystem>

#include "cli/console.h"

namespace fusible::cli {

void RuleFlags::declare(Flags& flags) {
  flags.add({"-p,--patterns", &files, "FILE", "Add the rules of a .fuse file; may be repeated"});
  flags.add({"--no-std", &no_standard, "", "Leave the standard rules out; the standard ops stay"});
}

RuleSet RuleFlags::load(Context& context) const {
  const std::vector<std::filesystem::path> paths(files.begin(), files.end());
  RuleSet rules = context.load_files(paths, {.standard_rules = !no_standard});
  for (const Diagnostic& warning : rules.warnings()) complain(warning);
  return rules;
}

}  // namespace fusible::cli
