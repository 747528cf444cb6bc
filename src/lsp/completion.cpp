// What is being typed seldom parses, so its surroundings are read from the text alone.
#include <algorithm>
#include <cctype>
#include <set>

#include "lsp/queries.h"

namespace fusible::lsp {
namespace {

struct Surroundings {
  struct Bracket {
    char symbol;
    std::string_view after;  // the word before it
  };
  bool in_text = false;  // a comment or a string
  bool starts_declaration = true;
  std::vector<std::string_view> words;  // of the declaration so far
  std::set<std::string_view> variables;
  std::vector<Bracket> open;
};

Surroundings surroundings_at(std::string_view text, std::size_t offset) {
  Surroundings found;
  for (std::size_t at = 0; at < offset;) {
    const char c = text[at];
    if (c == '#' || c == '"' || c == '`') {
      at = text.find_first_of(c == '#' ? "\r\n" : c == '"' ? "\"\r\n" : "`\r\n", at + 1);
      if (at >= offset) return {.in_text = true};
      ++at;
    } else if (const std::size_t end = name_around(text, at).second; end > at) {
      // A word in the first column starts a declaration, whatever an unfinished one above has left open.
      if (at == 0 || text[at - 1] == '\n') found = {};
      found.words.push_back(text.substr(at, end - at));
      const bool is_variable =
          std::isdigit(static_cast<unsigned char>(c)) == 0 && text.substr(end).find_first_of("(?") != 0;
      if (is_variable && !found.open.empty()) found.variables.insert(found.words.back());
      at = end;
    } else {
      if (c == '(' || c == '[' || c == '{') found.open.push_back({c, found.words.empty() ? "" : found.words.back()});
      if ((c == ')' || c == ']' || c == '}') && !found.open.empty()) found.open.pop_back();
      ++at;
    }
  }
  found.starts_declaration = offset == 0 || text[offset - 1] == '\n';
  return found;
}

bool fits(Word::Kind kind, const Surroundings& around) {
  using enum Word::Kind;
  if (around.starts_declaration && around.open.empty()) return kind == declaration_keyword;
  const auto is_last = [&](std::string_view word) { return !around.words.empty() && around.words.back() == word; };
  const bool in_pass = around.open.size() == 2 && !around.words.empty() && around.words.front() == "pipeline";
  if (in_pass || is_last("expect") || is_last("disable")) return kind == rule;
  const bool in_test = around.open.size() == 1 && !around.words.empty() && around.words.front() == "test";
  return kind != rule && (kind != declaration_keyword || in_test || around.starts_declaration);
}

}  // namespace

std::vector<Word> completions(const Place& place) {
  const std::string_view text = place.file->text;
  const Surroundings around = surroundings_at(text, name_around(text, place.offset).first);
  if (around.in_text) return {};
  const std::vector<Word> known = vocabulary(*place.analysis.program);
  std::vector<Word> offered;
  std::set<std::pair<std::string, Word::Kind>> seen;
  const auto offer = [&](Word word) {
    if (fits(word.kind, around) && seen.emplace(word.name, word.kind).second) offered.push_back(std::move(word));
  };
  if (!around.open.empty() && around.open.back().symbol == '(') {
    const auto callee = std::ranges::find(known, around.open.back().after, &Word::name);
    for (const std::string& name : callee != known.end() ? callee->parameters : std::vector<std::string>()) {
      offer({name + "=", Word::Kind::parameter});
    }
  }
  for (const std::string_view name : around.variables) {
    const auto has_it = [&](const Word& word) {
      return word.name == name && word.kind != Word::Kind::function && word.kind != Word::Kind::rule;
    };
    if (std::ranges::none_of(known, has_it)) offer({std::string(name)});
  }
  for (const Word& word : known) offer(word);
  return offered;
}

}  // namespace fusible::lsp
