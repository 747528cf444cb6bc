#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "fusible/graph.h"

// What the generator yields and a back end translates, statement by statement.
namespace fusible::kernel {

/// `lanes` elements that one thread holds: a power of two, and 1 for a scalar.
///
/// Arithmetic is on f32, f64, i32, u32, i64, u64 and boolean. The narrower types are only read, written, picked,
/// converted and bitcast, so a back end may hold them as bits. In memory a boolean is a byte, read and written as u8.
struct Type {
  DType dtype = DType::unknown;
  int lanes = 1;
  auto operator<=>(const Type&) const = default;
};

using Var = Id<struct VarTag>;

struct Variable {
  enum class Kind : std::uint8_t {
    local,     // the result of one statement, seen by those after it in the same body and the bodies within
    literal,   // a scalar of an arithmetic type, whose `bits` are its own (zero-extended)
    argument,  // `Kernel::arguments[bits]`: i64
    thread,    // the thread's index in its block: u32
    block,     // the block's index in the grid: u32
    lane,      // 0, 1, 2... across the lanes: i32
  };
  Kind kind = Kind::local;
  Type type;
  std::uint64_t bits = 0;
};

/// Lane by lane. Operands share a dtype, which is the result's, unless said otherwise. A scalar operand stands for
/// itself in each lane of the result. Nothing may be contracted or reassociated: the generator spells out `fma`.
// clang-format off
enum class Op : std::uint8_t {
  copy,
  add, sub, mul, neg,  // integers wrap
  div, rem,            // as in C, and never an integer division by 0 or one that overflows. `rem` on floats is fmod
  min, max,            // on floats they keep NaN
  equal, not_equal, less, less_equal,  // give a boolean; with NaN only `not_equal` holds
  bit_and, bit_or, bit_xor,            // on integers and booleans
  shift_left, shift_right,             // on unsigned integers, by less than their width
  select,                              // a boolean, then, otherwise

  // Between any two integer types and from a boolean, as in C. From i32, u32, i64 and u64 to f32 and f64, and back
  // (truncating; always in range). Between f32 and f64 or one of `Machine::native_floats`: to nearest even, keeping
  // NaN, and for an 8-bit float saturating at the largest finite value, infinities too.
  convert,
  bitcast,  // between types of one width

  // On f32 and f64, as in C's library. `round` takes ties to even.
  fma, abs, floor, ceil, round, sqrt, pow, exp, exp2, log, log2, sin, cos, tanh, erf,

  // On f32: the hardware's instruction, good to 2 ulp. It may flush subnormal operands and results to zero.
  estimate_exp2, estimate_reciprocal, estimate_rsqrt,
  // Likewise, but good to 11 bits, and only with `Machine::estimates_tanh`.
  estimate_tanh,

  // Two vectors of a 16-bit float and one of f32: the third plus the product of the first and the transpose of the
  // second. Each is a wave's 16 x 16 matrix: see `FragmentLayout`. Every thread of the wave executes it.
  multiply_fragments,

