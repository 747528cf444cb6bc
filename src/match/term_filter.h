#pragma once

#include <cstdint>
#include <vector>

#include "match/pattern.h"

namespace fusible {

/// A finer filter than `Signature::covers`. A term's `needs` are only what all its spellings have in common, so this
/// tests each spelling, recursively. Answers are memoised for each distinct signature.
class TermFilter {
 public:
  TermFilter(const Pattern& pattern, const Signatures& signatures)
      : pattern_(pattern), signatures_(signatures), answers_(signatures.distinct()) {}

  /// False only if the term fits neither the value nor, with `slack`, one that far upstream of it.
  [[nodiscard]] bool passes(TermId id, ValueId value, std::size_t slack) const {
    const std::vector<Answers>& row = answers_[signatures_.number(value)];
    if (row.empty() || ((row[id.index].known >> slack) & 1U) == 0) return decide(id, value, slack);
    return ((row[id.index].passes >> slack) & 1U) != 0;
  }

 private:
  struct Answers {  // a bit for each slack
    std::uint8_t known = 0;
    std::uint8_t passes = 0;
  };

  bool decide(TermId id, ValueId value, std::size_t slack) const;
  [[nodiscard]] bool parts_pass(const Term& term, ValueId value, std::size_t slack) const;

  const Pattern& pattern_;
  const Signatures& signatures_;
  mutable std::vector<std::vector<Answers>> answers_;  // by signature, then by term
};

}  // namespace fusible
