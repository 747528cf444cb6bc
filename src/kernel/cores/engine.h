#pragma once

#include <string_view>
#include <vector>

#include "kernel/cores/core_code.h"
#include "kernel/ir/round_up.h"
#include "kernel/schedule/cost.h"

// A *core* is a GEMM or attention kernel: a main loop, whose operands and epilogue are a loop nest's expressions.
namespace fusible::kernel {

/// One way to write a core's main loop. A `Machine` lists those that it has.
struct Engine {
  std::string_view name;
  /// Whether its costs were fitted to measured times, so that they can be set against a vendor's library.
  bool is_fitted = false;
  bool needs_tensor_maps = false;
  /// Those that are worth costing: none if it does not suit the problem. A frugal one needs few registers.
  std::vector<Tile> (*tiles)(const Problem&, const Machine&, bool is_frugal) = nullptr;
  Cost (*cost)(const Problem&, const Tile&, const Machine&) = nullptr;
  /// Emits the code of a block, whose index counts within the nest.
  void (*lower)(CoreCode&, const Tile&, Code block) = nullptr;
};

/// Plain loops on vector registers.
extern const Engine cpu_gemm;
extern const Engine cpu_attention;
/// For few rows on a GPU: operands stream from memory through registers into the matrix unit.
extern const Engine streaming_gemm;
extern const Engine streaming_attention;

/// How many blocks have work.
double tile_count(const Problem& problem, const Tile& tile);

}  // namespace fusible::kernel