  // A value of 32 or 64 bits, and a u32 literal below the wave size: the value in thread `thread ^ literal`.
  // Every thread of the wave executes it.
  shuffle_xor,
};
// clang-format on

struct Assign {
  Var result;
  Op op = Op::copy;
  std::vector<Var> operands;
};

/// Lane `i` of the result is lane `lanes[i]` of the sources laid end to end. They have one type.
struct Pick {
  Var result;
  std::vector<Var> sources;
  std::vector<int> lanes;
};

/// Gives a new value to a variable that an `Op::copy` defined.
struct Update {
  Var variable;
  Var value;  // of the same type
};

struct Address {
  bool is_shared = false;
  std::size_t array = 0;  // in `Kernel::shared` or `Kernel::parameters`
  /// In elements, i32 or i64. A scalar gives the first of consecutive lanes, a vector each lane's own.
  Var offset;
  /// None, or a boolean for the whole access or for each lane. Where it is false no memory is touched, and a read
  /// gives zero bits.
  Var guard;
  /// Divides the address in bytes. Where offset and guard are scalars, access in pieces this wide, or all at once.
  int alignment = 1;
};

struct Read {
  Var result;
  Address address;
  Var prefetches;  // on a GPU, a boolean: whether this thread asks for the elements ahead. Many requests would queue
};

struct Write {
  Var value;  // has the lanes of the access
  Address address;
};

/// Moves 16 bytes from a buffer to a shared array, or zeros where the first's guard is false. They may arrive at any
/// time until the core waits for them.
struct Copy {
  Address from;
  Address to;
};

/// Every thread of the block arrives, and then sees what the others wrote to shared arrays.
struct Barrier {
  /// The shared arrays of which each element was written once since the last barrier. It is enough to wait for those.
  std::vector<std::size_t> filled;
};

/// Waits until what earlier launches wrote can be read. On a GPU, each thread passes one before it touches a buffer.
struct Await {
  /// Of reads, with scalar offsets and guards: they may be fetched into a cache meanwhile.
  std::vector<Address> upcoming;
};

/// Fails the launch with `index_fault` unless each lane is true. On a GPU it is a device-side assertion. The thread may
/// go on, so what follows must be safe either way.
struct CheckIndex {
  Var is_in_range;
};

constexpr std::string_view index_fault = "an index is out of range";

struct Statement;
using Body = std::vector<Statement>;

/// Defines `counter` and runs it from 0 up to `count`, a scalar of the same integer type. All threads of the block
/// agree on it if the body has a barrier, and those of a wave always do.
struct Loop {
  Var counter;
  Var count;
  Body body;
};

struct If {
  Var condition;  // a scalar. All threads that a barrier or a shuffle in the body joins agree on it
  Body body;
};

/// Code for a `Mainloop` to call.
struct Function {
  std::string name;
  std::vector<Var> parameters;
  std::optional<std::size_t> array;  // the shared array that stands for its last parameter, a pointer
  Body body;
  Var result;  // or none
};

/// Runs a core that the back end has as source text. It looks after its own shared memory, cluster and `Await`.
struct Mainloop {
  std::string name;
  std::vector<std::string> settings;   // the members of its first template argument
  std::vector<Var> sizes;              // the block within its nest, then batches, M, N, K and keys
  std::vector<std::size_t> maps;       // in `Kernel::maps`
  std::vector<std::string> functions;  // that it calls
};

struct Statement {
  std::variant<Assign, Pick, Update, Read, Write, Copy, Barrier, Await, CheckIndex, Loop, If, Function, Mainloop> held;
};

struct Parameter {
  std::size_t buffer = 0;        // in `Program::buffers`
  DType dtype = DType::unknown;  // of its reads or writes
  bool is_written = false;       // then it is not read, and overlaps no other parameter
};

/// Aligned to 16 bytes.
struct SharedArray {
  DType dtype = DType::unknown;
  int count = 0;
};

/// How the TMA unit sees a matrix: `outer` lines of `inner` elements, from any multiple of 16 bytes into its buffer
/// that is below `origins`. One copy takes 128 bytes of each of `box` lines.
struct TensorMap {
  std::size_t parameter = 0;
  int element_bytes = 0;
  int box = 0;
  Size inner;
  Size outer;
  Size stride;  // in bytes
  Size origins;
};

/// One launch of a one-dimensional grid. It takes a pointer for each parameter, an i64 for each argument, and then its
/// tensor maps.
struct Kernel {
  std::vector<Parameter> parameters;
  std::vector<Size> arguments;
  Size blocks;              // below 2^31; with none, skip the launch
  int threads = 1;          // in a block: whole waves
  int resident_blocks = 1;  // how many should fit on a processor at once, which bounds the registers of a thread
  /// This many consecutive blocks act as one, which is then what a *block* means to the statements: they share its
  /// index, its barriers and its shared arrays, and their threads are numbered in one run.
  int cluster = 1;
  /// Only this many of the first blocks prefetch: later ones start when the last launch has long ended.
  int prefetching_blocks = std::numeric_limits<int>::max();
  /// It copies its one input to its one output, so it may be skipped where they are the same memory.
  bool is_copy = false;
  /// Its blocks share out the work however many they are, so at most one for each processor should be launched.
  bool is_persistent = false;
  bool has_mainloop = false;
  std::vector<TensorMap> maps;
  int dynamic_shared_bytes = 0;
  std::set<std::string> definitions;      // that its main loops need in the target's prelude
  std::string schedule;                   // of each loop nest in turn, as text
  std::vector<std::string> materialised;  // what it writes for later launches, and why
  double moved_bytes = 0;                 // these two are the cost model's
  double microseconds = 0;
  std::vector<SharedArray> shared;
  std::vector<Variable> variables;
  Body body;

  [[nodiscard]] const Variable& operator[](Var id) const { return variables[id.index]; }
  [[nodiscard]] const Type& type(Var id) const { return variables[id.index].type; }
  [[nodiscard]] int shared_bytes() const;
};

struct Buffer {
  enum class Role : std::uint8_t { input, output, scratch };
  Role role = Role::input;
  TensorType type;    // outputs and scratch are dense
  int alignment = 1;  // that the program assumes of the pointer, in bytes
  /// An input whose memory this output may be given, to update it in place. It overlaps nothing else.
  std::optional<std::size_t> in_place_of;
};

/// A region as launches, to be run in order.
struct Program {
  std::vector<Buffer> buffers;  // the region's inputs in order, then its outputs, then scratch
  std::vector<Kernel> kernels;
  /// With the buffers' alignment, this is the guard of a variant: sizes such as `stride % 8` or `max(n - 4096, 0)`.
  std::vector<Size> assumed_zero;
  bool wants_sizes = false;  // it was generated for any sizes, and a variant for given ones would be faster
};

std::string_view to_string(Op op);
std::string to_string(const Program& program);

}  // namespace fusible::kernel
