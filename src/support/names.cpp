#include "support/names.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace fusible {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c); }

/// Parts joined by `.` or `::`.
bool is_one_token(std::string_view name) {
  if (name.empty() || is_digit(name.front())) return false;
  while (true) {
    const auto length = static_cast<std::size_t>(std::ranges::find_if_not(name, is_name_part) - name.begin());
    if (length == 0 || length == name.size()) return length > 0;
    name.remove_prefix(length);
    if (!name.starts_with('.') && !name.starts_with("::")) return false;
    name.remove_prefix(name.front() == '.' ? 1 : 2);
  }
}

bool has_other_meaning(std::string_view name) {
  constexpr auto words = std::to_array<std::string_view>({"_",     "and", "as", "bf16",   "bool",   "const",   "false",
                                                          "float", "if",  "in", "inf",    "inout",  "int",     "nan",
                                                          "none",  "not", "or", "region", "return", "strides", "true"});
  const bool may_be_type = name.size() > 1 && name.find_first_of("fiu") == 0 && is_digit(name[1]);
  return may_be_type || std::ranges::count(words, name) > 0;
}

}  // namespace

std::string name_text(std::string_view name) {
  return is_one_token(name) && !has_other_meaning(name) ? std::string(name) : quote(name, '`');
}

}  // namespace fusible
