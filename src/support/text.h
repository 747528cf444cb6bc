#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace fusible {

/// Between two marks, with the mark, backslashes and control characters escaped as `.fuse` text reads them.
std::string quote(std::string_view text, char mark = '"');

/// With control characters escaped, so that a user's name cannot steer a terminal.
std::string printable(std::string_view text);

/// The candidate that `name` is most likely a misspelling of.
std::optional<std::string> closest_name(std::string_view name, std::span<const std::string> candidates);

/// "; did you mean 'sqrt'?", for the end of a message. Empty if no candidate is close.
std::string did_you_mean(std::string_view name, std::span<const std::string> candidates);

/// "1 node", "2 nodes".
std::string counted(std::size_t count, std::string_view singular, std::string_view plural = {});

/// Where the line that holds the offset starts.
std::size_t line_start(std::string_view text, std::size_t offset);

/// If `colour`, in a terminal's style such as "1;31".
std::string painted(std::string_view text, std::string_view style, bool colour);

}  // namespace fusible
