#pragma once

#include <functional>
#include <string>

#include "fusible/diagnostic.h"

namespace fusible {

/// The message of the `Error` that the action throws.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace fusible
