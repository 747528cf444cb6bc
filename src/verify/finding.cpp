#include <utility>

#include "verify/verify.h"

namespace fusible::verify {

void Finding::fail(std::string why, std::string lines) {
  if (verdict == Verdict::wrong) return;
  verdict = Verdict::wrong;
  problem = std::move(why);
  example = std::move(lines);
}

void Finding::skip(std::string why) {
  if (verdict != Verdict::right) return;
  verdict = Verdict::unchecked;
  problem = std::move(why);
}

}  // namespace fusible::verify
