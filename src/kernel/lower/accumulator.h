#pragma once

#include "kernel/ir/emitter.h"
#include "kernel/math/join.h"

namespace fusible::kernel {

/// A value that is built up: a variable if that happens in a loop, and otherwise just its latest code.
class Accumulator {
 public:
  Accumulator(Code start, bool is_in_loop)
      : code_(is_in_loop ? start.emitter->copy(start) : start), is_variable_(is_in_loop) {}

  [[nodiscard]] Code get() const { return is_variable_ ? code_.emitter->copy(code_) : code_; }
  void set(Code value) {
    if (is_variable_) return code_.emitter->update(code_, value);
    code_ = value;
  }

 private:
  Code code_;
  bool is_variable_;
};

/// A sum of many terms, or what another join makes of them.
/// With compensation, each gets what the total could not hold of the last, as in Kahan's method.
class RunningSum {
 public:
  RunningSum(Code zero, bool is_in_loop, bool compensates, Join join = Op::add)
      : total_(zero, is_in_loop), lost_(zero, is_in_loop && compensates), compensates_(compensates), join_(join) {}

  void add(Code term);
  [[nodiscard]] Code total() const { return total_.get(); }
  /// The total as it would be with the term.
  [[nodiscard]] Code plus(Code term) const {
    const Code addend = compensates_ ? term + lost_.get() : term;
    return join_(total_.get(), addend);
  }

 private:
  Accumulator total_;
  Accumulator lost_;
  bool compensates_;
  Join join_;
};

/// What rounding took from `addend` when it was added to `before` to give `after`. It is 0 if that is not finite.
Code rounded_away(Code before, Code addend, Code after);

}  // namespace fusible::kernel
