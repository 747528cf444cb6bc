#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "fusible/kernels.h"

namespace fusible::python {

/// The text that tells all there is to know of a region. Equal regions with equal arguments here have one text.
/// Input i has `strides[i]`, and output i is transposed by `orders[i]`, so that it is written in that order.
/// The names of the inputs at the places `fresh` make them `KernelOptions::fresh_inputs`.
std::string describe(const Graph& region, const std::vector<Shape>& strides,
                     const std::vector<std::vector<std::int64_t>>& orders, const std::vector<std::size_t>& fresh);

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

  /// Compiles the kernel that a call is likely to need, unless that is to be tuned, which needs the GPU to itself.
  void compile_ahead(const std::string& target) const {
    if (!tunes_) static_cast<void>(kernel(target, {}));
  }

  /// What gives the kernel's values when it is run one operator after another.
  [[nodiscard]] Graph unfused() const;

  /// The inputs at the positions `by_value`, which have rank 0, are left out: `pass_by_value` makes them sizes.
  [[nodiscard]] Kernel kernel(const std::string& target, const std::vector<std::size_t>& by_value) const;
  /// Compiles that kernel into a folder, for all sizes and best for the given ones.
  void store(const std::string& target, const std::vector<std::size_t>& by_value, const SizeValues& sizes,
             const std::filesystem::path& folder) const;
  /// Takes it from such a folder, which may then go.
  void restore(const std::string& target, const std::vector<std::size_t>& by_value,
               const std::filesystem::path& folder);
  /// `bits` are those of an i64 for such an input, and else of an f64.
  void pass_by_value(std::size_t input, std::int64_t bits, SizeValues& sizes) const;

 private:
  [[nodiscard]] KernelOptions options_for(const std::string& target) const;

  Graph graph_;
  bool exact_;
  std::atomic<bool> tunes_ = false;
  std::vector<std::string> given_sizes_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string, std::vector<std::size_t>>, Kernel> kernels_;
};

}  // namespace fusible::python
