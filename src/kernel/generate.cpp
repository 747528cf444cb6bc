#include "kernel/generate.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "kernel/lower.h"
#include "kernel/passes.h"

namespace fusible::kernel {
namespace {

constexpr int most_dimensions = 16;
// What a thread needs besides its values: addresses, and the compiler's temporaries.
constexpr int spare_registers = 16;
constexpr int most_registers = 128;

std::optional<std::string> why_unfit(const TensorType& type) {
  if (!type.is_known()) return "a kernel needs the type and rank of every value";
  if (bit_width(type.dtype) < 8) return fmt::format("there is no kernel for {} yet", to_string(type.dtype));
  if (type.rank() > most_dimensions) return fmt::format("a kernel takes at most {} dimensions", most_dimensions);
  return std::nullopt;
}

bool is_supported(const Node& node) {
  switch (info(node.primitive).family) {
    case Family::pointwise:
    case Family::reduction:
    case Family::view:
      return true;
    case Family::generator:
      return node.primitive != Primitive::weight;
    default:
      return node.primitive == Primitive::take_along || node.primitive == Primitive::slice_scatter;
  }
}

class Generator {
 public:
  Generator(const Graph& region, const Machine& machine, const GenerateOptions& options)
      : region_(&region), machine_(&machine), options_(options) {}

  Program run() && {
    Plan plan = plan_parts(*region_, options_);
    program_.buffers = std::move(plan.buffers);
    for (Buffer& buffer : program_.buffers) buffer.alignment = std::max(bit_width(buffer.type.dtype) / 8, 1);
    for (const std::vector<Part>& parts : plan.launches) {
      std::vector<Scheduled> scheduled;
      scheduled.reserve(parts.size());
      for (const Part& part : parts) scheduled.push_back(fitting_schedule(part));
      program_.kernels.push_back(assemble(scheduled));
    }
    return std::move(program_);
  }

 private:
  struct Scheduled {
    const Part* part;
    Schedule schedule;
  };

  [[nodiscard]] Scheduled schedule(const Part& part, Strategy strategy) const {
    return {&part, schedule_part(part, program_.buffers, *machine_, strategy)};
  }

  Scheduled fitting_schedule(const Part& part) {
    Scheduled first = schedule(part, options_.strategy);
    if (options_.strategy != Strategy::best || machine_->is_cpu()) return first;
    const Kernel trial = assemble({&first, 1});
    const int budget = std::min(machine_->block_registers / trial.threads, most_registers);
    const bool fits =
        live_registers(trial) + spare_registers <= budget && trial.shared_bytes() <= machine_->shared_bytes;
    return fits ? first : schedule(part, Strategy::looped);
  }

  // Each part owns a range of the blocks.
  Kernel assemble(std::span<const Scheduled> parts) {
    int threads = 1;
    for (const Scheduled& one : parts) threads = std::max(threads, one.schedule.threads);
    threads = (threads + machine_->wave_size - 1) / machine_->wave_size * machine_->wave_size;

    // A CPU loses little to misaligned accesses and masks, so one variant serves it.
    Assumptions assumptions(program_, region_->facts, !options_.assume_nothing && !machine_->is_cpu());
    Emitter emitter(*machine_);
    Size blocks = 0;
    for (const Scheduled& one : parts) {
      const Code block = emitter.block() - emitter.size(blocks).to(DType::u32);
      const auto emit = [&] {
        lower(*one.part, one.schedule, assumptions, {program_.buffers, options_.numerics, block, threads});
      };
      if (parts.size() == 1) {
        emit();
      } else {
        emitter.branch(block < emitter.size(one.schedule.blocks()).to(DType::u32), emit);
      }
      blocks = blocks + one.schedule.blocks();
    }

    Kernel kernel = std::move(emitter).finish();
    kernel.blocks = blocks;
    kernel.threads = threads;
    remove_unused(kernel);
    if (!machine_->is_cpu()) {
      issue_reads_first(kernel);
      kernel.resident_blocks = resident_blocks(kernel);
    }
    return kernel;
  }

  // While one block waits at a barrier, another should be reading.
  [[nodiscard]] int resident_blocks(const Kernel& kernel) const {
    const int needed = (live_registers(kernel) + spare_registers) * kernel.threads;
    return std::clamp(machine_->block_registers / needed, 1, 2);
  }

  const Graph* region_;
  const Machine* machine_;
  GenerateOptions options_;
  Program program_;
};

}  // namespace

std::optional<std::string> why_declined(const Graph& graph, const Node& node) {
  if (!is_supported(node)) {
    const std::string_view name = node.primitive == Primitive::opaque ? node.op : to_string(node.primitive);
    return fmt::format("there is no kernel for {}", name);
  }
  for (const ValueId input : node.inputs) {
    if (auto reason = why_unfit(graph.type(input))) return reason;
  }
  return why_unfit(graph.type(node.outputs[0]));
}

Program generate(const Graph& region, const Machine& machine, const GenerateOptions& options) {
  for (const NodeId id : region.nodes()) {
    if (const auto reason = why_declined(region, region[id])) throw Error(*reason);
  }
  for (const GraphOutput& output : region.outputs()) {
    if (const auto reason = why_unfit(region.type(output.value))) throw Error(*reason);
  }
  return Generator(region, machine, options).run();
}

}  // namespace fusible::kernel
