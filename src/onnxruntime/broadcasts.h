#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "fusible/graph.h"

// A runtime lets any open axis be 1 and broadcast. A kernel that allows for this at each index cannot use vectors, so
// one is compiled for each way in which the broadcasts of a region turn out.
namespace fusible::ort {

using Substitution = std::map<std::string, Size, std::less<>>;

class Broadcasts {
 public:
  explicit Broadcasts(const Graph& region);

  /// Takes out each symbol that equals the size that it is broadcast with, or is 1. Throws `Error` if neither holds.
  [[nodiscard]] Substitution settle(const SizeValues& sizes) const;
  /// As if all were equal.
  [[nodiscard]] Substitution usual() const;

 private:
  void add(const Size& a, const Size& b);
  void add_within(const Size& size);

  std::vector<std::pair<Size, Size>> pairs_;  // inner ones first
};

Graph substituted(const Graph& region, const Substitution& substitution);

}  // namespace fusible::ort
