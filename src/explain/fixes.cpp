#include "explain/fixes.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "explain/proposals.h"
#include "explain/rule_writer.h"
#include "explain/same_meaning.h"
#include "lang/sources.h"
#include "rewrite/change.h"
#include "rewrite/pipeline.h"
#include "rewrite/reload.h"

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

  [[nodiscard]] std::optional<Fix> find() const {
    for (const Fix& edit : propose_edits(program_, finding_)) {
      if (std::optional<Fix> fix = as_spelling(edit)) return fix;
      if (std::optional<Fix> fix = in_place(edit)) return fix;
    }
    return as_rule_of_its_own();
  }

 private:
  /// An op gains a spelling and keeps those that it has, but only one that computes the same.
  [[nodiscard]] std::optional<Fix> as_spelling(const Fix& edit) const {
    for (std::size_t index = 0; index < program_.definitions.size(); ++index) {
      const Definition& op = program_.definitions[index];
      const auto old =
          std::ranges::find_if(op.spellings, [&](const Spelling& each) { return encloses(each.span, edit.span); });
      if (old == op.spellings.end()) continue;
      std::vector<std::string_view> parameters;
      for (std::size_t i = 0; i < op.parameters.size(); ++i) parameters.push_back(old->variables[i].name);
      const bool is_pattern = op.kind == Definition::Kind::pattern;
      const auto keeps_meaning = [&](const Program& mended) {
        const Definition& extended = mended.definitions[index];
        return is_pattern || have_same_meaning(mended, extended, extended.spellings.front(), extended.spellings.back());
      };
      return checked(
          {.summary = is_pattern
                          ? fmt::format("add a choice to '{}'", op.name)
                          : fmt::format("add a spelling of '{}', which agrees with it on random inputs", op.name),
           .text = fmt::format("{} {}({}) |= {}", is_pattern ? "pattern" : "op", op.name, fmt::join(parameters, ", "),
                               edited(old->span, edit))},
          finding_.rule().name, keeps_meaning);
    }
    return std::nullopt;
  }

  /// A standard rule is not edited, but replaced by the user's copy.
  [[nodiscard]] std::optional<Fix> in_place(const Fix& edit) const {
    const Rule& rule = finding_.rule();
    // One spelling of several cannot change its meaning alone.
    const auto is_shared_meaning = [&](const Definition& op) {
      return op.kind == Definition::Kind::op && op.spellings.size() > 1 &&
             std::ranges::any_of(op.spellings, [&](const Spelling& each) { return encloses(each.span, edit.span); });
    };
    if (std::ranges::any_of(program_.definitions, is_shared_meaning)) return std::nullopt;
    if (!is_builtin(edit.span)) return checked(edit, rule.name);
    if (!encloses(rule.extent, edit.span) || rule.action != Action::fuse) return std::nullopt;
    return checked({.summary = edit.summary + ", in a copy of the rule", .text = edited(rule.extent, edit)}, rule.name);
  }

  /// The graph computes something else than the rule's ops, but it can be fused all the same.
  [[nodiscard]] std::optional<Fix> as_rule_of_its_own() const {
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
                   name);
  }

  [[nodiscard]] std::optional<Fix> checked(Fix fix, const std::string& rule,
                                           const std::function<bool(const Program&)>& is_sound = {}) const {
    const std::string root = display_name(*finding_.graph, (*finding_.graph)[finding_.match.roots[0]]);
    try {
      const RuleSet mended = with_edit(rules_, fix.span, fix.text);
      if (is_sound && !is_sound(mended.program())) return std::nullopt;
      const Report report = run_pipeline(graph_, mended, options_).report;
      fix.matches = report.count(rule) - report_.count(rule);
      const auto is_here = [&](const Report::Applied& match) {
        return match.rule == rule && contains(match.nodes, root);
      };
      if (fix.matches > 0 && std::ranges::any_of(report.matches, is_here)) return fix;
    } catch (const Error&) {
      return std::nullopt;  // the edit is not valid, so it is no fix
    }
    return std::nullopt;
  }

  const Graph& graph_;
  const RuleSet& rules_;
  const Program& program_;
  RewriteOptions options_;
  const Report& report_;
  const Finding& finding_;
};

}  // namespace

std::optional<Fix> find_fix(const Graph& graph, const RuleSet& rules, const RewriteOptions& options,
                            const Report& report, const Finding& finding) {
  return FixFinder(graph, rules, options, report, finding).find();
}

}  // namespace fusible
