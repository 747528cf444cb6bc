// What follows from who calls whom: recursion, the size of an expansion, and how many results a call has.
#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/order.h"
#include "lang/checker.h"
#include "lang/expr.h"
#include "support/text.h"
#include "syntax/errors.h"

namespace fusible {
namespace {

using Kind = Definition::Kind;

// Matching and building recurse through ops, so these bound the stack and the time that one rule can take.
constexpr std::size_t deepest_expansion = 600;
constexpr std::size_t largest_expansion = 100'000;

void for_each_part(const Definition& definition, const std::function<void(const Expr&)>& visit) {
  for (const Parameter& parameter : definition.parameters) {
    if (parameter.fallback) for_each_part(*parameter.fallback, visit);
  }
  for (const Spelling& spelling : definition.spellings) for_each_part(spelling, visit);
}

void report_cycle(Checker& checker, const std::vector<std::size_t>& cycle) {
  const std::vector<Definition>& all = checker.program.definitions;
  // A cycle through standard ops is closed by a user's spelling, which is the call to point at.
  Span place;
  std::size_t first = 0;
  for (std::size_t i = 0; i < cycle.size(); ++i) {
    for_each_part(all[cycle[i]], [&](const Expr& part) {
      const bool is_better = !place.file || is_builtin(place);
      if (called_definition(part).index != cycle[(i + 1) % cycle.size()] || !is_better) return;
      place = part.span;
      first = i;
    });
  }
  std::vector<std::string_view> names;
  for (std::size_t i = 0; i <= cycle.size(); ++i) names.push_back(all[cycle[(first + i) % cycle.size()]].name);
  checker.findings.error(place, fmt::format("'{}' refers to itself: {}", names.front(), fmt::join(names, " -> ")));
}

/// Callers before what they call. Each cycle is reported and then ignored.
std::vector<std::size_t> callers_first(Checker& checker) {
  const std::vector<Definition>& all = checker.program.definitions;
  std::vector<Edge> calls;
  for (std::size_t caller = 0; caller < all.size(); ++caller) {
    for_each_part(all[caller], [&](const Expr& part) {
      if (const DefinitionId callee = called_definition(part)) calls.emplace_back(caller, callee.index);
    });
  }
  for (auto cycle = find_cycle(all.size(), calls); !cycle.empty(); cycle = find_cycle(all.size(), calls)) {
    report_cycle(checker, cycle);
    std::erase_if(calls, [&](const Edge& call) { return std::ranges::count(cycle, call.first) > 0; });
  }
  return stable_order(all.size(), calls).value_or(std::vector<std::size_t>{});
}

struct Extent {
  std::size_t depth = 0;
  std::size_t size = 0;
};

Extent extent_of(const Expr& expr, const std::vector<Extent>& definitions) {
  const DefinitionId callee = called_definition(expr);
  const Extent own = callee ? definitions[callee.index] : Extent{};
  Extent whole{.size = own.size + 1};
  for (const Expr& child : children(expr)) {
    const Extent part = extent_of(child, definitions);
    whole = {std::max(whole.depth, part.depth), whole.size + part.size};
  }
  whole.depth += own.depth + 1;
  return whole;
}

Extent extent_of(const Definition& definition, const std::vector<Extent>& definitions) {
  Extent most;
  for (const Spelling& spelling : definition.spellings) {
    Extent sum;
    const auto add = [&](const Expr& expr) {
      const Extent part = extent_of(expr, definitions);
      sum = {sum.depth + part.depth, sum.size + part.size};
    };
    for (const Line& line : spelling.lines) add(line.value);
    for (const Expr& result : spelling.results) add(result);
    if (spelling.guard) add(*spelling.guard);
    most = {std::max(most.depth, sum.depth), std::max(most.size, sum.size)};
  }
  return most;
}

/// How many results an expression has. A foreign operator's last ones may go unused.
struct Count {
  std::size_t most = 1;
  bool is_exact = true;

