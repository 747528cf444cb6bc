#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "support/files.h"

// A `.fuse` file in a folder is a test, and the `.out` file beside it is what it must give.
// `FUSIBLE_UPDATE=1 ../build/tests/test_lang`, run in tests/, writes those anew.
namespace fusible {

inline std::vector<std::string> files_in(const std::filesystem::path& folder, std::string_view extension = ".fuse") {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == extension) files.push_back(entry.path().string());
  }
  std::ranges::sort(files);
  return files;
}

inline void expect_golden(std::filesystem::path input, const std::string& actual) {
  input.replace_extension(".out");
  if (std::getenv("FUSIBLE_UPDATE") != nullptr) write_file(input, actual);
  EXPECT_EQ(read_file(input), actual);
}

using EachFile = testing::TestWithParam<std::string>;

inline std::string file_stem(const testing::TestParamInfo<std::string>& info) {
  return std::filesystem::path(info.param).stem().string();
}

}  // namespace fusible
