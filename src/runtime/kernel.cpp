#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "fusible/kernels.h"
#include "graph/shapes.h"
#include "runtime/binary.h"
#include "runtime/folder.h"
#include "runtime/plan.h"
#include "runtime/signature.h"

namespace fusible {
namespace runtime {

/// A value that is made once, by the first thread that needs it. If that throws, the next one tries again.
template <class T>
class Lazy {
 public:
  template <class Make>
  const T& get(Make make) const {
    const std::scoped_lock lock(mutex_);
    if (!value_) value_ = make();
    return *value_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const T> value_;
};

/// The kernel for one layout of the inputs.
class Variant {
 public:
  explicit Variant(Recipe recipe)
      : recipe_(std::move(recipe)),
        aligned_(*recipe_.backend, recipe_.options.kernels_from.empty() ? compile(recipe_) : read_kernel(recipe_)) {}

  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  [[nodiscard]] const Binary& aligned() const { return aligned_; }

  /// It has the same strategy, so that it gives the same bits.
  [[nodiscard]] const Binary& unaligned() const {
    return unaligned_.get([&] {
      refuse_if_from_folder("sizes or addresses are less aligned than it assumes");
      kernel::GenerateOptions options = aligned_.compiled().generated_with;
      options.assume_nothing = true;
      return std::make_unique<const Binary>(*recipe_.backend, compile(recipe_, options));
    });
  }

  /// A generated variant would run in place of the user's edits, unnoticed.
  void refuse_if_from_folder(std::string_view reason) const {
    if (recipe_.options.kernels_from.empty()) return;
    throw Error(fmt::format("{}: {} cannot run: the {}", recipe_.options.kernels_from.string(), recipe_.name, reason));
  }

 private:
  Recipe recipe_;
  Binary aligned_;
  Lazy<Binary> unaligned_;
};

}  // namespace runtime

using runtime::Lazy;
using runtime::Plan;
using runtime::Recipe;
using runtime::Variant;

struct Kernel::State {
  std::shared_ptr<const Variant> declared;
  std::mutex mutex;
  std::map<runtime::Layout, std::shared_ptr<const Variant>> strided;

  std::shared_ptr<const Variant> variant(const runtime::Layout& layout) {
    if (layout.empty()) return declared;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<const Variant>& found = strided[layout];
    if (!found) {
      declared->refuse_if_from_folder("inputs have other strides than it assumes");
      const Recipe& recipe = declared->recipe();
      found = std::make_shared<const Variant>(
          runtime::make_recipe(runtime::with_layout(recipe.region, layout), recipe.options));
    }
    return found;
  }
};

struct Kernel::Call::State {
  State(std::shared_ptr<const Variant> chosen, SizeValues bound)
      : variant(std::move(chosen)), sizes(std::move(bound)), aligned(variant->aligned(), sizes) {
    const Graph& region = variant->recipe().region;
    for (const GraphOutput& output : region.outputs()) {
      const TensorType& type = region.type(output.value);
      outputs.push_back({type.dtype, extents_of(type.dims(), sizes)});
    }
  }

  [[nodiscard]] const Plan& plan_for(std::span<void* const> tensors) const {
    if (aligned.suits(tensors)) return aligned;
    const Plan& plan = unaligned.get([&] { return std::make_unique<const Plan>(variant->unaligned(), sizes); });
    if (!plan.suits(tensors) || plan.scratch_bytes() > aligned.scratch_bytes()) {
      throw Error(fmt::format("{} needs each tensor aligned to its elements", variant->recipe().name));
    }
    return plan;
  }

  std::shared_ptr<const Variant> variant;
  SizeValues sizes;
  Plan aligned;
  Lazy<Plan> unaligned;
  std::vector<Output> outputs;
};

const std::vector<Kernel::Call::Output>& Kernel::Call::outputs() const { return state_->outputs; }

std::size_t Kernel::Call::scratch_bytes() const { return state_->aligned.scratch_bytes(); }

std::optional<std::size_t> Kernel::Call::in_place_of(std::size_t output) const {
  const Variant& variant = *state_->variant;
  return variant.aligned().compiled().program.buffers.at(variant.recipe().region.inputs().size() + output).in_place_of;
}

void Kernel::Call::launch(std::span<void* const> tensors, void* scratch, Queue queue) const {
  const Recipe& recipe = state_->variant->recipe();
  if (const std::size_t count = recipe.region.inputs().size() + state_->outputs.size(); tensors.size() != count) {
    throw Error(fmt::format("{} takes {} inputs and outputs, not {}", recipe.name, count, tensors.size()));
  }
  state_->plan_for(tensors).launch(tensors, scratch, queue, recipe.options.target);
}

Kernel::Kernel(const Graph& region, const KernelOptions& options) : state_(std::make_shared<State>()) {
  state_->declared = std::make_shared<const Variant>(runtime::make_recipe(region, options));
}

const std::string& Kernel::name() const { return state_->declared->recipe().name; }

Kernel::Call Kernel::bind(std::span<const TensorView> inputs, const SizeValues& sizes) const {
  const Graph& region = state_->declared->recipe().region;
  SizeValues bound = sizes;
  runtime::bind_shapes(region, inputs, bound);
  const runtime::Layout layout = runtime::bind_strides(region, inputs, bound);
  Call call;
  call.state_ = std::make_shared<const Call::State>(state_->variant(layout), std::move(bound));
  return call;
}

std::vector<Tensor> Kernel::run(std::span<const Tensor> inputs, const SizeValues& sizes) const {
  const kernel::Device& device = state_->declared->recipe().backend->device(0);
  std::vector<TensorView> views;
  for (const Tensor& input : inputs) views.push_back({.dtype = input.dtype(), .shape = input.shape()});
  const Call call = bind(views, sizes);

  std::vector<kernel::Device::Memory> memory;
  std::vector<void*> tensors;
  const auto upload = [&](const Tensor& tensor) {
    tensors.push_back(memory.emplace_back(device.allocate(tensor.bytes().size())).get());
    device.upload(tensors.back(), tensor.bytes());
  };
  for (const Tensor& input : inputs) upload(input);
  std::vector<Tensor> outputs;
  for (const Call::Output& output : call.outputs()) {
    Tensor& tensor = outputs.emplace_back(output.dtype, output.shape);
    std::ranges::fill(tensor.bytes(), std::byte{0xff});  // so that an element that is never written shows
    upload(tensor);
  }
  const kernel::Device::Memory scratch = device.allocate(call.scratch_bytes());
  call.launch(tensors, scratch.get());
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    device.download(outputs[index].bytes(), tensors[inputs.size() + index]);
  }
  return outputs;
}

}  // namespace fusible
