#include "runtime/plan.h"

#include <atomic>
#include <bit>
#include <memory>
#include <mutex>
#include <utility>

#include <fmt/format.h>

namespace fusible {
namespace {

constexpr std::size_t scratch_alignment = 64;

class Hooks {
 public:
  void set(LaunchHooks hooks) {
    const std::scoped_lock lock(mutex_);
    any_ = hooks.before || hooks.after;
    hooks_ = std::make_shared<const LaunchHooks>(std::move(hooks));
  }

  /// Null, at the cost of one read, if there are none.
  std::shared_ptr<const LaunchHooks> get() {
    if (!any_) return nullptr;
    const std::scoped_lock lock(mutex_);
    return hooks_;
  }

 private:
  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::shared_ptr<const LaunchHooks> hooks_;
};

Hooks installed_hooks;

std::uint64_t word(const void* address) { return std::bit_cast<std::uintptr_t>(address); }

std::int64_t byte_count(const TensorType& type, const SizeValues& sizes) {
  std::int64_t bits = bit_width(type.dtype);
  for (const Size& size : type.dims()) bits = (Size(bits) * size.evaluate(sizes)).offset();  // throws on overflow
  return (bits + 7) / 8;
}

kernel::MappedTensor mapped(const kernel::TensorMap& map, const SizeValues& sizes) {
  const auto value = [&](const Size& size) { return static_cast<std::uint64_t>(size.evaluate(sizes)); };
  return {.address = map.parameter,
          .extents = {value(map.inner), value(map.outer), value(map.origins)},
          .strides = {value(map.stride), 16},
          .element_bytes = static_cast<std::uint32_t>(map.element_bytes),
          .box = static_cast<std::uint32_t>(map.box)};
}

}  // namespace

void set_launch_hooks(LaunchHooks hooks) { installed_hooks.set(std::move(hooks)); }

namespace runtime {

Plan::Plan(const Binary& binary, const SizeValues& sizes) : binary_(binary) {
  const kernel::Program& program = binary.compiled().program;
  for (const Size& size : program.assumed_zero) sizes_suit_ = sizes_suit_ && size.evaluate(sizes) == 0;
  bytes_.reserve(program.buffers.size());
  for (const kernel::Buffer& buffer : program.buffers) {
    const auto bytes = static_cast<std::size_t>(bytes_.emplace_back(byte_count(buffer.type, sizes)));
    if (buffer.role != kernel::Buffer::Role::scratch) continue;
    scratch_offsets_.push_back(scratch_bytes_);
    scratch_bytes_ += (bytes + scratch_alignment - 1) / scratch_alignment * scratch_alignment;
  }
  for (std::size_t entry = 0; entry < program.kernels.size(); ++entry) {
    const kernel::Kernel& kernel = program.kernels[entry];
    Step step{.launch = {.entry = entry,
                         .blocks = kernel.blocks.evaluate(sizes),
                         .threads = kernel.threads,
                         .cluster = kernel.cluster,
                         .is_persistent = kernel.is_persistent}};
    if (step.launch.blocks <= 0) continue;
    if (step.launch.blocks > INT32_MAX) {
      throw Error(fmt::format("{} needs {} blocks, and a launch takes {}", binary.compiled().build.name,
                              step.launch.blocks, INT32_MAX));
    }
    for (const kernel::Parameter& parameter : kernel.parameters) step.launch.bytes += bytes_[parameter.buffer];
    for (const Size& size : kernel.arguments)
      step.arguments.push_back(static_cast<std::uint64_t>(size.evaluate(sizes)));
    step.launch.dynamic_shared_bytes = kernel.dynamic_shared_bytes;
    for (const kernel::TensorMap& map : kernel.maps) step.maps.push_back(mapped(map, sizes));
    steps_.push_back(std::move(step));
  }
}

bool Plan::suits(std::span<void* const> tensors) const {
  const std::vector<kernel::Buffer>& buffers = binary_.compiled().program.buffers;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const auto low_bits = static_cast<std::uint64_t>(buffers[index].alignment) - 1;
    if (bytes_[index] > 0 && (word(tensors[index]) & low_bits) != 0) return false;
  }
  return sizes_suit_;
}

void Plan::launch(std::span<void* const> tensors, void* scratch, Queue queue, std::string_view target) const {
  const Compiled& compiled = binary_.compiled();
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (tensors[index] == nullptr && bytes_[index] > 0) {
      throw Error(fmt::format("tensor {} of {} is null", index, compiled.build.name));
    }
  }
  if (scratch_bytes_ > 0 && (scratch == nullptr || word(scratch) % scratch_alignment != 0)) {
    throw Error(fmt::format("{} needs {} bytes of scratch memory, aligned to {}", compiled.build.name, scratch_bytes_,
                            scratch_alignment));
  }
  const kernel::Module& module = binary_.module(queue.device);
  const std::shared_ptr<const LaunchHooks> hooks = installed_hooks.get();
  for (const Step& step : steps_) {
    kernel::Launch launch = step.launch;
    const kernel::Kernel& kernel = compiled.program.kernels[launch.entry];
    if (kernel.is_copy && tensors[kernel.parameters[0].buffer] == tensors[kernel.parameters[1].buffer]) continue;
    const LaunchEvent event{compiled.build.name, target, launch.blocks, launch.threads, queue};
    if (hooks && hooks->before) hooks->before(event);

    thread_local std::vector<std::uint64_t> words;  // keeps its capacity
    words.clear();
    for (const kernel::Parameter& parameter : kernel.parameters) {
      const std::size_t buffer = parameter.buffer;
      words.push_back(buffer < tensors.size() ? word(tensors[buffer])
                                              : word(scratch) + scratch_offsets_[buffer - tensors.size()]);
    }
    words.insert(words.end(), step.arguments.begin(), step.arguments.end());
    launch.words = words;
    thread_local std::vector<kernel::MappedTensor> maps;
    maps = step.maps;
    for (kernel::MappedTensor& map : maps) map.address = words[map.address];
    launch.maps = maps;
    launch.stream = queue.stream;
    module.launch(launch);

    if (hooks && hooks->after) hooks->after(event);
  }
}

}  // namespace runtime
}  // namespace fusible
