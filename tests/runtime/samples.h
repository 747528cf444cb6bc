#pragma once

#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "../graph/errors.h"
#include "fusible/kernels.h"

namespace fusible::test {

using Tensors = std::vector<Tensor>;

Graph graph_of(const std::string& text);

/// A residual add and a norm, over `rows` of this width.
Graph norm_of(std::int64_t width, const std::string& dtype = "f32");

/// Every symbol is `rows`, and every element is between `least` and `most`.
Tensors random_inputs(const Graph& graph, std::int64_t rows, double least = -2, double most = 2);

/// Each element is within `tolerance` times one more than the wanted magnitude, with NaN in the same places.
testing::AssertionResult agree(const Tensors& got, const Tensors& wanted, double tolerance);

std::vector<TensorView> views_of(Tensors& tensors);

/// On a simulated target, or on the machine's NVIDIA GPU.
class OnGpus : public testing::TestWithParam<std::string> {
 public:
  static auto targets() { return testing::Values("sm_90", "gfx942", "gfx1100", "hardware"); }
  static std::string name(const testing::TestParamInfo<std::string>& info) { return info.param; }

 protected:
  void SetUp() override;

  KernelOptions options;
};

}  // namespace fusible::test
