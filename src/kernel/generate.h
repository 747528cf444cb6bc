#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fusible/graph.h"
#include "kernel/cores/problem.h"
#include "kernel/ir/ir.h"
#include "kernel/ir/machine.h"
#include "kernel/plan/decompose.h"
#include "kernel/schedule/schedule.h"

namespace fusible::kernel {

struct Budget;
struct Profile;

enum class Strategy : std::uint8_t {
  best,
  looped,  // holds little in registers: for when the compiler reports that `best` spills
  plain,   // a launch for each node and a thread for each element: the reference for the others
};

/// Picks the schedule of a loop nest, given its number in the program and its candidates, the cheapest first.
using SchedulePicker = std::function<Schedule(std::size_t nest, const Profile&, const std::vector<Schedule>&, Budget)>;

struct GenerateOptions {
  Numerics numerics = Numerics::fast;
  Strategy strategy = Strategy::best;
  /// Those of a launch that the variant must serve. Its guard admits the others for which it would choose the same.
  /// With none, it serves sizes of any magnitude, if vectors divide them.
  std::optional<SizeValues> sizes;
  /// It assumes only that pointers are aligned to their elements. That changes no bit, unless there is a core.
  bool is_misaligned = false;
  /// It takes nothing for granted that the facts do not prove, so it serves every launch, if slowly.
  bool assumes_nothing = false;
  /// The sizes and the chip for `Kernel::microseconds`, in place of the usual ones. They change no choice.
  std::optional<SizeValues> estimate_at;
  std::optional<Speed> estimate_on;
  std::optional<Products> products;  // these two are in place of the cheapest
  SchedulePicker pick;
  std::vector<std::string> fresh_inputs;  // see `KernelOptions::fresh_inputs`
};

/// Why no kernel can be made of this node of `graph`, if none can. It looks at the node alone, and is cheap.
std::optional<std::string> why_impossible(const Graph& graph, const Node& node);

/// The program for a graph such as `region_graph` gives. Inputs may have strides, and any symbol, in a shape or a
/// stride, is left to run time. Throws `Error` if a node has no kernel, not even a slow one.
Program generate(const Graph& region, const Machine& machine, const GenerateOptions& options = {});

/// The same with no statements in its kernels: their schedules, bytes and times.
Program estimate(const Graph& region, const Machine& machine, const GenerateOptions& options = {});
double microseconds_of(const Program& program);

/// What the generator knows of a core beyond its kernel.
struct CoreChoice {
  Problem problem;
  Tile tile;
  std::size_t products = 1;  // that share the launch
  double microseconds = 0;
};

/// An estimate, with the choice for each of its launches that is a core.
struct Outline {
  Products products;
  Program program;
  std::vector<CoreChoice> cores;
};

Outline outline(const Graph& region, const Machine& machine, const GenerateOptions& options = {});

}  // namespace fusible::kernel
