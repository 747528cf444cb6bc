#include "harness.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <future>
#include <regex>

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "eval/evaluate.h"
#include "fusible/graph_text.h"
#include "graph/shapes.h"
#include "runtime/plan.h"
#include "runtime/targets.h"
#include "support/files.h"

namespace fusible::test {
namespace {

using Memory = kernel::Device::Memory;
using Bytes = std::vector<std::byte>;

constexpr std::byte poison{0xff};

// The memory starts or ends at a page that faults, as nearly as its alignment allows.
Memory fenced(std::size_t bytes, std::size_t alignment, bool at_start) {
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t usable = (bytes + page - 1) / page * page;
  auto* mapping =
      static_cast<std::byte*>(mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(mapping + page, usable, PROT_READ | PROT_WRITE);
  const std::size_t start = at_start ? 0 : (usable - bytes) / alignment * alignment;
  return {mapping + page + start, [=](void*) { munmap(mapping, usable + 2 * page); }};
}

Bytes laid_out(const Tensor& tensor, const Extents& strides) {
  if (strides.empty() || tensor.count() == 0) return {tensor.bytes().begin(), tensor.bytes().end()};
  const std::int64_t width = bit_width(tensor.dtype()) / 8;
  const Extents offsets = strided_offsets(tensor.shape(), strides);
  Bytes bytes((std::ranges::max(offsets) + 1) * width, poison);
  for (std::int64_t i = 0; i < tensor.count(); ++i)
    std::memcpy(&bytes[offsets[i] * width], &tensor.bytes()[i * width], width);
  return bytes;
}

bool is_close(const Tensor& got, const Tensor& wanted, std::int64_t i, double ulps, double floor) {
  if (!is_float(got.dtype())) return got.integer_at(i) == wanted.integer_at(i);
  const double a = got.at(i);
  const double b = wanted.at(i);
  if (a == b || (std::isnan(a) && std::isnan(b))) return true;
  if (ulps > 0 && a == round_to(b, got.dtype())) return true;
  const double ulp = std::max(std::max(std::abs(b), floor) * epsilon(got.dtype()), decode_float(1, got.dtype()));
  return std::isfinite(b) && std::abs(a - b) <= ulps * ulp;
}

}  // namespace

Tensors Sample::evaluated() const { return evaluate(graph, inputs, {.sizes = sizes}); }
Tensors Sample::evaluated_in_f64() const {
  return evaluate(graph, inputs, {.precision = Precision::f64, .sizes = sizes});
}

Sample sample_of(const std::string& text, const SizeValues& sizes) {
  static const RuleSet rules = Context().load_text("", "<none>", {.standard_rules = false});
  Sample sample{parse_graph(rules, text).graph, sizes};
  std::mt19937 random(1);
  for (const GraphInput& input : sample.graph.inputs()) {
    const TensorType& type = sample.graph.type(input.value);
    sample.inputs.push_back(random_tensor(random, type.dtype, extents_of(type.dims(), sizes), -3, 3));
  }
  return sample;
}

std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(folder)) names.push_back(file.path().stem());
  std::ranges::sort(names);
  return names;
}

Sample load_sample(const std::filesystem::path& file, const SizeValues& sizes) {
  const std::string text = read_file(file);
  const std::string header = text.substr(0, text.find("\ngraph"));
  const std::regex setting(R"((\w+)=(\d+))");
  SizeValues settings = sizes;
  for (std::sregex_iterator found(header.begin(), header.end(), setting), end; found != end; ++found) {
    settings.try_emplace((*found)[1], std::stoll((*found)[2]));
  }
  return sample_of(text, settings);
}

void OnEachMachine::SetUp() {
  const bool wants_gpu = GetParam() == "gpu";
  options_ = {.target = wants_gpu ? default_target() : GetParam(), .simulate = !wants_gpu && GetParam() != "cpu"};
  if (wants_gpu && options_.target == "cpu") GTEST_SKIP() << "there is no GPU";
}

const kernel::Machine& OnEachMachine::machine() const { return runtime::find_backend(options_).machine(); }

int OnEachMachine::share_of(int count) const {
  const char* effort = std::getenv("FUSIBLE_TEST_EFFORT");
  return std::max(count * (effort != nullptr ? std::stoi(effort) : 1) / (options_.simulate ? 10 : 1), 1);
}

void OnEachMachine::check_each(const std::vector<std::string>& names,
                               const std::function<void(const std::string&)>& check) const {
  std::vector<std::future<void>> checks;
  checks.reserve(names.size());
  for (const std::string& name : names) {
    checks.push_back(std::async(GetParam() == "gpu" ? std::launch::async : std::launch::deferred, [&] {
      SCOPED_TRACE(name);
      check(name);
    }));
  }
  for (std::future<void>& each : checks) each.get();
}

