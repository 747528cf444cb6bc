#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/cores/engine.h"

namespace fusible::gpu {

/// Of each row of a result in shared memory. It spreads the rows over the banks, and has room for their statistics.
constexpr int result_padding = 8;

/// Builds the call of a main loop that is source text: its settings, and the functions that it takes from the
/// generator. `cores/common.cuh` lists both.
class MainloopCall {
 public:
  using Parameters = const std::vector<kernel::Code>&;

  /// `a` and `b` are the types that are multiplied.
  MainloopCall(kernel::CoreCode& code, const kernel::Tile& tile, kernel::Code block, DType a, DType b);

  void set(std::string_view name, int value);
  void set(std::string_view name, bool value);
  void add_function(const std::string& name, const std::vector<DType>& parameters, std::optional<std::size_t> array,
                    const std::function<kernel::Code(Parameters)>& body);
  void add_map(const kernel::TensorMap& map);

  /// `head` and `value_head` are padded.
  void add_softmax(int head, int value_head);
  /// So many `threads` take `width` columns of each product together, in `steps` vectors each. With `halves`, a result
  /// is the sum of two that lie a tile apart.
  void add_epilogue(int width, int threads, int steps, bool halves = false);

  void emit(std::string name) &&;

 private:
  void add_integer(const std::string& name, kernel::ExprId id);

  kernel::CoreCode* code_;
  kernel::Tile tile_;
  kernel::Mainloop call_;
};

}  // namespace fusible::gpu
