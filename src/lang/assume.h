#pragma once

#include <optional>
#include <string>

#include "fusible/graph.h"

// From comparisons of sizes to facts about one symbol.
namespace fusible {

struct SymbolFact {
  std::string symbol;
  SizeRange range;
  std::int64_t divisor = 1;
};

/// The fact that says just what `a comparison b` says, if there is one.
std::optional<SymbolFact> equivalent_fact(Primitive comparison, const Size& a, const Size& b);
/// A fact from which `a comparison b` follows, though it may say more.
std::optional<SymbolFact> sufficient_fact(Primitive comparison, const Size& a, const Size& b);

/// Throws `Error` on a contradiction.
void add_fact(SizeFacts& facts, const SymbolFact& fact);

/// "--dim tokens=512:" or "--assume 'tokens % 8 == 0'".
std::string to_flag(const SymbolFact& fact);

}  // namespace fusible
