// The inventor guesses graphs, and the real matcher and rewriter decide which of them count.
#include <algorithm>
#include <functional>
#include <map>

#include <fmt/format.h>

#include "fusible/graph_text.h"
#include "fusible/observer.h"
#include "lang/expr.h"
#include "lang/sources.h"
#include "rewrite/settings.h"
#include "verify/inventor.h"
#include "verify/meaning.h"
#include "verify/verify.h"

namespace fusible::verify {
namespace {

constexpr int default_cases = 40;
constexpr int default_kernel_cases = 2;
constexpr int guesses_per_case = 50;
constexpr int least_guesses = 2000;
constexpr int guesses_to_shrink = 300;
constexpr std::int64_t elements_per_case = 5000;

std::int64_t element_count(const Graph& graph) {
  std::int64_t count = 0;
  for (const GraphInput& input : graph.inputs()) count += graph.type(input.value).count().offset();
  return count;
}

std::string first_message(const Error& error) {
  return error.diagnostics().empty() ? error.what() : error.diagnostics().front().message;
}

/// Hears why a rule did not apply.
class Objections : public Observer {
 public:
  void on_event(const Graph& /*graph*/, const Event& event) override {
    using enum Event::Kind;
    if (event.kind == refused || event.kind == declined) refusal = event.detail;
  }
  [[nodiscard]] bool wants_steps() const override { return false; }

  std::string refusal;
};

/// The search for cases of one rule or spelling.
class Search {
 public:
  Search(Finding finding, int cases, std::uint64_t seed)
      : finding_(std::move(finding)), wanted_(cases), random_(seed) {}

  /// `guess` judges a case, or else does nothing or throws `Error`.
  Finding run(const Literals& literals, const std::function<void(Palette&)>& guess) {
    try {
      for (last_guess_ = std::max(least_guesses, wanted_ * guesses_per_case); !is_done(); ++guesses_) {
        // Integers divide and round differently, so they are tried only where nothing else matches.
        Palette palette(literals, random_, finding_.cases == 0 && guesses_ > last_guess_ / 2 && random_.chance(0.5));
        try {
          guess(palette);
        } catch (const HostError&) {
          throw;
        } catch (const Error&) {              // NOLINT(bugprone-empty-catch): most guesses do not fit together
        } catch (const std::out_of_range&) {  // NOLINT(bugprone-empty-catch): likewise
        }
      }
    } catch (const HostError& error) {
      finding_.skip(first_message(error));
    }
    return finding_;
  }

  /// After a counterexample, only a smaller graph is worth a look.
  [[nodiscard]] bool wants(const Graph& graph) const { return element_count(graph) < smallest_wrong_; }

  void judge(const GraphPair& pair, const std::string& what) {
    if (pair.obstacle) return finding_.skip(fmt::format("{} has no meaning", *pair.obstacle));
    const Comparison comparison = compare_meanings(pair, finding_.subject == Finding::Subject::rewrite_rule, random_);
    elements_ += element_count(pair.before);
    if (comparison.counterexample) {
      const std::int64_t length = element_count(pair.before) + (comparison.counterexample->has_round_numbers ? 0 : 4);
      if (length >= smallest_wrong_) return;
      if (finding_.verdict != Finding::Verdict::wrong) last_guess_ = guesses_ + guesses_to_shrink;
      smallest_wrong_ = length;
      finding_.verdict = Finding::Verdict::wrong;
      finding_.problem = fmt::format("{}: {}", what, comparison.counterexample->mismatch);
      finding_.example = comparison.counterexample->text;
      finding_.errors = comparison.errors;
      ++finding_.cases;
    } else if (finding_.verdict == Finding::Verdict::right && comparison.errors.elements > 0) {
      finding_.errors.include(comparison.errors);
      ++finding_.cases;
    }
  }

  void include(const Finding& part, const Graph& graph) {
    finding_.errors.include(part.errors);
    if (part.verdict == Finding::Verdict::wrong) finding_.fail(part.problem, to_text(graph));
    if (part.subject == Finding::Subject::model) ++finding_.cases;
  }

 private:
  [[nodiscard]] bool is_done() const {
    if (guesses_ >= last_guess_ || finding_.verdict == Finding::Verdict::unchecked) return true;
    if (finding_.verdict == Finding::Verdict::wrong) return finding_.subject == Finding::Subject::fuse_rule;
    return finding_.cases >= wanted_ || (finding_.cases > 0 && elements_ > wanted_ * elements_per_case);
  }

