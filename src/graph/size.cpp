// Sizes as polynomials. Terms are sorted by degree, highest first, then by their sorted factors. That order survives
// multiplication, which is what long division needs.
#include "fusible/size.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/size_algebra.h"
#include "support/hash.h"
#include "support/names.h"
#include "support/text.h"

namespace fusible {
namespace {

using Kind = SizeAtom::Kind;
using Factors = std::vector<SizeAtom>;

[[noreturn]] void throw_overflow() { throw Error("a size overflows 64 bits"); }

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) throw_overflow();
  return a;
}

std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) throw_overflow();
  return a;
}

std::strong_ordering compare_atoms(const SizeAtom& a, const SizeAtom& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.kind == Kind::symbol) return a.name <=> b.name;
  const auto order = Size::compare_forms(a.operands[0], b.operands[0]);
  return order != 0 ? order : Size::compare_forms(a.operands[1], b.operands[1]);
}

bool atom_less(const SizeAtom& a, const SizeAtom& b) { return compare_atoms(a, b) < 0; }

std::strong_ordering compare_factors(const Factors& a, const Factors& b) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(), compare_atoms);
}

/// The terms with the offset as one more, so that there is at least one.
std::vector<SizeTerm> all_terms(const Size& size) {
  std::vector<SizeTerm> terms(size.terms().begin(), size.terms().end());
  if (size.offset() != 0 || terms.empty()) terms.push_back({size.offset(), {}});
  return terms;
}

bool is_sum(const Size& size) { return size.terms().size() + (size.offset() != 0 ? 1 : 0) > 1; }

std::optional<SizeTerm> divide_term(const SizeTerm& a, const SizeTerm& b) {
  if (!std::ranges::includes(a.factors, b.factors, atom_less)) return std::nullopt;
  if (b.coefficient != -1 && a.coefficient % b.coefficient != 0) return std::nullopt;
  SizeTerm quotient{b.coefficient == -1 ? checked_mul(a.coefficient, -1) : a.coefficient / b.coefficient, {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), atom_less);
  return quotient;
}

void collect_symbols(const Size& size, std::vector<std::string>& names) {
  for (const SizeTerm& term : size.terms()) {
    for (const SizeAtom& atom : term.factors) {
      if (atom.kind == Kind::symbol) names.push_back(atom.name);
      for (const Size& operand : atom.operands) collect_symbols(operand, names);
    }
  }
}

std::int64_t evaluate_atom(const SizeAtom& atom, const SizeValues& values) {
  if (atom.kind != Kind::symbol) {
    return SizeAlgebra::apply(atom.kind, atom.operands[0].evaluate(values), atom.operands[1].evaluate(values)).offset();
  }
  const auto found = values.find(atom.name);
  if (found == values.end()) throw Error(fmt::format("the size '{}' has no value", printable(atom.name)));
  return found->second;
}

bool is_infix(const SizeAtom& atom) { return atom.kind == Kind::floor_div || atom.kind == Kind::mod; }

std::string operand_text(const Size& size) {
  const SizeAtom* atom = SizeAlgebra::lone_atom(size);
  const bool is_plain = atom != nullptr ? !is_infix(*atom) : size.is_constant() && size.offset() >= 0;
  return is_plain ? to_string(size) : "(" + to_string(size) + ")";
}

std::string atom_text(const SizeAtom& atom) {
  if (atom.kind == Kind::symbol) return name_text(atom.name);
  const Size& a = atom.operands[0];
  const Size& b = atom.operands[1];
  if (is_infix(atom)) return operand_text(a) + (atom.kind == Kind::mod ? " % " : " // ") + operand_text(b);
  if (atom.kind == Kind::broadcast) return fmt::format("broadcast({}, {})", to_string(a), to_string(b));
  return fmt::format("{}({}, {})", atom.kind == Kind::min ? "min" : "max", to_string(a), to_string(b));
}

std::string unsigned_term_text(const SizeTerm& term) {
  std::string text = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
  if (text == "1" && !term.factors.empty()) text.clear();
  const bool stands_alone = term.coefficient == 1 && term.factors.size() == 1;
  for (const SizeAtom& atom : term.factors) {
    if (!text.empty()) text += " * ";
    text += is_infix(atom) && !stands_alone ? "(" + atom_text(atom) + ")" : atom_text(atom);
  }
  return text;
}

}  // namespace

Size SizeAlgebra::sum(std::vector<SizeTerm> terms, std::int64_t offset) {
  std::ranges::sort(terms, [](const auto& a, const auto& b) { return compare_factors(a.factors, b.factors) < 0; });
  std::vector<SizeTerm> merged;
  for (SizeTerm& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (!merged.empty() && compare_factors(merged.back().factors, term.factors) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const SizeTerm& term) { return term.coefficient == 0; });
  Size size = offset;
  if (!merged.empty()) size.terms_ = std::make_shared<const std::vector<SizeTerm>>(std::move(merged));
  return size;
}

Size SizeAlgebra::monomial(SizeTerm term) {
  if (term.coefficient == 0) return 0;
  std::ranges::sort(term.factors, atom_less);
  std::vector<SizeTerm> terms;
  terms.push_back(std::move(term));
  Size size;
  size.terms_ = std::make_shared<const std::vector<SizeTerm>>(std::move(terms));
  return size;
}

Size SizeAlgebra::of(SizeAtom atom) { return sum({{1, {std::move(atom)}}}); }

const SizeAtom* SizeAlgebra::lone_atom(const Size& size) {
  if (size.offset() != 0 || size.terms().size() != 1) return nullptr;
  const SizeTerm& term = size.terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.data() : nullptr;
}

