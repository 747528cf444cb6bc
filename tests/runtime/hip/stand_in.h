#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// A library with the calls of HIP's runtime, and three devices whose memory is the host's. It checks addresses and
// handles as the real one would, and leaves it to the test to run a kernel.
namespace hip_stand_in {

struct Launch {
  int device = 0;  // the current one
  std::string code_object;
  std::string entry;
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  void* stream = nullptr;
  std::vector<std::uint64_t> words;
};

/// Returns the launch's status.
extern std::function<int(const Launch&)> on_launch;

// The clock that events read moves only by these.
constexpr float launch_milliseconds = 0.5;
constexpr float copy_milliseconds = 0.25;

int current_device();
std::size_t live_allocations();
std::size_t loaded_modules();

}  // namespace hip_stand_in