  [[nodiscard]] bool allows(std::size_t count) const { return count == most || (count < most && !is_exact); }
};

Count count_of(const Program& program, const Expr& expr) {
  const DefinitionId callee = called_definition(expr);
  if (!callee) return {};
  return {program[callee].result_count, program[callee].kind != Kind::extern_op};
}

Count count_of(const Program& program, const Spelling& spelling) {
  return spelling.results.size() == 1 ? count_of(program, spelling.results.front()) : Count{spelling.results.size()};
}

std::size_t result_count(const Program& program, const Definition& definition) {
  const auto written =
      std::ranges::count_if(definition.parameters, [](auto& it) { return it.mode != Parameter::Mode::in; });
  if (const std::size_t declared = definition.result_types.size() + static_cast<std::size_t>(written)) return declared;
  std::size_t most = 1;
  for (const Spelling& spelling : definition.spellings) {
    const Count count = count_of(program, spelling);
    if (count.is_exact && definition.kind != Kind::extern_op) return count.most;
    most = std::max(most, count.most);
  }
  return most;
}

class ResultCounts {
 public:
  explicit ResultCounts(Checker& checker) : program_(checker.program), findings_(checker.findings) {}

  void check(const Definition& definition) {
    const bool builds = definition.kind == Kind::extern_op;
    for (const Spelling& spelling : definition.spellings) {
      for (const Line& line : spelling.lines) check(line.value, line.targets.size(), builds);
      for (const Expr& result : spelling.results)
        spelling.results.size() == 1 ? check_operands(result) : check(result, 1);
      const Count count = count_of(program_, spelling);
      if (builds ? count.is_exact && count.most > definition.result_count : !count.allows(definition.result_count)) {
        findings_.error(spelling.results.front().span,
                        fmt::format("this spelling has {}, but '{}' has {}", counted(count.most, "result"),
                                    definition.name, definition.result_count));
      }
    }
  }

  void check(const Rule& rule) {
    for (const Line& line : rule.match) check(line.value, line.targets.size());
    for (const auto& step : rule.rewrite) {
      if (const auto* line = std::get_if<Line>(&step)) check(line->value, line->targets.size(), true);
      if (const auto* replacement = std::get_if<Replacement>(&step))
        check(replacement->value, replacement->targets.size());
    }
  }

 private:
  void check_operands(const Expr& expr) {
    for (const Expr& operand : children(expr)) check(operand, 1);
  }

  /// Where nodes are built, several names may also share out a list.
  void check(const Expr& expr, std::size_t wanted, bool may_be_list = false) {
    check_operands(expr);
    const Count count = count_of(program_, expr);
    const bool is_stand_in = std::holds_alternative<Expr::List>(expr.form);
    if (count.allows(wanted) || is_stand_in || (may_be_list && count.most == 1)) return;
    std::vector<Diagnostic> notes;
    if (count.most > wanted)
      notes.push_back(help("name them all in a line of their own, with '_' for one that is not needed"));
    findings_.error(
        expr.span,
        fmt::format("this has {}, but {} {} taken", counted(count.most, "result"), wanted, wanted == 1 ? "is" : "are"),
        notes);
  }

  const Program& program_;
  Findings& findings_;
};

}  // namespace

void check_expansion(Checker& checker) {
  std::vector<Definition>& all = checker.program.definitions;
  std::vector<Extent> extents(all.size());
  const std::vector<std::size_t> order = callers_first(checker);
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    Definition& definition = all[*index];
    definition.result_count = result_count(checker.program, definition);
    const Extent extent = extent_of(definition, extents);
    if (extent.depth <= deepest_expansion && extent.size <= largest_expansion) {
      extents[*index] = extent;
    } else {
      checker.findings.error(definition.span, fmt::format("'{}' expands too far: the limits are {} operations, {} deep",
                                                          definition.name, largest_expansion, deepest_expansion));
    }
  }
}

void check_results(Checker& checker) {
  ResultCounts counts(checker);
  for (const Definition& definition : checker.program.definitions) counts.check(definition);
  for (const Rule& rule : checker.program.rules) counts.check(rule);
}

}  // namespace fusible
