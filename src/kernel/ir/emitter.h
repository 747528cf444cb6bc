#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kernel/ir/ir.h"
#include "kernel/ir/machine.h"

namespace fusible::kernel {

class Emitter;

/// A variable with its emitter, so that generated arithmetic reads as arithmetic. A number takes the other's type.
struct Code {
  Emitter* emitter = nullptr;
  Var var;

  explicit operator bool() const { return static_cast<bool>(var); }
  [[nodiscard]] Type type() const;
  [[nodiscard]] DType dtype() const { return type().dtype; }
  [[nodiscard]] int lanes() const { return type().lanes; }
  /// The value of a literal of that kind. A boolean is an integer.
  [[nodiscard]] std::optional<std::int64_t> integer() const;
  [[nodiscard]] std::optional<double> real() const;

  /// A literal of this type.
  [[nodiscard]] Code like(double value) const;
  [[nodiscard]] Code to(DType dtype) const;
  [[nodiscard]] Code bits_as(DType dtype) const;
  [[nodiscard]] Code spread(int lanes) const;
  /// Lanes `first`, `first + step`...
  [[nodiscard]] Code slice(int first, int count, int step = 1) const;
};

Code apply(Op op, std::initializer_list<Code> operands);
inline Code select(Code condition, Code then, Code otherwise) {
  return apply(Op::select, {condition, then, otherwise});
}
inline Code fma(Code a, Code b, Code c) { return apply(Op::fma, {a, b, c}); }
inline Code abs(Code x) { return apply(Op::abs, {x}); }
inline Code is_nan(Code x) { return apply(Op::not_equal, {x, x}); }
inline Code negation(Code truth) { return apply(Op::bit_xor, {truth, truth.like(1)}); }
inline Code equal(Code a, double b) { return apply(Op::equal, {a, a.like(b)}); }
/// The conjunction. Either may be none, which holds.
inline Code both(Code a, Code b) { return a && b ? apply(Op::bit_and, {a, b}) : a ? a : b; }

inline Code operator+(Code a, Code b) { return apply(Op::add, {a, b}); }
inline Code operator-(Code a, Code b) { return apply(Op::sub, {a, b}); }
inline Code operator*(Code a, Code b) { return apply(Op::mul, {a, b}); }
inline Code operator/(Code a, Code b) { return apply(Op::div, {a, b}); }
inline Code operator%(Code a, Code b) { return apply(Op::rem, {a, b}); }
inline Code operator&(Code a, Code b) { return apply(Op::bit_and, {a, b}); }
inline Code operator|(Code a, Code b) { return apply(Op::bit_or, {a, b}); }
inline Code operator<(Code a, Code b) { return apply(Op::less, {a, b}); }
inline Code operator-(Code a) { return apply(Op::neg, {a}); }
inline Code operator+(Code a, double b) { return a + a.like(b); }
inline Code operator-(Code a, double b) { return a - a.like(b); }
inline Code operator*(Code a, double b) { return a * a.like(b); }
inline Code operator/(Code a, double b) { return a / a.like(b); }
inline Code operator%(Code a, double b) { return a % a.like(b); }
inline Code operator&(Code a, double b) { return a & a.like(b); }
inline Code operator<(Code a, double b) { return a < a.like(b); }
inline Code operator>(Code a, double b) { return a.like(b) < a; }
inline Code operator<<(Code a, int b) { return apply(Op::shift_left, {a, a.like(b)}); }
inline Code operator>>(Code a, int b) { return apply(Op::shift_right, {a, a.like(b)}); }

/// Builds a kernel's statements. It folds constants, emits an equal computation once, and puts each outside all the
/// loops that its operands do not vary with.
class Emitter {
 public:
  explicit Emitter(const Machine& machine) : machine_(&machine) {}
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  [[nodiscard]] const Machine& machine() const { return *machine_; }
  [[nodiscard]] const Variable& operator[](Var var) const { return kernel_[var]; }

  Code integer(DType dtype, std::int64_t value);
  Code real(DType dtype, double value);
  Code size(const Size& size);  // i64
  Code thread() { return special({Variable::Kind::thread, {DType::u32}}); }
  Code block() { return special({Variable::Kind::block, {DType::u32}}); }
  Code lane(int lanes) { return special({Variable::Kind::lane, {DType::i32, lanes}}); }

  /// `dtype` is the result's.
  Code apply(Op op, DType dtype, std::initializer_list<Code> operands);
  Code pick(const std::vector<Code>& sources, std::vector<int> lanes);
  /// Likewise, but it looks through the picks that made the sources, so that words which stay whole are seen to.
  Code regroup(const std::vector<Code>& sources, std::vector<int> lanes);

  /// The `Address::array` of a buffer, or of a new shared array.
  std::size_t parameter(const Parameter& wanted);
  std::size_t shared_array(DType dtype, int count);
  Code read(Type type, const Address& address, Code prefetches = {});
  void limit_prefetching(int blocks) { kernel_.prefetching_blocks = std::min(kernel_.prefetching_blocks, blocks); }
  void write(Code value, const Address& address) { append(Write{value.var, address}); }
  void barrier(std::vector<std::size_t> filled = {}) { append(Barrier{std::move(filled)}); }
  void check_index(Code is_in_range) { append(CheckIndex{is_in_range.var}); }

  /// A copy made at this very place: a variable to `update`, or what such a one holds now.
  Code copy(Code value);
  void update(Code variable, Code value) { append(Update{variable.var, value.spread(variable.lanes()).var}); }

  void loop(Code count, const std::function<void(Code counter)>& body);
  /// Nothing is moved out of a branch.
  void branch(Code condition, const std::function<void()>& body);

  /// Likewise, with no condition.
  void in_place(const std::function<void()>& emit);
  /// The body gets a variable for each of the parameters' types, and returns the result or none.
  void function(std::string name, const std::vector<DType>& parameters, std::optional<std::size_t> array,
                const std::function<Code(const std::vector<Code>&)>& body);

  /// How many bodies enclose a variable's definition, or else the next statement.
  [[nodiscard]] std::size_t depth(Code code) const { return std::max(depths_[code.var.index], floor_); }
  [[nodiscard]] std::size_t depth() const { return scopes_.size() - 1; }
  [[nodiscard]] bool is_in_loop() const { return depth() > floor_; }
  /// Emits ahead of the open loops that are deeper than `depth`.
  void outside(std::size_t depth, const std::function<void()>& emit);

  void call(Mainloop mainloop) {
    kernel_.has_mainloop = true;
    append(std::move(mainloop));
  }

  /// For what the kernel's statements do not say.
  Kernel& launch() { return kernel_; }
  Kernel finish() &&;

 private:
  using Key = std::vector<std::int64_t>;
  struct Scope {
    Body body;
    std::map<Key, Var> known;
  };

  Code special(const Variable& variable);
  Code local(Type type, std::size_t depth);
  std::optional<Code> fold(Op op, DType dtype, const std::vector<Code>& operands);
  std::optional<Code> fold_integers(Op op, DType dtype, const std::vector<Code>& operands);
  Code once(Type type, Key key, const std::vector<Var>& operands, const std::function<Statement(Var)>& make);
  template <class Held>
  void append(Held statement) {
    scopes_.back().body.push_back({std::move(statement)});
  }

  const Machine* machine_;
  Kernel kernel_;
  std::vector<std::size_t> depths_;  // of each variable
  std::map<Key, Var> specials_;
  std::map<Var, Pick> picks_;  // by result
  std::vector<Scope> scopes_{1};
  std::size_t floor_ = 0;
};

}  // namespace fusible::kernel
