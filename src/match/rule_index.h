#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "match/pattern.h"

namespace fusible {

/// Every rule of a program as a pattern.
class RuleIndex {
 public:
  explicit RuleIndex(const Program& program);
  const Pattern& operator[](RuleId rule) const { return patterns_[rule.index]; }

 private:
  std::vector<Pattern> patterns_;
};

/// Picks the rules worth trying at a node: by its primitive, then by its signature. A model has few distinct
/// signatures and each is looked up once, so rules that do not apply cost next to nothing.
class RulePicker {
 public:
  RulePicker(const RuleIndex& index, std::span<const RuleId> rules);

  [[nodiscard]] bool has_rules_for(Primitive primitive) const { return !branch(primitive).rules.empty(); }
  std::span<const Pattern* const> pick(Primitive primitive, const Signature& signature);

 private:
  struct Hash {
    std::size_t operator()(const Signature& signature) const { return signature.hash(); }
  };
  struct Branch {
    std::vector<const Pattern*> rules;
    std::unordered_map<Signature, std::vector<const Pattern*>, Hash> picked;
  };
  [[nodiscard]] const Branch& branch(Primitive primitive) const {
    return branches_[static_cast<std::size_t>(primitive)];
  }

  std::vector<Branch> branches_;
};

}  // namespace fusible
