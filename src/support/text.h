#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace fusible {

/// In double quotes, with quotes, backslashes and control characters escaped as `.fuse` text reads them.
std::string quote(std::string_view text);

/// With control characters escaped, so that a user's name cannot steer a terminal.
std::string printable(std::string_view text);

/// The candidate that `name` is most likely a misspelling of.
std::optional<std::string> closest_name(std::string_view name, std::span<const std::string> candidates);

/// "1 node", "2 nodes".
std::string counted(std::size_t count, std::string_view singular, std::string_view plural = {});

}  // namespace fusible