  Finding finding_;
  int wanted_;
  Random random_;
  int guesses_ = 0;
  int last_guess_ = 0;
  std::int64_t elements_ = 0;
  std::int64_t smallest_wrong_ = INT64_MAX;
};

/// With one rank, every rule over collectives would be right.
RewriteOptions with_ranks(RewriteOptions options, const Program& program, const Literals& literals) {
  if (literals.has_collective && program.options.contains("world_size") && options.options["world_size"].is_none()) {
    options.options.set("world_size", 2);
  }
  return options;
}

/// `where rule.action == "fuse"` marks a spelling that is looser than the op's meaning, and that no rewrite sees.
bool is_only_fused(const Spelling& spelling, const Program& program) {
  const Graph graph;
  const Attributes options{{"rule.action", "rewrite"}};
  return spelling.guard && std::ranges::any_of(conjuncts(*spelling.guard), [&](const Expr* term) {
           const auto is_action = [](const Expr& part) {
             const auto* option = std::get_if<Expr::Option>(&part.form);
             return option != nullptr && option->name == "rule.action";
           };
           return std::ranges::any_of(children(*term), is_action) &&
                  decide(*term, {program, graph, options}).truth == Truth::no;
         });
}

Finding verify_spelling(const RuleSet& rules, const Definition& op, const Spelling& spelling, const Options& options) {
  const Program& program = rules.program();
  Literals literals;
  literals.gather(op.spellings.front(), program, options.rewrite.options);
  literals.gather(spelling, program, options.rewrite.options);
  const RewriteOptions settings = with_ranks(options.rewrite, program, literals);
  Attributes values = option_values(program, settings);
  values.set("rule.action", "rewrite");

  Search search({Finding::Subject::op, op.name, spelling.span}, options.trials > 0 ? options.trials : default_cases,
                options.seed);
  Finding finding = search.run(literals, [&](Palette& palette) {
    auto [meaning, other] = Inventor(program, values, palette).spellings(op, spelling);
    if (!search.wants(meaning)) return;
    search.judge(GraphPair(std::move(meaning), std::move(other), rules, settings),
                 fmt::format("this spelling of {} differs from the first", op.name));
  });
  if (finding.cases == 0) finding.skip("found no arguments that fit both spellings");
  return finding;
}

RuleSet only_rule(const Program& program, RuleId rule) {
  auto copy = std::make_shared<Program>(program);
  copy->pipelines = {{.name = "verify", .passes = {{.name = "verify", .rules = {rule}}}}};
  return RuleSet(std::move(copy));
}

Finding verify_rule(const Program& program, RuleId id, Options options) {
  const Rule& rule = program[id];
  const bool fuses = rule.action == Action::fuse;
  const RuleSet rules = only_rule(program, id);
  Literals literals;
  literals.gather(rule, program, options.rewrite.options);
  const int cases = fuses ? default_kernel_cases : options.trials > 0 ? options.trials : default_cases;
  Objections objections;
  RewriteOptions& settings = options.rewrite;
  settings = with_ranks({.options = settings.options,
                         .target = settings.target,
                         .check_region = settings.check_region,
                         .observer = &objections},
                        program, literals);
  const std::vector<std::string> targets = all_targets();

  Search search({fuses ? Finding::Subject::fuse_rule : Finding::Subject::rewrite_rule, rule.name, rule.span}, cases,
                options.seed);
  Finding finding = search.run(literals, [&](Palette& palette) {
    // A guard may ask for any target.
    if (!fuses) settings.target = palette.random().pick(targets);
    Attributes values = option_values(program, settings);
    values.set("rule.action", fuses ? "fuse" : "rewrite");
    Graph graph = Inventor(program, values, palette).instance(rule);
    if (!search.wants(graph)) return;
    RewriteResult result = rewrite(graph, rules, settings);
    if (result.report.matches.empty()) return;
    if (!fuses) {
      return search.judge(GraphPair(std::move(graph), std::move(result.graph), rules, settings),
                          fmt::format("rule {} changes values", rule.name));
    }
    try {
      for (const Finding& part : verify_model(graph, rules, options).findings) search.include(part, graph);
    } catch (const Error& error) {
      throw HostError(first_message(error));
    }
  });
  if (finding.cases == 0 && finding.verdict == Finding::Verdict::right && !objections.refusal.empty()) {
    const std::string problem = fmt::format("rule {} matches but never applies: {}", rule.name, objections.refusal);
    fuses ? finding.skip(problem) : finding.fail(problem);
  }
  if (finding.cases == 0) finding.skip("found no graph that it matches; its guards may need --set or --target");
  return finding;
}

/// The spellings of one op as one finding.
void merge(Finding& all, const Finding& one) {
  const int cases = all.cases + one.cases;
  Errors errors = all.errors;
  errors.include(one.errors);
  const bool is_worse = one.verdict == Finding::Verdict::wrong ||
                        (one.verdict == Finding::Verdict::unchecked && all.verdict == Finding::Verdict::right);
  if (is_worse && all.verdict != Finding::Verdict::wrong) all = one;
  all.cases = cases;
  all.errors = errors;
}

}  // namespace

std::vector<Finding> verify_rules(const RuleSet& rules, const Options& options, bool standard_ones) {
  const Program& program = rules.program();
  option_values(program, options.rewrite);  // a wrong option is an error, not a guess that failed
  check_disabled(program, options.rewrite);
  const auto is_wanted = [&](const Span& span) {
    return standard_ones || !span.file->path.starts_with(builtin_prefix);
  };
  std::vector<Finding> findings;
  for (const Definition& op : program.definitions) {
    if (op.kind != Definition::Kind::op) continue;
    std::optional<Finding> finding;
    for (const Spelling& spelling : std::span(op.spellings).subspan(1)) {
      if (!is_wanted(spelling.span) || is_only_fused(spelling, program)) continue;
      if (!finding) finding = {Finding::Subject::op, op.name, op.span};
      merge(*finding, verify_spelling(rules, op, spelling, options));
    }
    if (finding) findings.push_back(std::move(*finding));
  }
  for (RuleId id{0}; id.index < program.rules.size(); ++id.index) {
    if ((standard_ones || !program[id].is_standard) &&
        std::ranges::count(options.rewrite.disabled, program[id].name) == 0) {
      findings.push_back(verify_rule(program, id, options));
    }
  }
  return findings;
}

}  // namespace fusible::verify
