#pragma once

#include <string>
#include <utility>
#include <vector>

#include "backends/gpu/tools.h"

namespace fusible::gpu {

/// NVRTC or hipRTC, whose calls differ only in their prefix.
class RuntimeCompiler {
 public:
  struct Result {
    std::vector<std::string> products;
    std::string log;
  };

  RuntimeCompiler(SharedLibrary library, std::string prefix) : library_(library), prefix_(std::move(prefix)) {}

  [[nodiscard]] std::string version() const;

  /// `products` are what follows "Get" in the calls that fetch them: "PTX", "CUBIN", "Code".
  /// Throws `Error` with the compiler's log.
  [[nodiscard]] Result compile(const std::string& source, const std::string& file_name,
                               const std::vector<std::string>& options, const std::vector<std::string>& products) const;

 private:
  void check(int status, const std::string& log = {}) const;
  [[nodiscard]] std::string fetch(void* program, const std::string& product) const;

  SharedLibrary library_;
  std::string prefix_;
};

/// For a C interface.
std::vector<const char*> c_strings(const std::vector<std::string>& strings);

/// A C string that was fetched with its terminator.
std::string without_terminator(std::string text);

}  // namespace fusible::gpu
