#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <ostream>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "fusible/kernels.h"
#include "kernel/generate.h"
#include "runtime/binary.h"

// Runs a region under a chosen schedule, which the public API keeps to itself.
namespace fusible::test {

using kernel::Numerics;
using kernel::Strategy;
using Tensors = std::vector<Tensor>;

struct Sample {
  Graph graph;
  SizeValues sizes;
  Tensors inputs;  // dense, whatever strides the graph states

  [[nodiscard]] Tensors evaluated() const;
  [[nodiscard]] Tensors evaluated_in_f64() const;
};

/// A graph from its text, with inputs from -3 to 3.
Sample sample_of(const std::string& text, const SizeValues& sizes);

/// The stems of the files in a folder, sorted.
std::vector<std::string> names_in(const std::filesystem::path& folder);
/// A graph from a file. Its header gives numbers as `name=3`, which go among the sizes unless `sizes` has them.
Sample load_sample(const std::filesystem::path& file, const SizeValues& sizes = {});

/// A test that runs on the CPU, in the simulator at each wave size, and on the GPU if there is one.
class OnEachMachine : public testing::TestWithParam<std::string> {
 public:
  static auto machines() { return testing::Values("cpu", "sm_90", "gfx942", "gpu"); }
  static std::string name(const testing::TestParamInfo<std::string>& info) { return info.param; }

 protected:
  void SetUp() override;

  [[nodiscard]] const KernelOptions& options() const { return options_; }
  [[nodiscard]] const kernel::Machine& machine() const;
  /// Of `count` cases, the simulator takes only a share, since it compiles C++ for each. `FUSIBLE_TEST_EFFORT` scales
  /// it.
  [[nodiscard]] int share_of(int count) const;

  /// Each name is traced. For a GPU all run at once, since their time goes into its compiler.
  void check_each(const std::vector<std::string>& names, const std::function<void(const std::string&)>& check) const;

  /// Inputs get the graph's strides. With `is_misaligned`, every tensor is misaligned. In host memory each lies
  /// against a page that cannot be touched.
  [[nodiscard]] Tensors run(const Sample& sample, kernel::GenerateOptions how = {},
                            Serving variant = Serving::given_sizes) const;

 private:
  KernelOptions options_;
};

/// Floats from `least` to `most`, or integers.
Tensor random_tensor(std::mt19937& random, DType dtype, std::vector<std::int64_t> shape, double least, double most);

/// Of the whole tensor, in the Euclidean norm. Infinite unless the two are NaN at the same places.
double relative_error(const Tensor& got, const Tensor& wanted);

/// Each float is within `ulps` of its own type, or of `floor` if it is smaller; the rest are equal. NaN equals NaN.
testing::AssertionResult are_close(const Tensors& got, const Tensors& wanted, double ulps = 0, double floor = 0);
testing::AssertionResult have_same_bits(const Tensors& got, const Tensors& wanted);

}  // namespace fusible::test
