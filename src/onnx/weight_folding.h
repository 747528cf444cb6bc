#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "fusible/graph.h"
#include "onnx/origin.h"

namespace fusible::onnx {

/// Tensors up to this size are folded whatever they are made from, and are kept in the model's own file.
constexpr std::int64_t small_tensor_bytes = 4096;

/// Finds the values that a rewrite computes from weights alone, inside regions too, and works them out.
/// What the model itself computes from weights is left alone, unless such a value reads it.
class WeightFolding {
 public:
  /// No value folds whose weights have more than `most_bytes` in all.
  WeightFolding(const Graph& graph, const OnnxOrigin& origin, std::int64_t most_bytes);

  /// False also for a value that is much larger than its weights, as after a broadcast or a dequantisation.
  [[nodiscard]] bool folds(ValueId value) const;
  [[nodiscard]] bool folds_any() const;
  /// The names of the weights from which a rewrite computes a value that does not fold.
  [[nodiscard]] std::set<std::string> weights_left() const;

  // For values that fold.
  /// Equal for those that are computed alike from the same weights, as in the two branches of a merged decoder.
  [[nodiscard]] std::size_t identity(ValueId value) const { return known_.at(value).identity; }
  /// That of its first weight.
  [[nodiscard]] std::string stem(ValueId value) const;
  /// Each weight is read when it is needed, and dropped after its last use.
  [[nodiscard]] Tensor compute(ValueId value) const;

 private:
  /// A value that is the same in every run.
  struct Known {
    const Node* node = nullptr;
    std::size_t identity = 0;
    bool follows_rewrite = false;
  };

  void consider(const Node& node, std::size_t original_values);
  /// The nodes that compute the value, each just before its first reader.
  [[nodiscard]] std::vector<const Node*> recipe(ValueId value) const;

  const Graph& graph_;
  std::int64_t most_bytes_;
  std::map<ValueId, Known> known_;
  std::unordered_map<std::string, std::size_t> identities_;
  mutable std::map<ValueId, bool> verdicts_;
};

}  // namespace fusible::onnx
