#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lang/program.h"

namespace fusible::lsp {

/// A word that an editor can explain or offer.
struct Word {
  enum class Kind : std::uint8_t {
    declaration_keyword,
    keyword,
    function,
    parameter,
    rule,
    option,
    type,
    constant,
    variable
  };
  std::string name;
  Kind kind = Kind::variable;
  std::string code;                     // how it is called or declared
  std::string summary;                  // in Markdown
  std::vector<std::string> parameters;  // those that a call may name
  Span declaration;                     // of its name, unless the language itself has it
};

/// The program's definitions, rules and options, then the words of the language that those do not shadow.
std::vector<Word> vocabulary(const Program& program);

/// The name that holds or ends at the offset, as its first and one past its last byte.
std::pair<std::size_t, std::size_t> name_around(std::string_view text, std::size_t offset);

/// The line in which the span starts, without its indent.
std::string_view line_of(const Span& span);

}  // namespace fusible::lsp
