#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "syntax/ast.h"

namespace fusible {

/// How the path of a file that is built into the library starts.
inline constexpr std::string_view builtin_prefix = "<builtin>/";

inline bool is_builtin(const Span& span) { return span.file->path.starts_with(builtin_prefix); }

/// Texts that stand in for files on disk, such as an editor's.
using UnsavedFiles = std::map<std::filesystem::path, std::string>;

struct Unit {
  std::shared_ptr<const ast::File> file;
  bool is_standard = false;
  bool is_normal_form = false;
  std::vector<std::size_t> imports;  // earlier units
};

/// Parses the standard files, then the given ones, each once and after what it imports. A file that is not on disk
/// may be a built-in one. What goes wrong joins `errors`.
std::vector<Unit> load_units(std::span<const std::filesystem::path> files, const UnsavedFiles& unsaved,
                             std::vector<Diagnostic>& errors);

}  // namespace fusible
