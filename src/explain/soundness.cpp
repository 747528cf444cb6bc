#include "explain/soundness.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "lang/expr.h"
#include "rewrite/change.h"
#include "rewrite/settings.h"
#include "verify/rules.h"

namespace fusible {
namespace {

/// A definition, and all that call it however indirectly.
class Dependents {
 public:
  Dependents(const Program& program, DefinitionId first) {
    if (first) ids_.insert(first);
    for (std::size_t known = 0; known != ids_.size();) {
      known = ids_.size();
      for (DefinitionId id{0}; id.index < program.definitions.size(); ++id.index) {
        if (std::ranges::any_of(program[id].spellings, [&](const Spelling& each) { return calls_one(each); }))
          ids_.insert(id);
      }
    }
  }

  [[nodiscard]] const std::set<DefinitionId>& ids() const { return ids_; }

  [[nodiscard]] bool include(const Rule& rule) const {
    const auto calls = [&](const auto& part) { return calls_one(part); };
    const auto builds = [&](const auto& statement) {
      return std::visit([&](const auto& each) { return calls_one(each.value); }, statement);
    };
    return std::ranges::any_of(rule.match, calls) || std::ranges::any_of(rule.guards, calls) ||
           std::ranges::any_of(rule.rewrite, builds);
  }

 private:
  template <class Text>
  [[nodiscard]] bool calls_one(const Text& text) const {
    bool found = false;
    for_each_part(text, [&](const Expr& part) { found = found || ids_.contains(called_definition(part)); });
    return found;
  }

  std::set<DefinitionId> ids_;
};

/// Whether a passing `verify` proves anything about the edit. For a changed constant, it does only if the unedited rule
/// fails it. For a changed comparison it never does, since random data may miss the boundary.
bool data_shows_edit(const Program& original, const Rule& rule, Alteration alters, const verify::Options& settings) {
  if (alters != Alteration::number) return alters != Alteration::boundary;
  return verify::verify_rewrite_rule(original, rule_named(original, rule.name), settings, {&settings.rewrite.target, 1})
             .verdict == verify::Finding::Verdict::wrong;
}

}  // namespace

verify::Finding verify_edit(const RuleSet& original, const RuleSet& edited, const RewriteOptions& options,
                            const EditEffects& effects, const Graph& place) {
  const Program& program = edited.program();
  const Dependents dependents(program, effects.redefined);
  verify::Finding worst;
  for (const DefinitionId id : dependents.ids()) {
    if (program[id].kind == Definition::Kind::extern_op && program[effects.redefined].kind == Definition::Kind::op)
      worst.fail(fmt::format("the meaning of {} changes with it", program[id].name));
  }
  const std::span<const Pass> passes = chosen_passes(program, options);
  const verify::Options settings{.rewrite = {.options = options.options, .target = options.target}};
  for (RuleId id{0}; id.index < program.rules.size() && worst.verdict != verify::Finding::Verdict::wrong; ++id.index) {
    const Rule& rule = program[id];
    if (rule.action != Action::rewrite) continue;
    const bool may_run =
        !rule.is_standard || std::ranges::any_of(passes, [&](const Pass& pass) { return contains(pass.rules, id); });
    if (!contains(effects.rules, rule.name) && !(may_run && dependents.include(rule))) continue;
    for (verify::Finding finding : {verify::verify_rewrite_rule(program, id, settings, {&options.target, 1}),
                                    verify::verify_rewrite_on(place, program, id, settings)}) {
      if (finding.verdict > worst.verdict) worst = std::move(finding);
    }
    if (worst.verdict == verify::Finding::Verdict::right &&
        !data_shows_edit(original.program(), rule, effects.alters, settings))
      worst.skip(fmt::format("rule {} may change values that random data does not reach", rule.name));
  }
  return worst;
}

}  // namespace fusible
