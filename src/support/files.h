#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace fusible {

/// Throws `Error` with the path and the cause.
std::string read_file(const std::filesystem::path& path);
/// Likewise, but it stops once it has `enough` bytes.
std::string read_start(const std::filesystem::path& path, std::size_t enough);

/// Writes beside the file and renames, so that a failure or a kill leaves the old one whole. Throws like `read_file`.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Throws as `write_file` would for a missing or read-only folder, so that work with several results fails before the
/// first is written.
void check_writable(const std::filesystem::path& path);

}  // namespace fusible