Tensors OnEachMachine::run(const Sample& sample, kernel::GenerateOptions how, Serving variant) const {
  const runtime::Recipe recipe = runtime::make_recipe(sample.graph, options_);
  const kernel::Device& device = recipe.backend->device(0);
  if (variant == Serving::given_sizes) how.sizes = sample.sizes;
  runtime::Compiled compiled = runtime::compile(recipe, how);
  const auto is_zero = [&](const Size& size) { return size.evaluate(sample.sizes) == 0; };
  if (!std::ranges::all_of(compiled.program.assumed_zero, is_zero)) {
    if (how.sizes) throw Error("a variant's guard refuses the sizes that it was made for");
    return run(sample, how);
  }
  const runtime::Binary binary(*recipe.backend, std::move(compiled));
  const runtime::Plan plan(binary, sample.sizes);

  std::vector<Memory> memory;
  const auto place = [&](Bytes bytes, std::size_t alignment, std::size_t shift) {
    bytes.insert(bytes.begin(), shift, poison);
    const bool is_host = options_.simulate || options_.target == "cpu";
    memory.push_back(is_host ? fenced(bytes.size(), alignment, how.strategy == Strategy::looped)
                             : device.allocate(bytes.size()));
    device.upload(memory.back().get(), bytes);
    return static_cast<std::byte*>(memory.back().get()) + shift;
  };
  std::vector<void*> tensors;
  Tensors outputs;
  for (const kernel::Buffer& buffer : binary.compiled().program.buffers) {
    if (buffer.role == kernel::Buffer::Role::scratch) break;
    const std::size_t shift = how.is_misaligned ? bit_width(buffer.type.dtype) / 8 : 0;
    const std::size_t alignment = how.is_misaligned ? 16 : buffer.alignment;
    if (buffer.role == kernel::Buffer::Role::input) {
      const Extents strides = extents_of(buffer.type.strides, sample.sizes);
      tensors.push_back(place(laid_out(sample.inputs.at(tensors.size()), strides), alignment, shift));
    } else {
      outputs.emplace_back(buffer.type.dtype, extents_of(buffer.type.dims(), sample.sizes));
      tensors.push_back(place(Bytes(outputs.back().bytes().size(), poison), alignment, shift));
    }
  }
  plan.launch(tensors, place(Bytes(plan.scratch_bytes(), poison), 64, 0), {}, options_.target);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    device.download(outputs[i].bytes(), tensors[sample.inputs.size() + i]);
  return outputs;
}

Tensor random_tensor(std::mt19937& random, DType dtype, std::vector<std::int64_t> shape, double least, double most) {
  Tensor tensor(dtype, std::move(shape));
  for (std::int64_t i = 0; i < tensor.count(); ++i) {
    const double unit = static_cast<double>(random()) * 0x1p-32;
    tensor.set(i, is_float(dtype) ? least + unit * (most - least) : std::floor(least + unit * (most - least + 1)));
  }
  return tensor;
}

double relative_error(const Tensor& got, const Tensor& wanted) {
  double error = 0;
  double size = 0;
  for (std::int64_t i = 0; i < wanted.count(); ++i) {
    if (std::isnan(got.at(i)) != std::isnan(wanted.at(i))) return INFINITY;
    if (std::isnan(wanted.at(i))) continue;
    error += std::pow(got.at(i) - wanted.at(i), 2);
    size += std::pow(wanted.at(i), 2);
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

testing::AssertionResult are_close(const Tensors& got, const Tensors& wanted, double ulps, double floor) {
  for (std::size_t k = 0; k < wanted.size(); ++k) {
    if (got.at(k).shape() != wanted[k].shape())
      return testing::AssertionFailure() << "output " << k << " has another shape";
    for (std::int64_t i = 0; i < wanted[k].count(); ++i) {
      if (is_close(got[k], wanted[k], i, ulps, floor)) continue;
      return testing::AssertionFailure() << fmt::format("element {} of output {} is {}, not {}", i, k, got[k].at(i),
                                                        wanted[k].at(i));
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult have_same_bits(const Tensors& got, const Tensors& wanted) {
  for (std::size_t k = 0; k < wanted.size(); ++k) {
    for (std::int64_t i = 0; i < wanted[k].count(); ++i) {
      const double a = got.at(k).at(i);
      const double b = wanted[k].at(i);
      if (std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b)) continue;
      return testing::AssertionFailure() << fmt::format("element {} of output {} is {}, not {}", i, k, a, b);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace fusible::test
