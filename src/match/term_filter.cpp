#include "match/term_filter.h"

#include <algorithm>

namespace fusible {

bool TermFilter::decide(TermId id, ValueId value, std::size_t slack) const {
  const Term& term = pattern_[id];
  std::vector<Answers>& row = answers_[signatures_.number(value)];
  row.resize(pattern_.terms.size());
  const bool may_fit =
      signatures_[value].covers(term.needs, slack) && (term.may_fold || parts_pass(term, value, slack));
  row[id.index].known |= 1U << slack;
  row[id.index].passes |= (may_fit ? 1U : 0U) << slack;
  return may_fit;
}

bool TermFilter::parts_pass(const Term& term, ValueId value, std::size_t slack) const {
  if (term.inner) return passes(term.inner, value, slack);
  if (term.kind == Term::Kind::primitive) {
    return slack + 1 >= Signature::depth ||
           std::ranges::all_of(term.operands, [&](TermId operand) { return passes(operand, value, slack + 1); });
  }
  if (term.kind != Term::Kind::result || pattern_[term.call].frames.empty()) return true;
  return std::ranges::any_of(pattern_[term.call].frames,
                             [&](FrameId frame) { return passes(pattern_[frame].results[term.index], value, slack); });
}

}  // namespace fusible
