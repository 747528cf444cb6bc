#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernel/ir/ir.h"
#include "kernel/ir/machine.h"

// The C++ that CUDA and HIP share. A file has four parts: type names, the target's prelude, helpers and kernels.
// Only the prelude differs between targets, and it defines just these:
//
//   DEVICE, KERNEL(threads, resident_blocks), SHARED, RESTRICT, UNROLL
//   bit_cast<T>, copy_bits, aligned<Piece>, thread_index, block_index, prefetch, await_inputs, barrier, shuffle_word
//   fail(message), which ends the launch with an error
//   maximum and minimum of f32; estimate_exp2, estimate_reciprocal, estimate_rsqrt and perhaps estimate_tanh
//   math_NAME of f32 and f64, for each of `math_functions`
//   pack_TYPE(low, high) and unpack_TYPE(pair, half), for each of `Machine::native_floats`
//   where `Machine::max_cluster` allows: CLUSTER(blocks), cluster_*, open_signal, await_cluster and await_filled
//   for cores: INLINE, ROLLED, await_copies and the matrix instructions, as in `cores/simulated_*.cuh`
namespace fusible::gpu {

/// A file holds a definition only if what follows it has the name. One with no name is always there.
struct Definition {
  std::string name;
  std::string text;
};

struct Dialect {
  std::string target;
  std::string remark;  // how to compile the file, for its first lines
  kernel::Machine machine;
  std::vector<Definition> prelude;  // each may use those before it
  std::vector<Definition> cores;    // the text of its own main loops
};

struct MathFunction {
  std::string_view name;  // in C's library
  int operands = 1;
};

/// `math_NAME` in both widths for each function that kernels call. `define` gets the function and "f32" or "f64".
std::vector<Definition> math_functions(std::string (*define)(const MathFunction&, std::string_view type));
/// The definition of `math_NAME` as a call to `callee`.
std::string forward_math(const MathFunction& function, std::string_view type, std::string_view callee);

std::string emit_source(const kernel::Program& program, std::string_view name, const Dialect& dialect);

/// The source, edited or not, with another prelude. Throws `Error` if the lines that mark the prelude are gone.
std::string swap_prelude(std::string_view source, const std::vector<Definition>& prelude);

}  // namespace fusible::gpu
