#pragma once

#include <string_view>
#include <vector>

namespace fusible {

struct EmbeddedFile {
  std::string_view name;  // relative to patterns/
  std::string_view text;
  std::string_view tree;  // see `ast_bytes.h`; it has no tests
};

/// The files of patterns/, sorted by name. The build generates the definition.
std::vector<EmbeddedFile> embedded_files();

}  // namespace fusible
