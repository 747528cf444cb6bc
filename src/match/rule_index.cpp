#include "match/rule_index.h"

#include "graph/primitives.h"

namespace fusible {

RuleIndex::RuleIndex(const Program& program) {
  patterns_.reserve(program.rules.size());
  for (std::uint32_t i = 0; i < program.rules.size(); ++i) patterns_.push_back(compile_pattern(program, {i}));
}

RulePicker::RulePicker(const RuleIndex& index, std::span<const RuleId> rules) : branches_(all_primitives().size()) {
  for (const RuleId rule : rules) {
    for (std::size_t i = 0; i < branches_.size(); ++i) {
      if ((index[rule].root_primitives & bit(static_cast<Primitive>(i))) != 0)
        branches_[i].rules.push_back(&index[rule]);
    }
  }
}

std::span<const Pattern* const> RulePicker::pick(Primitive primitive, const Signature& signature) {
  Branch& branch = branches_[static_cast<std::size_t>(primitive)];
  const auto [entry, is_new] = branch.picked.try_emplace(signature);
  if (is_new) {
    for (const Pattern* pattern : branch.rules) {
      if (signature.covers(pattern->needs)) entry->second.push_back(pattern);
    }
  }
  return entry->second;
}

}  // namespace fusible
