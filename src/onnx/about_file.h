#pragma once

#include <filesystem>
#include <new>
#include <stdexcept>

#include <fmt/format.h>

#include "fusible/diagnostic.h"

namespace fusible::onnx {

/// Runs the work, and names the file in any error.
template <class Work>
auto about(const std::filesystem::path& file, const Work& work) {
  try {
    return work();
  } catch (const std::runtime_error& error) {
    throw Error(fmt::format("{}: {}", file.string(), error.what()));
  } catch (const std::bad_alloc&) {
    throw Error(file.string() + ": out of memory");
  }
}

}  // namespace fusible::onnx
