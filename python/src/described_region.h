#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "fusible/kernels.h"

namespace fusible::python {

/// The text that tells all there is to know of a region. Regions that compute the same have the same text.
/// Input i has `strides[i]`, and output i is transposed by `orders[i]`, so that it is written in that order.
std::string describe(const Graph& region, const std::vector<Shape>& strides,
                     const std::vector<std::vector<std::int64_t>>& orders);

/// The text of the same region, but with its dense input `cut` given as that many equal pieces along the first axis.
std::string describe_in_pieces(const Graph& region, std::size_t cut, std::int64_t pieces);

/// A region read back from its text, with the kernels compiled for it so far.
class DescribedRegion {
 public:
  DescribedRegion(std::string description, bool exact);

  [[nodiscard]] const Graph& graph() const { return graph_; }
  /// The symbols that are no input's size, which a call must therefore give.
  [[nodiscard]] const std::vector<std::string>& given_sizes() const { return given_sizes_; }
  [[nodiscard]] bool is_compiled(const std::string& target) const;

  /// Has the kernels that are yet to be compiled tuned: see `KernelOptions::tune`.
  void tune() { tunes_ = true; }

  /// The inputs at the positions `by_value` are left out. The bits of each, as an f32, are the size `bits_symbol`.
  [[nodiscard]] Kernel kernel(const std::string& target, const std::vector<std::size_t>& by_value) const;
  static std::string bits_symbol(std::size_t input);

 private:
  Graph graph_;
  bool exact_;
  std::atomic<bool> tunes_ = false;
  std::vector<std::string> given_sizes_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string, std::vector<std::size_t>>, Kernel> kernels_;
};

}  // namespace fusible::python
