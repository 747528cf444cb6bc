#include "explain/fixes.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "explain/proposals.h"
#include "explain/rule_writer.h"
#include "explain/soundness.h"
#include "lang/sources.h"
#include "rewrite/change.h"
#include "rewrite/pipeline.h"
#include "rewrite/reload.h"
#include "support/text.h"
#include "verify/rules.h"

namespace fusible {
namespace {

bool encloses(const Span& outer, const Span& inner) {
  return outer.file == inner.file && outer.begin <= inner.begin && inner.end <= outer.end;
}

/// The text of `outer` with the edit made.
std::string edited(const Span& outer, const Fix& edit) {
  return std::string(outer.text()).replace(edit.span.begin - outer.begin, edit.span.end - edit.span.begin, edit.text);
}

class FixFinder {
 public:
  FixFinder(const Graph& graph, const RuleSet& rules, const RewriteOptions& options, const Report& report,
            const Finding& finding)
      : graph_(graph), rules_(rules), program_(rules.program()), options_(options), report_(report), finding_(finding) {
    options_.observer = nullptr;
  }

  FixSearch find() && {
    for (const Proposal& proposal : propose_edits(program_, finding_)) {
      if (std::optional<Fix> fix = as_spelling(proposal)) return {std::move(fix)};
      if (std::optional<Fix> fix = in_place(proposal)) return {std::move(fix)};
    }
    std::optional<Fix> fix = as_rule_of_its_own();
    return {std::move(fix), std::move(warning_)};
  }

 private:
  /// What an edit must satisfy, besides making `rule` fire at the place.
  struct Requirements {
    std::string rule;
    DefinitionId redefined;
    DefinitionId respelled;  // its last spelling must mean what its first does
    Alteration alters = Alteration::step;
    bool may_be_unchecked = false;
  };

  /// The op or pattern in whose text the span lies, and that spelling.
  [[nodiscard]] std::pair<DefinitionId, const Spelling*> spelling_around(const Span& span) const {
    for (DefinitionId id{0}; id.index < program_.definitions.size(); ++id.index) {
      for (const Spelling& spelling : program_[id].spellings) {
        if (encloses(spelling.span, span)) return {id, &spelling};
      }
    }
    return {};
  }

  /// An op gains a spelling and keeps those that it has, but only one that computes the same.
  std::optional<Fix> as_spelling(const Proposal& proposal) {
    const Fix& edit = proposal.edit;
    const auto [id, old] = spelling_around(edit.span);
    if (!id) return std::nullopt;
    const Definition& op = program_[id];
    std::vector<std::string_view> parameters;
    for (std::size_t i = 0; i < op.parameters.size(); ++i) parameters.push_back(old->variables[i].name);
    const bool is_pattern = op.kind == Definition::Kind::pattern;
    // A changed constant or comparison makes another function, even if random inputs do not show it, so it is no
    // spelling.
    if (!is_pattern && proposal.alters > Alteration::step) return std::nullopt;
    Requirements terms{.rule = finding_.rule().name, .alters = proposal.alters, .may_be_unchecked = !is_pattern};
    (is_pattern ? terms.redefined : terms.respelled) = id;
    return checked(
        {.summary = is_pattern ? fmt::format("add a choice to '{}'", op.name)
                               : fmt::format("add a spelling of '{}', which agrees with it on random inputs", op.name),
         .text = fmt::format("{} {}({}) |= {}", is_pattern ? "pattern" : "op", op.name, fmt::join(parameters, ", "),
                             edited(old->span, edit))},
        terms);
  }

  /// A standard rule is not edited, but replaced by the user's copy.
  std::optional<Fix> in_place(const Proposal& proposal) {
    const Fix& edit = proposal.edit;
    const Rule& rule = finding_.rule();
    const DefinitionId op = spelling_around(edit.span).first;
    // One spelling of several cannot change its meaning alone.
    if (op && program_[op].kind == Definition::Kind::op && program_[op].spellings.size() > 1) return std::nullopt;
    if (!is_builtin(edit.span))
      return checked(edit, {.rule = rule.name,
                            .redefined = op,
                            .alters = proposal.alters,
                            .may_be_unchecked = proposal.alters == Alteration::rounding});
    if (!encloses(rule.extent, edit.span) || rule.action != Action::fuse) return std::nullopt;
    return checked({.summary = edit.summary + ", in a copy of the rule", .text = edited(rule.extent, edit)},
                   {rule.name});
  }

