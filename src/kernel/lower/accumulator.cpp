#include "kernel/lower/accumulator.h"

#include <cmath>

namespace fusible::kernel {

Code rounded_away(Code before, Code addend, Code after) {
  return select(abs(after) < INFINITY, addend - (after - before), after.like(0));
}

void RunningSum::add(Code term) {
  const Code addend = compensates_ ? term + lost_.get() : term;
  const Code before = total_.get();
  const Code after = join_(before, addend);
  total_.set(after);
  if (compensates_) lost_.set(rounded_away(before, addend, after));
}

}  // namespace fusible::kernel
