#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "fusible/dtype.h"

namespace fusible::kernel {

/// The instructions with which a wave multiplies matrices.
enum class MatrixUnit : std::uint8_t { none, mma, mfma, wmma, wmma_gfx12 };

struct Engine;

/// How fast a chip is, for the cost model. Where several chips share a target, it is the most common one.
struct Speed {
  int processors = 1;
  int threads_per_processor = 1;     // that can be resident
  double cache_bytes = 0;            // of the last level
  double bytes_per_microsecond = 0;  // of a large copy, read and written together
  double cycles_per_microsecond = 0;
};

/// What the generator needs to know of a machine. Each back end describes its own.
struct Machine {
  int wave_size = 1;           // threads that can shuffle among themselves: 32 or 64, and 1 on a CPU
  int max_threads = 1;         // in a block; 1 on a CPU
  int max_cluster = 1;         // blocks that can act as one: see `Kernel::cluster`
  int vector_bytes = 16;       // the widest access, and on a CPU the width of a vector register
  int shared_bytes = 0;        // the most that a block may declare
  int block_registers = 0;     // 32-bit registers for all threads of a block together; 0 on a CPU
  bool has_estimates = false;  // whether the `estimate_*` operations exist
  bool estimates_tanh = false;
  MatrixUnit matrix_unit = MatrixUnit::none;
  int multiply_adds_per_cycle = 128;  // of 16-bit matrices, that a processor keeps up
  int dynamic_shared_bytes = 0;       // the most that a launch may ask for
  Speed speed;

  /// The floats narrower than f32 that `Op::convert` takes to and from f32. The generator converts the others itself.
  std::vector<DType> native_floats;

  std::vector<const Engine*> gemm_engines;
  std::vector<const Engine*> attention_engines;

  [[nodiscard]] bool is_cpu() const { return max_threads == 1; }
};

/// The most threads that should share a row. A cluster's blocks are half the largest, so that two share a processor.
inline int most_row_threads(const Machine& machine) {
  return machine.max_threads * std::max(machine.max_cluster / 2, 1);
}

enum class Numerics : std::uint8_t {
  fast,   // f32 approximations good to a few ulp; 16-bit values round only at casts and stores
  exact,  // no approximation, and every node rounds to its own type
};

}  // namespace fusible::kernel
