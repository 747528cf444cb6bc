#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "fusible/size.h"

namespace fusible {

/// Takes sizes apart and puts them together, for the files that implement them.
struct SizeAlgebra {
  /// The canonical sum of terms whose factors are sorted. A term with no factors is a constant.
  static Size sum(std::vector<SizeTerm> terms, std::int64_t offset = 0);
  /// The size that is one term, which has factors. They need not be sorted.
  static Size monomial(SizeTerm term);
  /// The atom as it is, unsimplified.
  static Size of(SizeAtom atom);
  /// The atom, if the size is nothing else.
  static const SizeAtom* lone_atom(const Size& size);
  /// `floor_div(a, b)`, `min(a, b)` and so on, by kind.
  static Size apply(SizeAtom::Kind kind, const Size& a, const Size& b);
  /// The polynomial with each of its own factors replaced.
  static Size map_atoms(const Size& size, const std::function<Size(const SizeAtom&)>& replace);
};

}  // namespace fusible
