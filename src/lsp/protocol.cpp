#include "lsp/protocol.h"

#include <algorithm>
#include <charconv>
#include <istream>
#include <ostream>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <fmt/format.h>

namespace fusible::lsp {
namespace {

constexpr std::size_t largest_message = 256U << 20U;

bool ends_line(std::string_view text, std::size_t at) {
  return text[at] == '\n' || (text[at] == '\r' && !text.substr(at).starts_with("\r\n"));
}

/// The UTF-16 units of the character that this byte starts, and 0 for a byte that starts none.
int utf16_units(char byte) {
  const auto code = static_cast<unsigned char>(byte);
  return (code & 0xc0U) == 0x80U ? 0 : code >= 0xf0U ? 2 : 1;
}

Json position_of(std::string_view text, std::size_t offset) {
  int line = 0;
  int character = 0;
  for (std::size_t at = 0; at < offset; ++at) {
    line += ends_line(text, at) ? 1 : 0;
    character = ends_line(text, at) ? 0 : character + utf16_units(text[at]);
  }
  return {{"line", line}, {"character", character}};
}

}  // namespace

std::optional<std::string> read_message(std::istream& input) {
  constexpr std::string_view field = "content-length:";
  std::size_t length = SIZE_MAX;
  for (std::string header; std::getline(input, header) && header != "\r" && !header.empty();) {
    if (!boost::istarts_with(header, field)) continue;
    const std::string digits = boost::trim_copy(header.substr(field.size()));
    std::from_chars(digits.data(), digits.data() + digits.size(), length);
  }
  if (!input) return std::nullopt;
  if (length > largest_message) throw Error("a message needs a Content-Length of at most 256 MiB");
  std::string body(length, '\0');
  if (!input.read(body.data(), static_cast<std::streamsize>(length))) return std::nullopt;
  return body;
}

void write_message(std::ostream& output, Json message) {
  message["jsonrpc"] = "2.0";
  const std::string body = message.dump(-1, ' ', false, Json::error_handler_t::replace);
  output << "Content-Length: " << body.size() << "\r\n\r\n" << body << std::flush;
}

std::size_t offset_of(std::string_view text, const Json& position) {
  std::size_t at = 0;
  for (int lines = position.at("line"); lines > 0 && at < text.size(); ++at) lines -= ends_line(text, at) ? 1 : 0;
  for (int units = position.at("character"); at < text.size() && text[at] != '\r' && text[at] != '\n'; ++at) {
    if ((units -= utf16_units(text[at])) < 0) break;
  }
  return at;
}

Json range_of(std::string_view text, std::size_t begin, std::size_t end) {
  return {{"start", position_of(text, begin)}, {"end", position_of(text, end)}};
}

Json range_of(const Span& span) {
  return span.file ? range_of(span.file->text, span.begin, span.end) : range_of("", 0, 0);
}

std::filesystem::path path_of(std::string_view uri) {
  // Some editors leave spaces and the like unescaped, so only the path's escapes are read, and only if they are valid.
  constexpr std::string_view scheme = "file://";
  if (!uri.starts_with(scheme)) return uri;
  const std::string_view path = uri.substr(std::min(uri.find('/', scheme.size()), uri.size()));
  const auto escaped = boost::urls::make_pct_string_view(path);
  return escaped ? escaped->decode() : std::string(path);
}

std::string uri_of(const std::filesystem::path& path) {
  const std::string whole = std::filesystem::absolute(path).lexically_normal();
  return "file://" + boost::urls::encode(whole, boost::urls::unreserved_chars + "/");
}

}  // namespace fusible::lsp
