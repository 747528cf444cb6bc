#pragma once

#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "fusible/diagnostic.h"

// The Language Server Protocol's framing, positions and addresses.
namespace fusible::lsp {

using Json = nlohmann::json;

/// The body of the next message, or nothing at the end of the input. Throws `Error` if the framing is broken.
std::optional<std::string> read_message(std::istream& input);
void write_message(std::ostream& output, Json message);

/// Positions count lines, and UTF-16 units within a line. One past the end of its line means that end.
std::size_t offset_of(std::string_view text, const Json& position);
Json range_of(std::string_view text, std::size_t begin, std::size_t end);
Json range_of(const Span& span);

/// A URI that is of no file, such as that of an unsaved buffer, is its own path.
std::filesystem::path path_of(std::string_view uri);
std::string uri_of(const std::filesystem::path& path);

}  // namespace fusible::lsp
