#include "explain/uses.h"

#include <algorithm>

#include <fmt/format.h>

#include "lang/expr.h"

namespace fusible {

std::vector<Span> uses_of_name(const Candidate& miss, TermId name) {
  std::vector<Span> uses;
  for (const FrameId id : miss.frames) {
    const PatternFrame& frame = (*miss.pattern)[id];
    const auto found = std::ranges::find(frame.variables, name);
    if (found == frame.variables.end()) continue;
    const VariableId variable{static_cast<std::uint32_t>(found - frame.variables.begin())};
    const auto note = [&](const Expr& part) {
      if (variable_of(part) == variable) uses.push_back(part.span);
    };
    for (const Line& line : frame.call ? frame.spelling->lines : miss.rule().match) for_each_part(line.value, note);
    if (!frame.call) continue;
    for (const Expr& result : frame.spelling->results) for_each_part(result, note);
  }
  std::ranges::sort(uses, {}, &Span::begin);
  return uses;
}

std::vector<Diagnostic> calls_to(const Program& program, const Candidate& miss, const Mismatch& mismatch) {
  const Pattern& pattern = *miss.pattern;
  std::vector<Diagnostic> calls;
  for (FrameId id = mismatch.term ? pattern[mismatch.term].frame : mismatch.frame; pattern[id].call;) {
    const CallSite& call = pattern[pattern[id].call];
    const Definition& callee = program[call.definition];
    const auto taken = std::ranges::find_first_of(call.frames, miss.frames);
    const std::string spelling =
        call.frames.size() > 1 && taken != call.frames.end()
            ? fmt::format(", spelling {} of {}", taken - call.frames.begin() + 1, call.frames.size())
            : "";
    calls.push_back({Severity::note, fmt::format("in '{}'{}", callee.name, spelling), call.expr->span});
    id = call.frame;
  }
  return calls;
}

}  // namespace fusible