Size SizeAlgebra::map_atoms(const Size& size, const std::function<Size(const SizeAtom&)>& replace) {
  Size total = size.offset();
  for (const SizeTerm& term : size.terms()) {
    Size mapped = term.coefficient;
    for (const SizeAtom& atom : term.factors) mapped = mapped * replace(atom);
    total = total + mapped;
  }
  return total;
}

Size Size::symbol(std::string name) { return SizeAlgebra::of({.name = std::move(name)}); }

const std::string* Size::as_symbol() const {
  const SizeAtom* atom = SizeAlgebra::lone_atom(*this);
  return atom != nullptr && atom->kind == Kind::symbol ? &atom->name : nullptr;
}

std::span<const SizeTerm> Size::terms() const { return terms_ ? std::span(*terms_) : std::span<const SizeTerm>(); }

std::vector<std::string> Size::symbols() const {
  std::vector<std::string> names;
  collect_symbols(*this, names);
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

std::int64_t Size::evaluate(const SizeValues& values) const {
  std::int64_t total = constant_;
  for (const SizeTerm& term : terms()) {
    std::int64_t value = term.coefficient;
    for (const SizeAtom& atom : term.factors) value = checked_mul(value, evaluate_atom(atom, values));
    total = checked_add(total, value);
  }
  return total;
}

Size Size::substitute(const std::map<std::string, Size, std::less<>>& values) const {
  return SizeAlgebra::map_atoms(*this, [&](const SizeAtom& atom) {
    if (atom.kind != Kind::symbol) {
      return SizeAlgebra::apply(atom.kind, atom.operands[0].substitute(values), atom.operands[1].substitute(values));
    }
    const auto found = values.find(atom.name);
    return found != values.end() ? found->second : symbol(atom.name);
  });
}

std::size_t Size::hash() const {
  auto seed = static_cast<std::size_t>(constant_);
  for (const SizeTerm& term : terms()) {
    seed = hash_combine(seed + 1, static_cast<std::size_t>(term.coefficient));
    for (const SizeAtom& atom : term.factors) {
      seed = hash_combine(seed, std::hash<std::string>()(atom.name) + static_cast<std::size_t>(atom.kind));
      for (const Size& operand : atom.operands) seed = hash_combine(seed, operand.hash());
    }
  }
  return seed;
}

Size operator+(const Size& a, const Size& b) {
  const std::int64_t offset = checked_add(a.constant_, b.constant_);
  if (a.is_constant() || b.is_constant()) {
    Size shifted = a.is_constant() ? b : a;
    shifted.constant_ = offset;
    return shifted;
  }
  std::vector<SizeTerm> terms = *a.terms_;
  terms.insert(terms.end(), b.terms_->begin(), b.terms_->end());
  return SizeAlgebra::sum(std::move(terms), offset);
}

Size operator-(const Size& a, const Size& b) { return a == b ? Size(0) : a + -b; }
Size operator-(const Size& a) { return a * -1; }

Size operator*(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (!is_sum(a) && !is_sum(b)) return product(std::array{a, b});
  const std::vector<SizeTerm> right = all_terms(b);
  std::vector<SizeTerm> terms;
  for (const SizeTerm& x : all_terms(a)) {
    for (const SizeTerm& y : right) {
      terms.push_back({checked_mul(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors), atom_less);
    }
  }
  return SizeAlgebra::sum(std::move(terms));
}

std::strong_ordering Size::compare_forms(const Size& a, const Size& b) {
  const auto x = a.terms();
  const auto y = b.terms();
  if (x.size() != y.size()) return y.size() <=> x.size();
  for (std::size_t i = 0; a.terms_ != b.terms_ && i < x.size(); ++i) {
    if (const auto order = compare_factors(x[i].factors, y[i].factors); order != 0) return order;
    if (x[i].coefficient != y[i].coefficient) return x[i].coefficient <=> y[i].coefficient;
  }
  return a.constant_ <=> b.constant_;
}

std::optional<Size> exact_div(const Size& a, const Size& b) {
  if (b == 0) return std::nullopt;
  if (a == b) return 1;
  if (a.is_constant() && b.is_constant() && b != -1) {
    return a.offset() % b.offset() == 0 ? std::optional<Size>(a.offset() / b.offset()) : std::nullopt;
  }
  const SizeTerm leading = all_terms(b).front();
  Size quotient = 0;
  for (Size rest = a; rest != 0;) {
    const std::optional<SizeTerm> term = divide_term(all_terms(rest).front(), leading);
    if (!term) return std::nullopt;
    const Size step = SizeAlgebra::sum({*term});
    quotient = quotient + step;
    rest = rest - step * b;
  }
  return quotient;
}

/// Most shapes have only numbers and lone terms, whose product is built at once.
Size product(std::span<const Size> sizes) {
  SizeTerm term;
  Size sums = 1;
  for (const Size& size : sizes) {
    if (size.is_constant()) {
      term.coefficient = checked_mul(term.coefficient, size.offset());
    } else if (!is_sum(size)) {
      const auto& [coefficient, factors] = size.terms().front();
      term.coefficient = checked_mul(term.coefficient, coefficient);
      term.factors.reserve(sizes.size());
      term.factors.insert(term.factors.end(), factors.begin(), factors.end());
    } else {
      sums = sums * size;
    }
  }
  return (term.factors.empty() ? Size(term.coefficient) : SizeAlgebra::monomial(term)) * sums;
}

std::string to_string(const Size& size) {
  std::string text;
  for (const SizeTerm& term : all_terms(size)) {
    if (!text.empty()) {
      text += term.coefficient < 0 ? " - " : " + ";
    } else if (term.coefficient < 0) {
      text = "-";
    }
    text += unsigned_term_text(term);
  }
  return text;
}

}  // namespace fusible
