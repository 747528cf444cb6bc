#include "support/text.h"

#include <algorithm>
#include <vector>

#include <boost/locale/utf.hpp>
#include <fmt/format.h>

namespace fusible {
namespace {

void append_printable(std::string& out, char c) {
  const auto code = static_cast<unsigned char>(c);
  if (c == '\n') {
    out += "\\n";
  } else if (c == '\t') {
    out += "\\t";
  } else if (code < 0x20 || code >= 0x7f) {
    out += fmt::format("\\x{:02x}", code);
  } else {
    out += c;
  }
}

/// The bytes of the well-formed UTF-8 character of two or more that starts the text, or else 0.
std::size_t wide_character_length(std::string_view text) {
  namespace utf = boost::locale::utf;
  const auto* end = text.begin();
  const utf::code_point code = utf::utf_traits<char>::decode(end, text.end());
  return code >= 0x80 && utf::is_valid_codepoint(code) ? static_cast<std::size_t>(end - text.begin()) : 0;
}

/// Insertions, deletions, substitutions and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string quote(std::string_view text, char mark) {
  std::string escaped;
  for (const char c : text) {
    if (c == mark || c == '\\') escaped += '\\';
    escaped += c;
  }
  return mark + printable(escaped) + mark;
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = wide_character_length(text);
    out += text.substr(0, length);
    if (length == 0) append_printable(out, text.front());
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

std::optional<std::string> closest_name(std::string_view name, std::span<const std::string> candidates) {
  std::optional<std::string> best;
  std::size_t limit = std::clamp<std::size_t>(name.size() / 3, 1, 3) + 1;
  for (const std::string& candidate : candidates) {
    if (candidate == name || candidate.size() >= name.size() + limit || name.size() >= candidate.size() + limit)
      continue;
    if (const std::size_t distance = edit_distance(name, candidate); distance < limit) {
      best = candidate;
      limit = distance;
    }
  }
  return best;
}

std::string did_you_mean(std::string_view name, std::span<const std::string> candidates) {
  const std::optional<std::string> closest = closest_name(name, candidates);
  return closest ? fmt::format("; did you mean '{}'?", *closest) : "";
}

std::string counted(std::size_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", singular);
  return plural.empty() ? fmt::format("{} {}s", count, singular) : fmt::format("{} {}", count, plural);
}

std::size_t line_start(std::string_view text, std::size_t offset) {
  return text.substr(0, offset).find_last_of("\r\n") + 1;
}

std::string painted(std::string_view text, std::string_view style, bool colour) {
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", style, text) : std::string(text);
}

}  // namespace fusible
