#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace fusible {

class Size;
struct SizeTerm;
using SizeValues = std::map<std::string, std::int64_t, std::less<>>;

/// A symbolic size: an integer polynomial over symbols, in canonical form. `==` is structural, so `t + t == 2 * t`. An
/// equality that depends on the symbols' ranges needs `SizeFacts`. A constant allocates nothing. Overflow throws
/// `Error`.
class Size {
 public:
  Size(std::int64_t value = 0) : constant_(value) {}  // NOLINT(*-explicit-*): an integer is a size
  static Size symbol(std::string name);

  [[nodiscard]] bool is_constant() const { return !terms_; }
  [[nodiscard]] std::optional<std::int64_t> constant() const {
    return is_constant() ? std::optional(constant_) : std::nullopt;
  }
  /// The name, if this is a lone symbol.
  [[nodiscard]] const std::string* as_symbol() const;

  /// The size is `offset()` plus the sum of `terms()`.
  [[nodiscard]] std::int64_t offset() const { return constant_; }
  [[nodiscard]] std::span<const SizeTerm> terms() const;
  [[nodiscard]] std::vector<std::string> symbols() const;  // sorted

  [[nodiscard]] std::int64_t evaluate(const SizeValues& values) const;  // throws if a symbol is missing
  [[nodiscard]] Size substitute(const std::map<std::string, Size, std::less<>>& values) const;
  [[nodiscard]] std::size_t hash() const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator-(const Size& a);
  friend bool operator==(const Size& a, const Size& b) {
    return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || compare_forms(a, b) == 0);
  }
  /// A structural total order, for sorting. It says nothing of magnitude.
  static std::strong_ordering compare_forms(const Size& a, const Size& b);

 private:
  friend struct SizeAlgebra;
  std::int64_t constant_;
  std::shared_ptr<const std::vector<SizeTerm>> terms_;
};

/// A variable of the polynomial: a symbol, or a non-polynomial function such as `t // 8`. `broadcast(a, b)` is `b`
/// where `a` is 1, else `a`.
struct SizeAtom {
  enum class Kind : std::uint8_t { symbol, floor_div, mod, min, max, broadcast };
  Kind kind = Kind::symbol;
  std::string name;            // of a symbol
  std::vector<Size> operands;  // two, for the other kinds
};

struct SizeTerm {
  std::int64_t coefficient = 1;
  std::vector<SizeAtom> factors;
};

/// These simplify with no `SizeFacts`, assuming only that every symbol is at least 0.
Size floor_div(const Size& a, const Size& b);
Size ceil_div(const Size& a, const Size& b);
Size mod(const Size& a, const Size& b);  // has the sign of `b`
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);
/// The quotient, if `b` divides `a` as a polynomial.
std::optional<Size> exact_div(const Size& a, const Size& b);
/// What two sizes broadcast to; nothing if they are constants that cannot.
std::optional<Size> broadcast(const Size& a, const Size& b);

/// As `.fuse` text: `2 * batch * tokens + 1`, `t // 8`, `t % 8`, `min(t, 128)`.
std::string to_string(const Size& size);

using Shape = std::vector<Size>;
Size product(std::span<const Size> sizes);

enum class Truth : std::uint8_t { no, yes, unknown };

/// Inclusive bounds; an absent one is infinite.
struct SizeRange {
  std::optional<std::int64_t> least;
  std::optional<std::int64_t> most;
  bool operator==(const SizeRange&) const = default;
};

struct SymbolFacts {
  SizeRange range{.least = 0, .most = {}};
  std::int64_t divisor = 1;
  bool operator==(const SymbolFacts&) const = default;
};

/// Each symbol's range and divisibility, and a prover over them. An answer is `unknown` unless it holds for all values.
class SizeFacts {
 public:
  /// These only narrow, and throw `Error` on a contradiction.
  void bound(const std::string& symbol, SizeRange range);
  void set_divisor(const std::string& symbol, std::int64_t divisor);

  [[nodiscard]] const std::map<std::string, SymbolFacts, std::less<>>& symbols() const { return symbols_; }
  [[nodiscard]] SizeRange range(const Size& size) const;
  /// The size with fixed symbols filled in, and the `min`, `max` and `%` that the facts decide resolved.
  [[nodiscard]] Size simplify(const Size& size) const;

  [[nodiscard]] Truth equal(const Size& a, const Size& b) const;
  [[nodiscard]] Truth less(const Size& a, const Size& b) const;
  [[nodiscard]] Truth less_equal(const Size& a, const Size& b) const;
  [[nodiscard]] Truth divides(const Size& divisor, const Size& size) const;

 private:
  std::map<std::string, SymbolFacts, std::less<>> symbols_;
};

}  // namespace fusible
