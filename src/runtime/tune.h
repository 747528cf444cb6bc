#pragma once

#include "runtime/binary.h"

namespace fusible::runtime {

/// The options with the tile and the schedules that tuning chose, where the cache has them. If the recipe asks for
/// tuning, it first times the cheapest candidates of whatever the cache lacks. No schedule changes a bit of a result.
kernel::GenerateOptions tuned(const Recipe& recipe, kernel::GenerateOptions options);

/// The seconds that a call takes with each, on the first device. Empty if they cannot be timed on random tensors.
std::vector<double> time_contenders(const Recipe& recipe, const std::vector<kernel::GenerateOptions>& contenders);

/// What timing has found, in the cache.
std::optional<std::string> read_choice(const std::string& key);
void write_choice(const std::string& key, const std::string& choice);

}  // namespace fusible::runtime