  /// The graph computes something else than the rule's ops, but it can be fused all the same.
  std::optional<Fix> as_rule_of_its_own() {
    using enum Mismatch::Kind;
    const auto is_partial = [](const Mismatch& each) {
      return each.kind == other_value || each.kind == missing_root || each.kind == guard;
    };
    const std::vector<NodeId> nodes = finding_.extent();
    if (finding_.rule().action != Action::fuse || finding_.mismatch() == nullptr || nodes.size() < 2 ||
        std::ranges::any_of(finding_.match.forgiven, is_partial) || std::ranges::any_of(nodes, [&](NodeId node) {
          return (*finding_.graph)[node].primitive == Primitive::opaque;
        })) {
      return std::nullopt;
    }
    const std::string name = unused_rule_name(program_, finding_.rule().name + "_variant");
    return checked({.summary = "the graph computes something else, which a rule of its own can fuse",
                    .text = write_rule(program_, subgraph_of(*finding_.graph, nodes), {.name = name})},
                   {name});
  }

  std::optional<Fix> checked(Fix fix, const Requirements& terms) {
    using enum verify::Finding::Verdict;
    const std::string root = display_name(*finding_.graph, (*finding_.graph)[finding_.match.roots[0]]);
    const auto is_here = [&](const Report::Applied& match) {
      return match.rule == terms.rule && contains(match.nodes, root);
    };
    try {
      const RuleSet patched = with_edit(rules_, fix.span, fix.text);
      const Report report = run_pipeline(graph_, patched, options_).report;
      fix.matches = report.count(terms.rule) - report_.count(terms.rule);
      if (fix.matches <= 0 || std::ranges::none_of(report.matches, is_here)) return std::nullopt;
      if (terms.respelled && !keeps_meaning(patched, patched.program()[terms.respelled])) return std::nullopt;

      const verify::Finding worst =
          verify_edit(rules_, patched, options_, {rewrites_that_gain(report), terms.redefined, terms.alters},
                      subgraph_of(*finding_.graph, finding_.extent()));
      if (worst.verdict == unchecked) fix.unchecked = worst.problem;
      if (worst.verdict == right || (worst.verdict == unchecked && terms.may_be_unchecked)) return fix;
      if (warning_.empty()) {
        warning_ =
            printable(fmt::format("it would fire if you were to {}, but {}{}", fix.summary,
                                  worst.verdict == wrong ? "then " : "that cannot be verified: ", worst.problem));
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the edit is not valid, so it is no fix
    }
    return std::nullopt;
  }

  [[nodiscard]] bool keeps_meaning(const RuleSet& patched, const Definition& op) const {
    const verify::Options options{.rewrite = {.options = options_.options, .target = options_.target}};
    return verify::verify_spelling(patched, op, op.spellings.back(), options).verdict ==
           verify::Finding::Verdict::right;
  }

  /// The finding's own rule is among them if it rewrites.
  [[nodiscard]] std::vector<std::string> rewrites_that_gain(const Report& report) const {
    std::map<std::string, int> gains;
    for (const Report::Applied& match : report.matches) gains[match.rule] += match.action == Action::rewrite ? 1 : 0;
    for (const Report::Applied& match : report_.matches) --gains[match.rule];
    std::vector<std::string> rules;
    for (const auto& [rule, gain] : gains) {
      if (gain > 0) rules.push_back(rule);
    }
    return rules;
  }

  const Graph& graph_;
  const RuleSet& rules_;
  const Program& program_;
  RewriteOptions options_;
  const Report& report_;
  const Finding& finding_;
  std::string warning_;
};

}  // namespace

FixSearch find_fix(const Graph& graph, const RuleSet& rules, const RewriteOptions& options, const Report& report,
                   const Finding& finding) {
  return FixFinder(graph, rules, options, report, finding).find();
}

}  // namespace fusible
