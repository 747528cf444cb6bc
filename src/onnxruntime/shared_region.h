#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "fusible/kernels.h"
#include "onnxruntime/broadcasts.h"
#include "onnxruntime/signature.h"

namespace fusible::ort {

/// A region with its kernels, for all nodes of the process that hold its text. Any number of threads may use it at
/// once.
class SharedRegion {
 public:
  using Shapes = std::vector<std::vector<std::int64_t>>;

  struct Description {
    std::string text;
    Signature signature;
    bool is_exact = false;
    auto operator<=>(const Description&) const = default;
  };

  /// Reads and compiles it, unless a node that still lives has. Throws `Error`.
  static std::shared_ptr<SharedRegion> of(const Description& description);
  explicit SharedRegion(const Description& description);

  [[nodiscard]] const Graph& graph() const { return graph_; }
  /// For dense inputs of the graph's types. Throws `Error` if their shapes do not fit.
  Kernel::Call bind(const Shapes& shapes);

 private:
  const Kernel& kernel_for(const Substitution& substitution);

  Graph graph_;
  Broadcasts broadcasts_;
  KernelOptions options_;
  std::mutex compiling_;
  std::vector<std::pair<Substitution, Kernel>> kernels_;
  std::mutex recalling_;  // apart, so that no call at known shapes waits for a compiler
  std::map<Shapes, Kernel::Call> calls_;
};

}  // namespace fusible::ort
